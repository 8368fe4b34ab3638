#include "core/overbook/habit.h"

void habit_learn(struct habit *habit, bool used_before, bool used, double memory_steps)
{
    if (habit->steps[used_before] >= memory_steps) {
        habit->steps[used_before] /= 2;
        habit->uses[used_before] /= 2;
    }
    habit->steps[used_before] += 1;
    habit->uses[used_before] += used;
}

double habit_chance(const struct habit *habit, bool used_before, double prior, double prior_steps)
{
    return (habit->uses[used_before] + prior * prior_steps) /
           (habit->steps[used_before] + prior_steps);
}

/* Laplace's rule, so that no evidence reads as one half. */
static double share_of_steps(const struct habit *habit, double count)
{
    return (count + 1) / (habit->steps[false] + habit->steps[true] + 2);
}

double habit_use_rate(const struct habit *habit)
{
    return share_of_steps(habit, habit->uses[false] + habit->uses[true]);
}

double habit_flip_rate(const struct habit *habit)
{
    return share_of_steps(habit, habit->uses[false] + habit->steps[true] - habit->uses[true]);
}

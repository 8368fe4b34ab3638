/* What one agent, or all of them together, did after each kind of step. Old steps fade. */
#pragma once

#include <stdbool.h>

/* All zeros is a habit of which nothing is known. The index is whether the step before used a unit.
 */
struct habit {
    double steps[2], uses[2];
};

/* Records a step, remembering about `memory_steps` of each kind. */
void habit_learn(struct habit *habit, bool used_before, bool used, double memory_steps);

/* The chance that the next step uses a unit. `prior` counts for as much as `prior_steps` steps. */
double habit_chance(const struct habit *habit, bool used_before, double prior, double prior_steps);

/* The share of steps that used a unit. */
double habit_use_rate(const struct habit *habit);

/* The share of steps that differed from the one before: the paper's p. */
double habit_flip_rate(const struct habit *habit);

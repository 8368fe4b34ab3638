/* Who acts in the next turn: the four policies. */
#include <math.h>
#include <stdlib.h>

#include "core/overbook/demand.h"
#include "core/overbook/model.h"

/* How many turns, beyond one full rotation, an agent goes unserved before it is overdue. */
#define TURNS_OF_PATIENCE 32

/* How much chance of using a unit `forecast` accepts to admit an agent that is one step behind. */
#define CHANCE_PER_STEP_BEHIND 0.2

#define OWN_MEMORY_STEPS 128
#define SHARED_MEMORY_STEPS 4096
#define SHARED_HABIT_WEIGHT_STEPS 64

/* Some of the agents, side by side. */
struct line {
    struct agent **agents;
    size_t count;
};

/* ---- What is known of agents ---- */

void learn_from_step(struct turns *turns, struct agent *agent, bool used)
{
    if (agent->has_reported) {
        habit_learn(&agent->habit, agent->used, used, OWN_MEMORY_STEPS);
        habit_learn(&turns->habit, agent->used, used, SHARED_MEMORY_STEPS);
    }
    agent->has_reported = true;
    agent->used = used;
}

double chance_of_use(const struct turns *turns, const struct agent *agent)
{
    if (!agent->has_reported)
        return habit_use_rate(&turns->habit);
    double shared = habit_chance(&turns->habit, agent->used, 0.5, 2);
    return habit_chance(&agent->habit, agent->used, shared, SHARED_HABIT_WEIGHT_STEPS);
}

/* ---- Lining up ---- */

static int compare_ranks(const void *left, const void *right)
{
    const struct agent *a = *(struct agent *const *)left, *b = *(struct agent *const *)right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return a->seniority < b->seniority ? -1 : a->seniority > b->seniority;
}

static void sort_line(struct line line)
{
    qsort(line.agents, line.count, sizeof line.agents[0], compare_ranks);
}

static struct line gather_present(struct turns *turns)
{
    struct line line = {.agents = turns->agents};
    double good_steps = 0;
    for (size_t i = 0; i < turns->agent_count; i++) {
        struct agent *agent = turns->agents[i];
        if (agent->is_absent)
            continue;
        turns->agents[i] = line.agents[line.count];
        line.agents[line.count++] = agent;
        agent->chance = chance_of_use(turns, agent);
        good_steps += agent->good_steps;
    }
    turns->mean_good_steps = good_steps / (double)line.count;
    return line;
}

/* The overdue come first under every policy, longest unserved first, which is why none starves.
 * The policy's own order holds even while the guard cuts its numbers down. */
static void line_up(const struct turns *turns, struct line line)
{
    uint64_t patience = TURNS_OF_PATIENCE + line.count / turns->rules.units;
    for (size_t i = 0; i < line.count; i++) {
        struct agent *agent = line.agents[i];
        uint64_t unserved = turns->turn.number - agent->served_turn;
        if (unserved >= patience)
            agent->rank = -(double)unserved;
        else if (turns->rules.policy == OVERBOOK_FORECAST)
            agent->rank = agent->chance + CHANCE_PER_STEP_BEHIND * agent->good_steps;
        else if (turns->rules.policy == OVERBOOK_OBLIVIOUS)
            agent->rank = (double)agent->served_turn;
        else
            agent->rank = 0;
    }
    sort_line(line);
}

/* ---- How many of the line ---- */

double linear_ratio(double flip_rate)
{
    return 1.4375 - 0.375 * flip_rate;
}

/* The first `units` are privileged. For each unit that they left unused, r others rotate in. */
static size_t count_linear(const struct turns *turns, struct line line, size_t units)
{
    double unused = 0;
    for (size_t i = 0; i < units; i++) {
        const struct agent *agent = line.agents[i];
        unused += 1 - (agent->has_reported ? agent->used : agent->chance);
    }

    struct line others = {line.agents + units, line.count - units};
    for (size_t i = 0; i < others.count; i++)
        others.agents[i]->rank = (double)others.agents[i]->admission;
    sort_line(others);

    double ratio = turns->rules.ratio;
    if (ratio == 0)
        ratio = linear_ratio(habit_flip_rate(&turns->habit));
    return units + (size_t)fmin(ratio * unused, (double)others.count);
}

/* The number that gains the most steps on average. A good turn gains one for each agent. A wasted
 * one gains none, and loses the overbooking that the guard would then forbid. */
static size_t count_forecast(const struct turns *turns, struct line line, size_t units)
{
    double penalty_turns = guard_penalty_turns(&turns->guard, turns->rules.risk);
    struct demand demand;
    demand_init(&demand);
    for (size_t i = 0; i < units; i++)
        demand_add(&demand, line.agents[i]->chance);

    size_t best = units;
    double best_worth = (double)units;
    for (size_t count = units + 1; count <= line.count; count++) {
        demand_add(&demand, line.agents[count - 1]->chance);
        double fits = demand_fits(&demand, units);
        if (fits < 0.5)
            break;
        double loss = penalty_turns * (double)(count - units);
        double worth = fits * (double)count - (1 - fits) * loss;
        if (worth > best_worth) {
            best = count;
            best_worth = worth;
        }
    }
    return best;
}

size_t plan_turn(struct turns *turns, enum overbook policy, uint64_t units)
{
    struct line line = gather_present(turns);
    size_t count = line.count;
    if (policy != OVERBOOK_OBLIVIOUS && line.count > units) {
        line_up(turns, line);
        count = policy == OVERBOOK_FORECAST ? count_forecast(turns, line, units)
                : policy == OVERBOOK_LINEAR ? count_linear(turns, line, units)
                                            : units;
    }
    for (size_t i = 0; i < turns->agent_count; i++)
        turns->agents[i]->index = i;
    return count;
}

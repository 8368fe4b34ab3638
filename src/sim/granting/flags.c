/* The paper's algorithm on flags, each with one writer and one reader (its section 4). A granter
 * takes its resource back after so many of its own steps, which is safe only among tame processes.
 */
#include "base/memory.h"
#include "sim/granting/processes.h"

/* The paper's c: the steps that a stage allows for each neighbour. */
#define STEPS_A_NEIGHBOUR 2

/* Between one user and one granter: the paper's P, F and L. */
struct flags {
    float priority;
    bool is_granted, is_warned;
};

struct granter {
    enum {
        READING,
        GRANTING,
        WARNING,
        WITHDRAWING
    } stage;
    uint32_t chosen; /* among its rivals; v for nobody */
};

struct user {
    enum {
        ASKING,
        POLLING,
        USING
    } stage;
    uint8_t polled;
    bool has_missed;
};

struct system {
    struct processes processes;
    uint32_t stage_steps; /* the paper's cv */
    struct flags *flags;  /* by network_link() */
    struct granter *granters;
    struct user *users;
};

static uint32_t read_and_select(struct contest *contest, const struct flags *flags)
{
    float priorities[MOST_RIVALS];
    for (uint32_t i = 0; i < contest->network.v; i++)
        priorities[i] = flags[i].priority;
    return select_by_priority(priorities, contest->network.v, contest->random);
}

static uint32_t granter_acts(struct processes *processes, uint32_t resource)
{
    struct system *system = CONTAINER(processes, struct system, processes);
    struct contest *contest = processes->contest;
    struct granter *granter = &system->granters[resource];
    struct flags *flags = &system->flags[(size_t)resource * contest->network.v];
    uint32_t stage_steps = system->stage_steps * speed_ratio(contest);

    switch (granter->stage) {
    case READING:
        granter->chosen = read_and_select(contest, flags);
        granter->stage = granter->chosen < contest->network.v ? GRANTING : READING;
        return 2 * stage_steps;
    case GRANTING:
        flags[granter->chosen].is_granted = true;
        granter->stage = WARNING;
        return stage_steps;
    case WARNING:
        flags[granter->chosen].is_warned = true;
        granter->stage = WITHDRAWING;
        return 2 * stage_steps;
    case WITHDRAWING:
        break;
    }
    flags[granter->chosen].is_granted = false;
    flags[granter->chosen].is_warned = false;
    granter->stage = READING;
    return 1 + (uint32_t)random_below(contest->random, 5 * stage_steps * speed_ratio(contest));
}

/* One action reads both flags. As two steps they would have to be read warning first: the other way
 * round, a withdrawal between them would look like a grant. */
static uint32_t poll_next(struct system *system, uint32_t index)
{
    struct contest *contest = system->processes.contest;
    struct user *user = &system->users[index];
    const struct flags *flags =
        &system->flags[network_link(&contest->network, index, user->polled)];
    user->has_missed |= !flags->is_granted || flags->is_warned;
    if (++user->polled < contest->network.k)
        return STEPS_A_NEIGHBOUR;

    bool has_all = !user->has_missed;
    *user = (struct user){.stage = has_all ? USING : POLLING};
    if (has_all) {
        processes_begin_use(&system->processes, index);
        return (system->stage_steps - 1) / speed_ratio(contest);
    }
    /* The rest of this stage, and the next round's asking, which leaves the flags as they are. */
    return 2 * system->stage_steps - (contest->network.k - 1) * STEPS_A_NEIGHBOUR;
}

static uint32_t user_acts(struct processes *processes, uint32_t index)
{
    struct system *system = CONTAINER(processes, struct system, processes);
    const struct network *network = &processes->contest->network;
    struct user *user = &system->users[index];
    if (user->stage == POLLING)
        return poll_next(system, index);
    if (user->stage == USING)
        processes_end_use(processes, index);
    for (uint32_t nth = 0; nth < network->k; nth++)
        system->flags[network_link(network, index, nth)].priority =
            (float)network_priority(network, index);
    user->stage = POLLING;
    return system->stage_steps;
}

bool play_flags(struct contest *contest)
{
    const struct network *network = &contest->network;
    uint32_t stage_steps = STEPS_A_NEIGHBOUR * LARGER(2, LARGER(network->k, network->v));
    struct system system = {
        .processes = {contest, user_acts, granter_acts, .start_spread_steps = 10 * stage_steps},
        .stage_steps = stage_steps,
        .flags = memory_zeroed((size_t)network->resource_count * network->v * sizeof(struct flags)),
        .granters = memory_zeroed(network->resource_count * sizeof(struct granter)),
        .users = memory_zeroed(network->user_count * sizeof(struct user)),
    };
    bool ok = system.flags && system.granters && system.users && processes_run(&system.processes);
    free(system.flags);
    free(system.granters);
    free(system.users);
    return ok;
}

/* The paper's algorithm on handshakes (its section 3). A user is willing to talk to one granter at
 * a time, and to none while it uses its resources. A granter takes its resource back only in a
 * handshake, so no speed is unsafe. */
#include "base/memory.h"
#include "sim/granting/processes.h"

enum stage {
    COLLECTING,
    SELECTING,
    OFFERING, /* until it has said yes to the chosen user */
    GRANTING,
    WITHDRAWING, /* until it has said no to the chosen user */
    RESTING,
};

struct granter {
    enum stage stage;
    uint32_t steps_left; /* of a stage that ends by itself */
    uint8_t chosen, last_partner;
    uint16_t willing; /* a bit for each rival that is waiting for a handshake */
};

struct user {
    uint8_t answers; /* in this round */
    bool has_heard_no, is_using;
};

struct system {
    struct processes processes;
    uint32_t handshake_steps; /* the paper's delta: time for a user to get round to a granter */
    float *priorities;        /* as last heard, by network_link() */
    struct granter *granters;
    struct user *users;
};

static void begin_stage(struct system *system, uint32_t resource, enum stage stage)
{
    struct contest *contest = system->processes.contest;
    struct granter *granter = &system->granters[resource];
    uint32_t v = contest->network.v, steps = system->handshake_steps;
    if (stage == OFFERING) {
        const float *priorities = &system->priorities[(size_t)resource * v];
        granter->chosen = (uint8_t)select_by_priority(priorities, v, contest->random);
        stage = granter->chosen < v ? OFFERING : RESTING;
    }
    granter->stage = stage;
    granter->steps_left = stage == GRANTING ? 2 * steps : steps;
    if (stage == RESTING)
        granter->steps_left =
            1 + (uint32_t)random_below(contest->random, 6 * steps * speed_ratio(contest));
}

/* With the next willing user in rotation: it states its priority, and hears yes or no. */
static void shake_hands(struct system *system, uint32_t resource)
{
    const struct network *network = &system->processes.contest->network;
    struct granter *granter = &system->granters[resource];
    uint32_t partner = granter->last_partner;
    do
        partner = partner + 1 < network->v ? partner + 1 : 0;
    while (!(granter->willing & 1U << partner));
    granter->willing &= ~(1U << partner);
    granter->last_partner = (uint8_t)partner;

    uint32_t index = network_rivals(network, resource)[partner];
    system->priorities[(size_t)resource * network->v + partner] =
        (float)network_priority(network, index);
    bool is_chosen = partner == granter->chosen;
    bool says_yes = is_chosen && (granter->stage == OFFERING || granter->stage == GRANTING);
    system->users[index].answers++;
    system->users[index].has_heard_no |= !says_yes;
    processes_wake_user(&system->processes, index);

    if (is_chosen && (granter->stage == OFFERING || granter->stage == WITHDRAWING))
        begin_stage(system, resource, granter->stage + 1);
}

static uint32_t granter_acts(struct processes *processes, uint32_t resource)
{
    struct system *system = CONTAINER(processes, struct system, processes);
    struct granter *granter = &system->granters[resource];
    bool ends_by_itself = granter->stage != OFFERING && granter->stage != WITHDRAWING;
    if (ends_by_itself && granter->steps_left-- == 0)
        begin_stage(system, resource, granter->stage == RESTING ? COLLECTING : granter->stage + 1);
    if (granter->willing)
        shake_hands(system, resource);
    return 1;
}

static uint32_t user_acts(struct processes *processes, uint32_t index)
{
    struct system *system = CONTAINER(processes, struct system, processes);
    const struct network *network = &processes->contest->network;
    struct user *user = &system->users[index];
    if (user->is_using) {
        processes_end_use(processes, index);
        user->is_using = false;
    } else if (user->answers == network->k) {
        *user = (struct user){.is_using = !user->has_heard_no};
        if (user->is_using) {
            processes_begin_use(processes, index);
            return system->handshake_steps;
        }
    }
    uint32_t resource = network_wanted(network, index)[user->answers];
    size_t place = network_link(network, index, user->answers) - (size_t)resource * network->v;
    system->granters[resource].willing |= 1U << place;
    return UNTIL_WOKEN;
}

bool play_handshake(struct contest *contest)
{
    const struct network *network = &contest->network;
    uint32_t steps = LARGER(2 * network->k, network->v);
    struct system system = {
        .processes = {contest, user_acts, granter_acts, .start_spread_steps = 10 * steps},
        .handshake_steps = steps,
        .priorities = memory_zeroed((size_t)network->resource_count * network->v * sizeof(float)),
        .granters = memory_zeroed(network->resource_count * sizeof(struct granter)),
        .users = memory_zeroed(network->user_count * sizeof(struct user)),
    };
    bool ok =
        system.priorities && system.granters && system.users && processes_run(&system.processes);
    free(system.priorities);
    free(system.granters);
    free(system.users);
    return ok;
}

#include <inttypes.h>

#include "sim/cluster/world.h"

/* A long lease is never renewed here, so that it runs out is no loss. */
static void lose(struct holding *holding, const char *why)
{
    struct world *world = holding->user->world;
    world_trace(world, "user %zu loses %" PRIx64 ": %s", holding->user->index, holding->id, why);
    world->loss_count += !holding->is_saved || world_now_us(world) < holding->trusted_until_us;
    holding->user->has_lost = true;
    holding_stop(holding);
}

static bool is_serving(struct machine *machine)
{
    if (!machine_is_awake(machine))
        return false;
    machine_begin(machine);
    bool is_valid = node_is_valid(machine->node);
    machine_finish(machine);
    return is_valid;
}

/* Its own node, or else the one that another says has the hold. */
static struct machine *find_owner(struct user *user, uint64_t id)
{
    struct machine *machine = user_machine(user);
    size_t count = user->world->conditions.machine_count;
    size_t first = random_below(&user->world->random, count);
    for (size_t i = 0; i < count && !is_serving(machine); i++)
        machine = &user->world->machines[(first + i) % count];
    const struct member *owner = is_serving(machine) ? node_owner(machine->node, id) : NULL;
    machine = owner ? machine_of(user->world, owner->id) : NULL;
    owner = is_serving(machine) ? node_owner(machine->node, id) : NULL;
    return owner && owner->id == machine->id ? machine : NULL;
}

static bool reclaim(struct machine *machine, struct client *client, struct holding *holding)
{
    static const char *const groups[] = {NULL, "a", "b"};
    struct claim_spec shares[MOST_WISHED];
    struct request_spec spec = holding->wish.spec;
    spec.claims = shares;
    spec.claim_count = 0;
    for (const struct share *at = holding->shares; at < holding->shares + holding->share_count;
         at++)
        if (list_is_linked(&at->link))
            shares[spec.claim_count++] = (struct claim_spec){
                .name = at->name, .group = groups[at->group], .count = at->count, .size = at->size};
    struct past_hold past = {.id = holding->id,
                             .token = holding->token,
                             .held_us = world_now_us(machine->world) - holding->granted_us,
                             .left_us = FOREVER,
                             .must_set_up = holding->is_setting_up};
    machine->world->reclaim_count++;
    world_trace(machine->world, "%s reclaims %" PRIx64, machine->name, holding->id);
    return arbiter_restore(machine->front, client, &spec, &past, NULL);
}

static bool awaits_parent(const struct machine *machine, const struct holding *holding)
{
    uint64_t parent = holding->wish.spec.parent;
    return parent && !arbiter_find(machine->front, parent) &&
           node_may_reclaim(machine->node, parent);
}

/* Returns whether the hold is now this client's. */
static bool keep(struct machine *machine, struct client *client, struct holding *holding)
{
    struct world *world = machine->world;
    int64_t grace_us = world->conditions.grace_us;
    bool is_known = arbiter_find(machine->front, holding->id);
    if (!is_known && awaits_parent(machine, holding))
        return false;
    if (is_known
            ? !arbiter_attach(machine->front, holding->id, client, NULL)
            : !node_may_reclaim(machine->node, holding->id) || !reclaim(machine, client, holding)) {
        lose(holding, "its node does not have it");
        return false;
    }
    if (client != holding->user->client)
        holding->save = 0;

    if (holding->save && node_saved(machine->node) >= holding->save) {
        holding->is_saved = true;
        holding->trusted_until_us = holding->granted_us + trust_us(holding->wish.spec.ttl_us);
    } else if (!holding->save && !holding->is_saved) {
        arbiter_renew(machine->front, holding->id, grace_us, NULL);
        holding->trusted_until_us = world_now_us(world) + trust_us(grace_us);
    }
    return true;
}

void user_keep_holds(struct user *user)
{
    struct holding *holdings[] = {&user->outer, &user->inner};
    uint64_t id = 0;
    for (size_t i = 0; i < COUNT_OF(holdings); i++) {
        struct holding *holding = holdings[i];
        if (holding->state == HOLDING_HOLDS &&
            world_now_us(user->world) >= holding->trusted_until_us)
            lose(holding, "it was not renewed in time");
        if (holding->state == HOLDING_HOLDS)
            id = holding->id;
    }
    struct machine *machine = id ? find_owner(user, id) : NULL;
    if (!machine)
        return;

    bool is_moving = machine != user_machine(user);
    struct client *client = is_moving ? user_connect(user, machine) : user->client;
    if (!client)
        return;
    bool is_left_behind = false;
    for (size_t i = 0; i < COUNT_OF(holdings); i++)
        if (holdings[i]->state == HOLDING_HOLDS && !keep(machine, client, holdings[i]))
            is_left_behind |= holdings[i]->state == HOLDING_HOLDS;

    /* Closing the old connection might end it. */
    if (is_moving && is_left_behind)
        lose(&user->inner, "its outer hold has not come back");
    if (is_moving)
        user_move(user, machine, client);
    machine_finish(machine);
}

#include "core/fit/fit.h"

#include "core/fit/cap.h"
#include "core/fit/join.h"
#include "core/fit/same.h"
#include "core/state/pool.h"

static bool has_room(struct trial *trial, const struct claim *claim)
{
    return fit_admits(trial, claim->resource, claim->need) &&
           !fit_is_being_set_up(trial, claim->resource);
}

/* ---- Waiting for a set-up ---- */

/* How many members the claim's group waits for in its pool, the claim's own included. */
static uint64_t demand_of_group(const struct trial *trial, const struct claim *claim)
{
    uint64_t demand = waiter_of(trial->request) ? 0 : claim->need->count;
    LIST_EACH (need_queue, &claim->resource->state->queue.need_queues, struct need_queue,
               among_need_queues) {
        const struct group_queue *group_queue =
            find_group_queue(trial->arbiter, need_queue, claim->need->group);
        demand += group_queue ? group_queue->entry_count * queued_need(need_queue)->count : 0;
    }
    return demand;
}

/* Whether the members that are being set up for the claim's group have room for all who wait. */
static bool set_ups_suffice(const struct trial *trial, const struct claim *claim)
{
    const struct need *need = claim->need;
    uint64_t demand = demand_of_group(trial, claim), room = 0;
    struct cursor cursor = pool_walk(claim->resource->state->members, need);
    for (const struct resource *member;
         room < demand && (member = pool_next(&cursor, need, false)) && member->holders.first;) {
        const struct resource_state *state = member->state;
        uint64_t seats = state->rules.seats ? state->rules.seats - state->holder_count : demand;
        if (state->preparer)
            room += need->size ? SMALLER(seats, (state->rules.units - state->used) / need->size)
                               : seats;
    }
    return room >= demand;
}

static bool opens_member(struct claim *claim)
{
    for (struct claim *end, *share = shares_of(claim, &end); share < end; share++)
        if (!share->resource->holders.first)
            return true;
    return false;
}

/* Waiting for a set-up is better than setting up another member, if it has room. But a reserving
 * waiter waits only for its own members, since set-ups on the others may never end. */
struct claim *fit_wait_for_set_up(struct trial *trial, struct claim *claim,
                                  const struct resource *member)
{
    struct request *request = trial->request;
    const struct waiter *waiter = waiter_of(request);
    bool is_better_to_wait =
        waiter && waiter->is_reserving
            ? is_reserved_for(member, &waiter->entries[claim - request->claims])
            : set_ups_suffice(trial, claim);

    trial->avoids_set_up = true;
    struct claim *unmet = same_match(trial, request->claims, request->claim_count);
    trial->avoids_set_up = false;
    return unmet ?: is_better_to_wait && opens_member(claim) ? claim : NULL;
}

/* ---- The whole request ---- */

bool fit_alone(struct trial *trial, struct claim *claim)
{
    if (trial->arbiter->broker && !inherited_from(claim->resource) && !fit_is_imagined(trial))
        return false;
    if (trial->request->is_capped && !cap_admits(trial, claim))
        return false;
    if (is_pool_claim(claim))
        return !same_match(trial, claim, 1);
    return has_room(trial, claim);
}

static HOT struct claim *first_without_room(struct trial *trial)
{
    struct request *request = trial->request;
    bool has_pool_claim = false;
    EACH_CLAIM (claim, request) {
        if (is_pool_claim(claim))
            has_pool_claim = true;
        else if (!has_room(trial, claim))
            return claim;
    }
    if (!has_pool_claim)
        return NULL;

    struct claim *unmet = same_match(trial, request->claims, request->claim_count);
    if (unmet)
        return unmet;

    EACH_SHARE (share, request)
        if (fit_is_being_set_up(trial, share->resource))
            return fit_wait_for_set_up(trial, share_claim, share->resource);
    return NULL;
}

struct claim *fit_obstacle(struct trial *trial)
{
    struct request *request = trial->request;
    struct claim *brokered = brokered_claim(trial->arbiter, request);
    if (brokered && !fit_is_imagined(trial))
        return brokered;

    struct claim *over_cap = request->is_capped ? cap_obstacle(trial) : NULL;
    if (over_cap)
        return over_cap;

    join_reset(trial);
    struct claim *obstacle = first_without_room(trial);
    return obstacle || !join_has_choice(trial) ? obstacle : join_choose(trial, first_without_room);
}

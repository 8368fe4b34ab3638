#include "core/state/holders.h"

#include "core/state/account.h"
#include "core/state/credit.h"
#include "core/state/pool.h"
#include "core/state/session.h"
#include "core/subscription.h"

void holders_notify(const struct resource *resource)
{
    LIST_EACH (subscription, &resource->state->subscriptions, struct subscription, link)
        subscription->notify(subscription);
}

static void count_yielder(const struct claim *share, int64_t change)
{
    for (struct resource *at = share->resource; at && at->state; at = pool_of(at))
        at->state->yielder_count += (uint64_t)change;
}

/* The walk stops at a holder that ends as late as the one that has left. */
static void find_last_end(struct resource_state *lock, int64_t former_us)
{
    lock->last_end_us = 0;
    EACH_HOLDER (share, lock->resource) {
        int64_t end_us = hold_end_us(share->request);
        if (end_us != FOREVER)
            lock->last_end_us = LARGER(lock->last_end_us, end_us);
        if (end_us == former_us)
            return;
    }
}

static void count_limited(struct arbiter *arbiter, const struct claim *share, int64_t change)
{
    struct resource_state *state = share->resource->state;
    int64_t end_us = hold_end_us(share->request);
    arbiter->limited_count += (size_t)change;
    if (!state)
        return;
    state->limited_count += (uint64_t)change;
    if (state->pool)
        state->pool->state->limited_count += (uint64_t)change;
    if (change > 0)
        state->last_end_us = LARGER(state->last_end_us, end_us);
    else if (state->kind == KIND_LOCK && end_us == state->last_end_us)
        find_last_end(state, end_us);
}

const struct claim *holders_find_resident(const struct resource *lock,
                                          const struct symbol *resident, const struct claim *except)
{
    EACH_HOLDER (share, lock)
        if (share->need->resident == resident && share != except)
            return share;
    return NULL;
}

/* A resident and its jobs have the same units, which count from the first of them to the last. */
static uint64_t own_amount(const struct claim *share)
{
    const struct symbol *resident = share->need->resident;
    return resident && holders_find_resident(share->resource, resident, share)
               ? 0
               : share_amount(share);
}

static void count_in_state(struct arbiter *arbiter, const struct claim *share, int64_t change)
{
    struct resource_state *state = share->resource->state;
    struct resource_state *whole = state->pool ? state->pool->state : state;
    holders_notify(share->resource);
    if (state->pool)
        holders_notify(state->pool);
    if (credit_is_running(whole))
        credit_update(arbiter, whole);
    if (keeps_accounts(share->resource))
        account_charge(arbiter, share, (int)change);

    bool was_held = state->holder_count > 0;
    state->holder_count += (uint64_t)change;
    state->resident_count += (uint64_t)change * share->request->is_resident;
    state->used += (uint64_t)change * own_amount(share);
    if (is_yielder(share->request))
        count_yielder(share, change);
    if (state->pool) {
        state->pool->state->used += (uint64_t)((state->holder_count > 0) - was_held);
        pool_refile(share->resource);
    }
    if (state->queue.reserved_members.first)
        credit_note_lock(arbiter, share->resource);
}

static HOT void count(struct arbiter *arbiter, const struct claim *share, int64_t change)
{
    if (hold_end_us(share->request) != FOREVER)
        count_limited(arbiter, share, change);
    if (share->resource->state)
        count_in_state(arbiter, share, change);
}

HOT void holders_add(struct arbiter *arbiter, struct claim *share)
{
    struct resource *resource = share->resource;
    if (kind_of(resource) == KIND_LOCK)
        session_enter(arbiter, share);
    outdate_estimates(arbiter, resource);
    list_append(&resource->holders, &share->holder);
    count(arbiter, share, 1);
}

HOT void holders_remove(struct arbiter *arbiter, struct claim *share)
{
    list_remove(&share->resource->holders, &share->holder);
    count(arbiter, share, -1);
    session_leave(share);
}

void holders_count_terms(struct arbiter *arbiter, const struct request *hold, int64_t change)
{
    EACH_SHARE (share, hold) {
        struct resource_state *state = share->resource->state;
        if (hold_end_us(hold) != FOREVER)
            count_limited(arbiter, share, change);
        if (is_yielder(hold))
            count_yielder(share, change);
        if (state && state->kind == KIND_LOCK)
            find_last_end(state, 0);
        if (pool_of(share->resource))
            pool_refile(share->resource);
        outdate_estimates(arbiter, share->resource);
    }
}

void holders_warn(struct arbiter *arbiter, struct request *hold, enum cause cause)
{
    if (hold->warned == cause || (hold->warned && cause == CAUSE_WANTED) ||
        hold->warned == CAUSE_REVOKED)
        return;
    if (is_yielder(hold) && !hold->is_orphan) {
        EACH_SHARE (share, hold)
            count_yielder(share, -1);
    }
    EACH_SHARE (share, hold)
        outdate_estimates(arbiter, share->resource);
    hold->warned = (uint8_t)cause;
    emit(arbiter, (struct effect){.kind = EFFECT_WARNED, .cause = cause, .request = hold});
}

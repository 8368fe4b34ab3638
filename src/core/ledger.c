#include "core/ledger.h"

#include "core/claim.h"
#include "core/order.h"
#include "core/overdue.h"
#include "core/pool.h"
#include "core/resource.h"
#include "core/session.h"
#include "core/symbol.h"
#include "core/turn.h"

static bool is_yielder(const struct request *hold)
{
    return hold->gives_way && !hold->warned;
}

static void count_yielder(const struct claim *share, int64_t change)
{
    for (struct resource *at = share->resource; at && at->detail; at = pool_of(at))
        at->detail->yielder_count += (uint64_t)change;
}

static void count(const struct claim *share, int64_t change)
{
    struct detail *detail = share->resource->detail;
    bool was_held = detail->holder_count > 0;
    detail->holder_count += (uint64_t)change;
    detail->used += (uint64_t)change * share_amount(share);
    if (is_yielder(share->request))
        count_yielder(share, change);
    if (detail->pool) {
        detail->pool->detail->used += (uint64_t)((detail->holder_count > 0) - was_held);
        pool_refile(share->resource);
    }
}

void ledger_catch_up(struct resource *lock)
{
    EACH_HOLDER (share, lock) {
        if (!lock->detail->group)
            lock->detail->group = symbol_keep(share->need->group);
        count(share, 1);
    }
}

static void take(struct arbiter *arbiter, struct claim *share)
{
    struct resource *resource = share->resource;
    if (kind_of(resource) == KIND_LOCK)
        session_enter(arbiter, share);
    list_append(&resource->holders, &share->holder);
    if (!resource->detail)
        return;
    count(share, 1);
    if (is_yielder(share->request))
        queue_touch(arbiter, resource);
    if (is_overbooked(resource))
        turn_join(arbiter, share);
}

void ledger_take(struct arbiter *arbiter, struct request *hold)
{
    EACH_CLAIM (claim, hold) {
        if (is_pool_claim(claim)) {
            claim->resource->detail->holder_count++;
            for (size_t i = 0; i < claim->selection->count; i++) {
                resource_keep(claim->selection->members[i].resource);
                take(arbiter, &claim->selection->members[i]);
            }
        } else if (claim->resource) {
            take(arbiter, claim);
        }
    }
}

static void give(struct arbiter *arbiter, struct claim *share)
{
    struct resource *resource = share->resource;
    bool was_taken = list_is_linked(&share->holder);
    list_remove(&resource->holders, &share->holder);
    if (was_taken && resource->detail) {
        count(share, -1);
        session_leave(share);
        if (is_overbooked(resource))
            turn_leave(arbiter, share);
        order_learn(share, arbiter->now_us - share->request->since_us);
        overdue_offer(arbiter, resource);
        queue_touch(arbiter, resource);
    }
    share->resource = NULL;
    resource_drop(arbiter, resource);
}

bool ledger_give(struct arbiter *arbiter, struct request *hold, share_filter *goes)
{
    bool has_any_left = false;
    EACH_CLAIM (claim, hold) {
        bool has_left = false;
        for (struct claim *end, *share = shares_of(claim, &end); share < end; share++) {
            if (share->resource && (!goes || goes(arbiter, share)))
                give(arbiter, share);
            has_left |= share->resource != NULL;
        }
        if (!has_left && is_pool_claim(claim)) {
            claim->resource->detail->holder_count--;
            claim_unbind(arbiter, claim);
        }
        has_any_left |= has_left;
    }
    return has_any_left;
}

void ledger_warn(struct arbiter *arbiter, struct request *hold, enum cause cause)
{
    if (hold->warned == cause || (hold->warned && cause == CAUSE_WANTED) ||
        hold->warned == CAUSE_REVOKED)
        return;
    if (is_yielder(hold) && !hold->is_orphan) {
        EACH_SHARE (share, hold)
            count_yielder(share, -1);
    }
    hold->warned = (uint8_t)cause;
    emit(arbiter, (struct effect){.kind = EFFECT_WARNED, .cause = cause, .request = hold});
}

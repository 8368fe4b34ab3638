#include "core/schedule/waiter.h"

#include "base/memory.h"
#include "core/fit/fit.h"
#include "core/fit/resolve.h"
#include "core/rank/backlog.h"
#include "core/rank/parking.h"
#include "core/rank/share.h"
#include "core/schedule/backfill.h"
#include "core/schedule/grant.h"
#include "core/schedule/overdue.h"
#include "core/schedule/reservation.h"
#include "core/schedule/retire.h"
#include "core/schedule/yield.h"
#include "core/state/claim.h"
#include "core/state/client.h"
#include "core/state/pool.h"
#include "core/state/request.h"
#include "core/state/resource.h"
#include "core/state/timers.h"

struct queue_entry *waiter_obstacle(struct arbiter *arbiter, struct waiter *waiter)
{
    struct trial now = {.arbiter = arbiter, .request = waiter->request};
    struct claim *obstacle = fit_obstacle(&now);
    if (!obstacle)
        return NULL;

    /* Of several that are in its way, one that was given an order should do the ranking. */
    if (obstacle->resource->state->rules.order == ORDER_FAIR) {
        EACH_QUEUE_ENTRY (entry, waiter)
            if (entry->claim->resource->state->rules.order != ORDER_FAIR &&
                !fit_alone(&now, entry->claim))
                return entry;
    }
    return &waiter->entries[obstacle - waiter->request->claims];
}

/* A cleaner waits for what may never come too, so it is not passed and reserves nothing. */
static bool needs_drained(struct arbiter *arbiter, const struct waiter *waiter)
{
    if (request_cleans(waiter->request))
        return true;
    if (arbiter->drained_count == 0 && !parent_of(waiter->request))
        return false;
    struct trial trial = {arbiter, waiter->request, .without_holds = true,
                          .without_reservations = true};
    return fit_obstacle(&trial);
}

static void stand(struct arbiter *arbiter, struct waiter *waiter)
{
    waiter->needs_drained = needs_drained(arbiter, waiter);
    overdue_enter(arbiter, waiter);
    struct queue_entry *obstacle = waiter_obstacle(arbiter, waiter);
    queue_park(arbiter, obstacle ? obstacle : waiter->entries);
    yield_note_arrival(arbiter, waiter);
    if (!obstacle)
        queue_touch(arbiter, waiter->parked->claim->resource);
}

static void count(struct arbiter *arbiter, const struct request *request, int change)
{
    arbiter->waiter_count += (size_t)change;
    request->client->waiter_count += (size_t)change;
    request->client->user->waiter_count += (uint64_t)change;
}

/* A client with several waiters may come to hold something while this one waits, and a shared one
 * may hold something elsewhere. */
void waiter_note_nesting(struct arbiter *arbiter, struct waiter *waiter)
{
    const struct request *request = waiter->request;
    bool may_hold = request->client->request_count > 1 || request->client->shared_key;
    if (!parent_of(request) && !(request->under_client && may_hold))
        return;
    list_append(&arbiter->nested, &waiter->among_nested);
    arbiter->nested_count++;
    arbiter->agenda.must_review_nested = true;
}

static void nested_leave(struct arbiter *arbiter, struct waiter *waiter)
{
    arbiter->nested_count -= is_nested(waiter);
    list_remove(&arbiter->nested, &waiter->among_nested);
}

static void drop_entries(struct arbiter *arbiter, struct waiter *waiter)
{
    if (waiter->request->extra->charged_user)
        share_leave(arbiter, waiter);
    queue_leave(arbiter, waiter);
}

/* On failure the waiter has none. */
static bool make_entries(struct arbiter *arbiter, struct waiter *waiter)
{
    if (queue_join(arbiter, waiter) &&
        (!waiter->request->extra->charged_user || share_join(arbiter, waiter)))
        return true;
    drop_entries(arbiter, waiter);
    return false;
}

bool waiter_start(struct arbiter *arbiter, struct request *request)
{
    if (!request_make_extra(request))
        return false;
    struct waiter *waiter =
        memory_zeroed(sizeof *waiter + request->claim_count * sizeof *waiter->entries);
    if (!waiter)
        return false;
    waiter->arbiter = arbiter;
    waiter->request = request;
    waiter->seniority = waiter->own_seniority = seniority_of(request);
    waiter->passes = request->extra->past_wait.passes;
    request->since_us -= request->extra->past_wait.waited_us;
    if (!make_entries(arbiter, waiter)) {
        free(waiter);
        return false;
    }
    request->extra->waiter = waiter;
    list_append(&arbiter->waiters, &waiter->among_waiters);
    count(arbiter, request, 1);
    backlog_add_waiter(arbiter, waiter);
    waiter_note_nesting(arbiter, waiter);
    stand(arbiter, waiter);
    return true;
}

static void leave_queues(struct arbiter *arbiter, struct waiter *waiter)
{
    if (sits_out_drain(waiter))
        timers_set_alarm(arbiter, &waiter->end_of_drain_grace, FOREVER);
    if (waiter->entries->need_queue)
        overdue_leave(arbiter, waiter);
    yield_note_departure(arbiter, waiter);
    queue_unpark(arbiter, waiter);
    drop_entries(arbiter, waiter);
}

static void stop(struct arbiter *arbiter, struct waiter *waiter)
{
    leave_queues(arbiter, waiter);
    nested_leave(arbiter, waiter);
    list_remove(&arbiter->waiters, &waiter->among_waiters);
    list_remove(&arbiter->late, &waiter->among_late);
    count(arbiter, waiter->request, -1);
    backlog_remove_waiter(arbiter, waiter);
    waiter->request->extra->waiter = NULL;
    free(waiter);
}

static bool has_first_call(const struct waiter *waiter)
{
    EACH_SHARE (share, waiter->request)
        if (share->resource->state->queue.is_just_set_up)
            return true;
    return waiter->is_reserving;
}

void waiter_grant(struct arbiter *arbiter, struct waiter *waiter)
{
    waiter_grant_token(arbiter, waiter, arbiter->next_number++);
}

void waiter_grant_token(struct arbiter *arbiter, struct waiter *waiter, uint64_t token)
{
    struct request *request = waiter->request;
    if (arbiter->overdue_count)
        backfill_note_grant(arbiter, request);
    request->extra->waited_us = arbiter->now_us - request->since_us;
    request->extra->had_first_call = has_first_call(waiter);
    request->extra->went_past =
        seniority_equals(waiter->seniority, waiter->own_seniority) ? 0 : waiter->seniority.id;
    struct offer_state *offer = request->extra->offer;
    if (offer)
        *offer = (struct offer_state){offer->start_elsewhere_us, waiter->began_at,
                                      waiter->latest_start_us, waiter->passes, waiter->is_overdue};
    stop(arbiter, waiter);
    hold_grant(arbiter, request, token);
}

void waiter_refuse(struct arbiter *arbiter, struct waiter *waiter, enum cause cause,
                   const struct failure *failure)
{
    struct request *request = waiter->request;
    emit(arbiter,
         (struct effect){
             .kind = EFFECT_REFUSED, .cause = cause, .request = request, .failure = failure});
    stop(arbiter, waiter);
    request_retire(arbiter, request);
}

/* A member that is out of use, if too few of those that suit the claim are in use; or else the
 * claim's own resource. */
static const struct resource *to_blame(const struct claim *claim)
{
    const struct pool *pool = is_pool_claim(claim) ? claim->resource->state->members : NULL;
    if (!pool || pool->drained_count + pool->dirty_count == 0)
        return claim->resource;
    const struct resource *worst = NULL;
    uint64_t usable_count = 0;
    for (size_t i = 0; i < pool->member_count && usable_count < claim->need->count; i++) {
        const struct resource *member = pool->members[i];
        if (!pool_suits(member, claim->need))
            continue;
        if (member_state_of(member) < MEMBER_DIRTY)
            usable_count++;
        else if (!worst || member_state_of(member) > member_state_of(worst))
            worst = member;
    }
    return worst && usable_count < claim->need->count ? worst : claim->resource;
}

static bool explain_state(const struct resource *resource, struct failure *failure)
{
    const struct resource *drained = resource_drain(resource);
    const char *reason = drained ? drained->state->drain_reason : NULL;
    enum member_state state = member_state_of(resource);
    if (drained)
        fail(failure, FAILURE_BUSY, "%s is %s%s%s", resource->name,
             state == MEMBER_STRANGER ? "in use by a stranger" : "drained", reason ? ": " : "",
             reason ? reason : "");
    else if (state == MEMBER_DIRTY)
        fail(failure, FAILURE_BUSY, "%s is dirty%s", resource->name,
             member_has_cleaner(resource) ? ", and is yet to be cleaned" : ", and no tender runs");
    return state >= MEMBER_DIRTY;
}

void waiter_explain_busy(const struct claim *claim, struct failure *failure)
{
    bool is_ordinary = !request_repairs(claim->request) && !request_cleans(claim->request);
    if (is_ordinary && explain_state(to_blame(claim), failure))
        return;
    const struct resource *resource = claim->resource;
    const struct claim *oldest = LIST_HEAD_OF(&resource->holders, struct claim, holder);
    fail(failure, FAILURE_BUSY, "%s is busy%s", resource->name,
         inherited_from(resource) ? " within the outer hold" : "");
    if (oldest && kind_of(resource) == KIND_LOCK) {
        fail_more(failure, ", held by ");
        client_describe(oldest->request, failure);
    }
}

void waiter_time_out(struct arbiter *arbiter, struct waiter *waiter)
{
    if (brokered_claim(arbiter, waiter->request)) {
        waiter->request->is_overtime = true;
        tell_broker(arbiter, waiter->request, NULL);
        return;
    }
    struct failure failure;
    const struct queue_entry *obstacle = waiter_obstacle(arbiter, waiter);
    waiter_explain_busy((obstacle ? obstacle : waiter->entries)->claim, &failure);
    waiter_refuse(arbiter, waiter, CAUSE_TIMED_OUT, &failure);
}

void waiter_suspend(struct arbiter *arbiter, struct waiter *waiter)
{
    leave_queues(arbiter, waiter);
    EACH_CLAIM (claim, waiter->request)
        claim_unresolve(claim);
}

static bool rejoin(struct arbiter *arbiter, struct waiter *waiter, struct failure *failure)
{
    if (!request_resolve(arbiter, waiter->request, failure) ||
        !claims_are_possible(arbiter, waiter->request, failure))
        return false;
    return (request_provide(arbiter, waiter->request) && make_entries(arbiter, waiter)) ||
           fail_memory(failure);
}

void waiter_resume(struct arbiter *arbiter, struct waiter *waiter)
{
    struct failure failure;
    if (rejoin(arbiter, waiter, &failure))
        stand(arbiter, waiter);
    else
        waiter_refuse(arbiter, waiter, CAUSE_IMPOSSIBLE, &failure);
}

/* ---- Drains ---- */

enum {
    FIRST_DRAIN_GRACE_US = 1000000,
    MOST_DRAIN_GRACE_DOUBLINGS = 24,
};

static void stand_again(struct arbiter *arbiter, struct waiter *waiter)
{
    overdue_leave(arbiter, waiter);
    stand(arbiter, waiter);
    tell_broker(arbiter, waiter->request, NULL);
    arbiter->agenda.must_review_nested = true;
}

static void give_up_on_drain(struct arbiter *arbiter, struct alarm *alarm)
{
    struct waiter *waiter = CONTAINER(alarm, struct waiter, end_of_drain_grace);
    waiter->drains_given_up += waiter->drains_given_up < MOST_DRAIN_GRACE_DOUBLINGS;
    stand_again(arbiter, waiter);
}

/* A waiter keeps its standing through a short drain. Each time that a drain outlasts the
 * grace, the next grace is twice as long, so drains that keep coming and going cannot starve it. */
void waiter_check_drains(struct arbiter *arbiter, struct waiter *waiter)
{
    struct alarm *grace = &waiter->end_of_drain_grace;
    bool is_in_need = needs_drained(arbiter, waiter);
    if (waiter->needs_drained) {
        if (!is_in_need)
            stand_again(arbiter, waiter);
        return;
    }
    if (!is_in_need && !reservation_has_drained(waiter)) {
        timers_set_alarm(arbiter, grace, FOREVER);
    } else if (!sits_out_drain(waiter)) {
        grace->ring = give_up_on_drain;
        timers_set_alarm(arbiter, grace,
                         arbiter->now_us +
                             ((int64_t)FIRST_DRAIN_GRACE_US << waiter->drains_given_up));
    }
    if (waiter->is_overdue)
        overdue_reconsider(arbiter, waiter);
}

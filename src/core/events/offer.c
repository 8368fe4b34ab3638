/* Offers: grants that a request with claims at other arbiters may accept or decline. */
#include "core/offer.h"

#include "core/events/settle.h"
#include "core/fit/fit.h"
#include "core/rank/parking.h"
#include "core/schedule/backfill.h"
#include "core/schedule/end.h"
#include "core/schedule/member.h"
#include "core/schedule/overdue.h"
#include "core/schedule/passing.h"
#include "core/schedule/reservation.h"
#include "core/schedule/retire.h"
#include "core/schedule/waiter.h"
#include "core/state/account.h"
#include "core/state/client.h"
#include "core/state/holders.h"
#include "core/state/pool.h"
#include "core/state/request.h"
#include "core/state/session.h"
#include "core/state/timers.h"

static struct waiter *find_waiter(const struct arbiter *arbiter, uint64_t id)
{
    const struct request *request = request_by_id(arbiter, id);
    return request ? waiter_of(request) : NULL;
}

/* ---- Waiting ---- */

static void set_waits_elsewhere(struct arbiter *arbiter, struct waiter *waiter, bool is_waiting)
{
    queue_unpark(arbiter, waiter);
    waiter->request->waits_elsewhere = is_waiting;
    if (!waiter->is_reserving)
        queue_park(arbiter, waiter_obstacle(arbiter, waiter) ?: waiter->entries);
    if (!is_waiting)
        queue_touch(arbiter, (waiter->parked ?: waiter->entries)->claim->resource);
}

static void set_elsewhere(struct arbiter *arbiter, struct waiter *waiter,
                          const struct elsewhere *elsewhere)
{
    struct request *request = waiter->request;
    if (request->waits_elsewhere != elsewhere->is_waiting)
        set_waits_elsewhere(arbiter, waiter, elsewhere->is_waiting);
    if (request->cannot_reserve != elsewhere->cannot_reserve) {
        request->cannot_reserve = elsewhere->cannot_reserve;
        overdue_stop(arbiter, waiter);
    }
    if (elsewhere->patience)
        waiter->patience = SMALLER(waiter->patience, elsewhere->patience);
    passing_catch_up(arbiter, waiter, elsewhere->passes);
    if (elsewhere->is_overdue)
        overdue_hurry(arbiter, waiter, waiter->seniority);

    struct offer_state *offer = request->extra->offer;
    if (elsewhere->start_us < offer->start_elsewhere_us) {
        offer->start_elsewhere_us = elsewhere->start_us;
        if (waiter->is_reserving)
            reservation_ask_for_plan(arbiter, waiter, true);
    }
}

void arbiter_set_elsewhere(struct arbiter *arbiter, uint64_t id, const struct elsewhere *elsewhere)
{
    struct waiter *waiter = find_waiter(arbiter, id);
    if (waiter && waiter->request->is_tentative)
        set_elsewhere(arbiter, waiter, elsewhere);
    settle(arbiter);
}

/* The pause keeps the request waiting until it has been marked. */
uint64_t arbiter_ask_for_offer(struct arbiter *arbiter, struct client *client,
                               const struct request_spec *spec, const struct elsewhere *elsewhere,
                               struct failure *failure)
{
    if (!elsewhere && spec->wait_us)
        return arbiter_ask(arbiter, client, spec, failure);
    struct offer_state *offer = elsewhere ? memory_zeroed(sizeof *offer) : NULL;
    if (elsewhere && !offer)
        return fail_memory(failure);

    bool was_paused = is_paused(arbiter);
    if (!was_paused)
        arbiter_pause(arbiter, FOREVER);
    struct request_spec waiting = *spec;
    waiting.wait_us = spec->wait_us ?: FOREVER;
    uint64_t id = arbiter_ask(arbiter, client, &waiting, failure);
    struct waiter *waiter = find_waiter(arbiter, id);
    if (waiter)
        waiter->request->is_overtime = spec->wait_us == 0;
    if (waiter && offer) {
        offer->start_elsewhere_us = FOREVER;
        waiter->request->extra->offer = offer;
        waiter->request->is_tentative = true;
        set_elsewhere(arbiter, waiter, elsewhere);
    } else {
        free(offer);
    }
    if (!was_paused)
        arbiter_pause(arbiter, arbiter->now_us);
    return id;
}

void arbiter_end_wait(struct arbiter *arbiter, uint64_t id)
{
    struct waiter *waiter = find_waiter(arbiter, id);
    if (waiter)
        waiter_time_out(arbiter, waiter);
    settle(arbiter);
}

void arbiter_grant_ahead(struct arbiter *arbiter, uint64_t id)
{
    struct waiter *waiter = find_waiter(arbiter, id);
    if (!waiter || is_paused(arbiter) || arbiter->next_number > arbiter->last_number)
        return;
    struct trial now = {arbiter, waiter->request, .without_reservations = true};
    struct trial empty = {arbiter, waiter->request, .without_holds = true,
                          .without_reservations = true};
    if (!waiter->request->waits_elsewhere && !fit_obstacle(&now)) {
        waiter_grant(arbiter, waiter);
    } else if (!waiter->is_reserving && !fit_obstacle(&empty)) {
        /* Grants do not pass a waiter that a reservation keeps out, so it cannot wait for passes
         * to make it overdue. */
        overdue_hurry(arbiter, waiter, waiter->seniority);
        if (waiter->is_overdue)
            overdue_begin(arbiter, waiter);
    }
    settle(arbiter);
}

/* ---- Answering an offer ---- */

static struct request *find_offer(const struct arbiter *arbiter, uint64_t id)
{
    struct request *request = request_by_id(arbiter, id);
    return request && request->token && request->is_tentative ? request : NULL;
}

void arbiter_accept_offer(struct arbiter *arbiter, uint64_t id)
{
    struct request *request = find_offer(arbiter, id);
    if (!request)
        return;
    EACH_SHARE (share, request)
        account_accept(arbiter, share);
    if (arbiter->waiter_count)
        passing_count(arbiter, request);
    request->is_tentative = false;
    settle(arbiter);
}

/* Others may have begun to reserve while the offer stood. The waiter avoids their members if it
 * can, and otherwise goes back in front of them. */
static void reserve_again(struct arbiter *arbiter, struct waiter *waiter,
                          const struct offer_state *offer)
{
    struct trial beside_others = {arbiter, waiter->request, .without_backfill = true};
    struct trial before_others = {arbiter, waiter->request, .without_reservations = true};
    if (!waiter->is_overdue || (fit_obstacle(&beside_others) && fit_obstacle(&before_others)))
        return;
    waiter->began_at = offer->began_at;
    overdue_begin(arbiter, waiter);
    reservation_limit_start(arbiter, waiter, offer->latest_start_us);
}

bool arbiter_decline_offer(struct arbiter *arbiter, uint64_t id)
{
    struct request *request = find_offer(arbiter, id);
    if (!request)
        return true;
    const struct offer_state *offer = request->extra->offer;
    retire_offer(arbiter, request, offer->began_at != 0);
    timers_set_deadline(arbiter, request, FOREVER);
    request->token = 0;
    request->warned = CAUSE_NONE;
    request->must_set_up = request->is_backfill = request->yields_to_reservations = false;
    request->extra->past_wait.waited_us = request->extra->waited_us;

    bool is_waiting = waiter_start(arbiter, request);
    if (is_waiting) {
        struct waiter *waiter = waiter_of(request);
        waiter->passes = offer->passes;
        if (offer->was_overdue)
            overdue_hurry(arbiter, waiter, waiter->seniority);
        if (offer->began_at)
            reserve_again(arbiter, waiter, offer);
    } else {
        request_retire(arbiter, request);
    }
    settle(arbiter);
    return is_waiting;
}

void arbiter_note_failure(struct arbiter *arbiter, uint64_t id)
{
    struct request *hold = request_find_hold(arbiter, id, NULL);
    if (hold)
        members_note_failure(arbiter, hold);
    settle(arbiter);
}

void arbiter_note_unused(struct arbiter *arbiter, uint64_t id)
{
    struct request *hold = request_find_hold(arbiter, id, NULL);
    if (hold)
        hold->was_unused = true;
}

/* A front's warning is kept as CAUSE_REVOKED, which this arbiter has no other use for. */
void arbiter_set_terms(struct arbiter *arbiter, uint64_t id, struct hold_terms terms)
{
    struct request *hold = request_find_hold(arbiter, id, NULL);
    if (!hold || (terms.gives_way == hold->gives_way && terms.max_us == hold->extra->max_us &&
                  terms.is_warned == (hold->warned == CAUSE_REVOKED)))
        return;

    /* As in one arbiter, a warning alone sets off no review. */
    bool is_only_warned = terms.is_warned && terms.gives_way == hold->gives_way &&
                          terms.max_us == hold->extra->max_us;
    holders_count_terms(arbiter, hold, -1);
    hold->gives_way = (uint8_t)terms.gives_way;
    hold->extra->max_us = terms.max_us;
    if (terms.is_warned || hold->warned == CAUSE_REVOKED)
        hold->warned = terms.is_warned ? CAUSE_REVOKED : CAUSE_NONE;
    holders_count_terms(arbiter, hold, 1);
    EACH_SHARE (share, hold)
        if (share->resource->state && !is_only_warned) {
            queue_touch(arbiter, share->resource);
            backfill_note_change(arbiter, share->resource, true);
        }
    settle(arbiter);
}

void arbiter_abandon_set_up(struct arbiter *arbiter, uint64_t id)
{
    const struct request *hold = request_by_id(arbiter, id);
    if (hold && hold->token)
        hold_abandon_set_up(arbiter, hold);
    settle(arbiter);
}

void arbiter_drop_client(struct arbiter *arbiter, struct client *client)
{
    client_drop(arbiter, client);
}

void arbiter_forget_set_ups(struct arbiter *arbiter, name_filter *lapses, void *context)
{
    for (const struct list_link *at = arbiter->set_up.first; at;) {
        struct resource *first = CONTAINER(at, struct resource_state, among_set_up)->resource;
        bool has_lapsed = false;
        for (const struct resource_state *lock;
             (lock = CONTAINER(at, struct resource_state, among_set_up)) &&
             lock->set_up_first == first;
             at = at->next)
            has_lapsed |= lapses(context, lock->resource->name);
        if (has_lapsed)
            session_forget_set_up(arbiter, first);
    }
}

void arbiter_forget_cleaning(struct arbiter *arbiter, name_filter *lapses, void *context)
{
    LIST_EACH (pool, &arbiter->defined, struct resource_state, among_defined) {
        if (!pool->rules.clean || !lapses(context, pool->resource->name))
            continue;
        for (size_t i = 0; i < pool->members->member_count; i++)
            member_set_dirt(arbiter, pool->members->members[i], DIRT_CERTAIN);
    }
}

/* ---- Looking ---- */

bool request_has_rivals(const struct request *hold)
{
    EACH_SHARE (share, hold)
        for (const struct resource *at = share->resource; at && at->state; at = pool_of(at))
            LIST_EACH (need_queue, &at->state->queue.need_queues, struct need_queue,
                       among_need_queues)
                if (at == share->resource || pool_suits(share->resource, queued_need(need_queue)))
                    return true;
    return false;
}

bool request_offer_needs_answer(const struct request *request)
{
    return request->is_tentative && (request->extra->charged_user || request_has_rivals(request));
}

const struct request *request_passing_offer(const struct arbiter *arbiter,
                                            const struct request *waiter)
{
    return find_offer(arbiter, waiter_of(waiter)->last_passed_by);
}

struct filtered_trial {
    struct trial trial;
    request_filter *stays;
    void *context;
};

static bool passes_filter(struct trial *trial, const struct request *hold)
{
    const struct filtered_trial *filtered = CONTAINER(trial, struct filtered_trial, trial);
    return filtered->stays(filtered->context, hold);
}

const char *request_obstacle(struct arbiter *arbiter, const struct request *waiter,
                             request_filter *stays, void *context, bool without_reservations)
{
    struct filtered_trial filtered = {{arbiter, (struct request *)waiter,
                                       .without_reservations = without_reservations,
                                       .with_dirt = true, .stays = passes_filter},
                                      stays,
                                      context};
    const struct claim *obstacle = fit_obstacle(&filtered.trial);
    return obstacle ? obstacle->resource->name : NULL;
}

bool request_has_first_call(struct arbiter *arbiter, const struct request *waiter)
{
    return !fit_obstacle(&(struct trial){arbiter, (struct request *)waiter, .without_holds = true,
                                         .without_drains = true, .without_backfill = true});
}

int64_t request_start_here_us(struct arbiter *arbiter, const struct request *waiter)
{
    int64_t start_us = backfill_room_us(arbiter, waiter_of(waiter));
    return start_us > arbiter->now_us ? start_us : 0;
}

void request_visit_holders(const struct request *waiter, request_visitor *visit, void *context)
{
    EACH_CLAIM (claim, waiter) {
        const struct pool *pool = claim->resource->state->members;
        resource_visit_holders(claim->resource, visit, context);
        for (size_t i = 0; pool && i < pool->member_count; i++)
            if (pool->members[i]->holders.first && pool_suits(pool->members[i], claim->need))
                resource_visit_holders(pool->members[i], visit, context);
    }
}

static void visit_waiters_for(const struct resource *resource, request_visitor *visit,
                              void *context)
{
    for (const struct resource *at = resource; at && at->state; at = pool_of(at))
        LIST_EACH (need_queue, &at->state->queue.need_queues, struct need_queue, among_need_queues)
            if (at == resource || pool_suits(resource, queued_need(need_queue))) {
                LIST_EACH (entry, &need_queue->entries, struct queue_entry, among_entries)
                    visit(context, entry->waiter->request);
            }
}

void request_visit_rivals(const struct request *waiter, request_visitor *visit, void *context)
{
    EACH_CLAIM (claim, waiter) {
        const struct pool *pool = claim->resource->state->members;
        visit_waiters_for(claim->resource, visit, context);
        for (size_t i = 0; pool && i < pool->member_count; i++)
            resource_visit_waiters(pool->members[i], visit, context);
    }
}

#include "core/schedule/yield.h"

#include "core/fit/cap.h"
#include "core/fit/fit.h"
#include "core/rank/parking.h"
#include "core/schedule/overdue.h"
#include "core/schedule/reservation.h"
#include "core/schedule/resident.h"
#include "core/state/holders.h"
#include "core/state/inherited.h"
#include "core/state/need.h"
#include "core/state/pool.h"

/* A world without the holds that are warned already, nor those that give way to the request and
 * have a priority of at most `ceiling`. */
struct eviction {
    struct trial trial;
    double ceiling;
    double next_ceiling; /* the lowest at which one more of the holds that were seen would go */
};

static bool gives_way_to(const struct request *hold, const struct request *wanting)
{
    bool is_outranked = hold->priority < wanting->priority ||
                        (hold->yields_to_reservations && waiter_of(wanting)->is_reserving);
    for (const struct request *outer = wanting; outer; outer = parent_of(outer))
        if (outer == hold || (outer->under_client && outer->client == hold->client))
            return false;
    if (hold->gives_way && is_outer_yielder(hold, wanting))
        return false;
    return !hold->is_lingering && (hold->gives_way == GIVES_WAY_TO_ANYONE ||
                                   (hold->gives_way == GIVES_WAY_TO_PRIORITY && is_outranked));
}

/* Whoever gave way instead of a cleaner would only leave another member to be cleaned. */
static bool is_leaving(const struct request *hold)
{
    return hold->warned || request_cleans(hold);
}

static bool job_stays(void *context, const struct request *job)
{
    struct trial *trial = context;
    return trial->stays(trial, job);
}

static bool stays(struct trial *trial, const struct request *hold)
{
    struct eviction *eviction = CONTAINER(trial, struct eviction, trial);
    if (is_leaving(hold))
        return false;
    if (!gives_way_to(hold, trial->request) || hold->is_spared ||
        (hold->is_resident && resident_has_job(hold, job_stays, trial)))
        return true;
    if (hold->priority <= eviction->ceiling)
        return false;
    eviction->next_ceiling = SMALLER(eviction->next_ceiling, hold->priority);
    return true;
}

/* Warns no more holders than the share needs, the newest first: they lose the least work. */
static bool make_room(struct eviction *eviction, const struct claim *share)
{
    struct eviction warned_only = {eviction->trial, -1, INFINITY};
    const struct list_link *oldest = share->resource->holders.first, *at = oldest;
    bool has_warned = false;
    while (at && !fit_admits(&warned_only.trial, share->resource, share->need)) {
        at = at->previous;
        struct request *hold = CONTAINER(at, struct claim, holder)->request;
        if (!is_leaving(hold) && !stays(&eviction->trial, hold)) {
            holders_warn(eviction->trial.arbiter, hold, CAUSE_WANTED);
            has_warned = true;
        }
        if (at == oldest)
            break;
    }
    return has_warned;
}

/* Jobs are spared before residents, the oldest first; then the residents that would linger longest.
 */
static bool is_spared_before(const struct request *a, const struct request *b)
{
    if (a->is_resident != b->is_resident)
        return b->is_resident;
    return a->is_resident &&
           a->extra->end_of_linger.timer.due_us > b->extra->end_of_linger.timer.due_us;
}

/* The end of a resident or of one of its jobs frees nothing by itself, and a small resident's may
 * not be enough. So each holder in turn is spared if the share still fits beside it. */
static bool make_room_among_residents(struct eviction *eviction, const struct claim *share)
{
    struct trial *trial = &eviction->trial;
    bool has_warned = false;
    for (;;) {
        struct request *next = NULL;
        EACH_HOLDER (held, share->resource)
            if (!held->request->warned && !stays(trial, held->request) &&
                (!next || is_spared_before(held->request, next)))
                next = held->request;
        if (!next)
            break;
        next->is_spared = true;
        if (!fit_admits(trial, share->resource, share->need)) {
            holders_warn(trial->arbiter, next, CAUSE_WANTED);
            has_warned = true;
        }
    }
    EACH_HOLDER (held, share->resource)
        held->request->is_spared = false;
    return has_warned;
}

static bool has_residents(const struct resource *lock)
{
    EACH_HOLDER (share, lock)
        if (share->need->resident)
            return true;
    return false;
}

/* Whether holds have been warned for an earlier waiter, which will start the same resident. */
static bool follows_another(const struct request *request)
{
    EACH_CLAIM (claim, request)
        EACH_RESERVATION (entry, claim->resource) {
            if (entry->waiter->request == request || !claim->need->resident)
                break;
            if (entry->waiter->has_evicted && needs_are_alike(entry->claim->need, claim->need))
                return true;
        }
    return false;
}

static bool warn_if_own(struct eviction *eviction, const struct resource *resource,
                        const struct symbol *user)
{
    EACH_HOLDER (share, resource) {
        struct request *hold = share->request;
        if (hold->extra && hold->extra->charged_user == user && !is_leaving(hold) &&
            !stays(&eviction->trial, hold)) {
            holders_warn(eviction->trial.arbiter, hold, CAUSE_WANTED);
            return true;
        }
    }
    return false;
}

/* Under a cap, the user's own holds may be in the way on any member. */
static bool make_room_under_caps(struct eviction *eviction)
{
    struct eviction warned_only = {eviction->trial, -1, INFINITY};
    const struct symbol *user = eviction->trial.request->extra->charged_user;
    bool has_warned = false;
    for (const struct claim *over_cap; (over_cap = cap_obstacle(&warned_only.trial));) {
        const struct resource *whole = whole_of(over_cap->resource);
        const struct pool *pool = whole->state->members;
        bool is_found = warn_if_own(eviction, whole, user);
        for (size_t i = 0; pool && i < pool->member_count && !is_found; i++)
            is_found = warn_if_own(eviction, pool->members[i], user);
        if (!is_found)
            break;
        has_warned = true;
    }
    return has_warned;
}

/* A request that does not wait is a waiter only until it has been tried, so whatever gave way to it
 * would do so in vain. */
static bool has_no_time_left(const struct arbiter *arbiter, const struct request *request)
{
    return request->is_overtime || request->deadline.due_us <= arbiter->now_us;
}

/* Returns what is in the waiter's way however many give way, or NULL if enough are warned. */
static struct queue_entry *evict_for(struct arbiter *arbiter, struct waiter *waiter)
{
    struct request *request = waiter->request;
    if (brokered_claim(arbiter, request) || request->waits_elsewhere ||
        has_no_time_left(arbiter, request) || (request->has_resident && follows_another(request)))
        return NULL;
    struct eviction eviction = {{arbiter, request, .stays = stays}, -1, INFINITY};
    for (struct claim *obstacle; (obstacle = fit_obstacle(&eviction.trial));) {
        if (isinf(eviction.next_ceiling))
            return &waiter->entries[obstacle - request->claims];
        eviction.ceiling = eviction.next_ceiling;
        eviction.next_ceiling = INFINITY;
    }
    if (eviction.ceiling < 0)
        return NULL;

    bool has_warned = false;
    EACH_SHARE (share, request)
        has_warned |= arbiter->residents.first && has_residents(share->resource)
                          ? make_room_among_residents(&eviction, share)
                          : make_room(&eviction, share);
    if (request->is_capped)
        has_warned |= make_room_under_caps(&eviction);
    if (!has_warned) /* it waits only for its own group's set-up */
        return waiter->parked;

    /* What they give up is for this waiter, and is not to be backfilled meanwhile. */
    waiter->has_evicted = true;
    if (waiter->is_reserving)
        reservation_limit_start(arbiter, waiter, arbiter->now_us);
    overdue_hurry(arbiter, waiter, waiter->seniority);
    return NULL;
}

/* Its outer holds may be in this arbiter, or at its broker. */
static bool has_outer_holds(const struct waiter *waiter)
{
    const struct request_spec *spec = &waiter->request->extra->spec;
    return is_nested(waiter) || spec->outer_members || spec->outer_yielders;
}

/* Whether those behind the entry ask the same, with no higher priority, and so fare no better. */
static bool speaks_for_need_queue(const struct queue_entry *entry)
{
    const struct claim *claim = entry->claim;
    bool is_matched = claim->request->claim_count > 1 && is_pool_claim(claim);
    return claim->resource->state->rules.order != ORDER_LOTTERY && !named_group(claim->need) &&
           !is_matched && !has_outer_holds(entry->waiter);
}

static void evict_anywhere_for(struct arbiter *arbiter, struct waiter *waiter)
{
    EACH_QUEUE_ENTRY (entry, waiter)
        if (has_yielders(entry->claim->resource)) {
            evict_for(arbiter, waiter);
            return;
        }
}

/* Whether the waiter can be in the way of nothing but its one resource, whoever else waits. */
static bool is_simple(const struct waiter *waiter)
{
    return waiter->request->claim_count == 1 && !has_outer_holds(waiter);
}

/* Whether this review has already failed to make room for a waiter of the same group, with the same
 * options and at least this priority. It would then fail for this waiter too. */
static bool fares_no_better(const struct waiter *waiter, uint64_t review)
{
    const struct group_queue *group_queue = waiter->parked->group_queue;
    if (!group_queue || group_queue->refused_stamp != review || !is_simple(waiter))
        return false;
    const struct request *request = waiter->request, *refused = group_queue->refused->request;
    return request->priority <= refused->priority && request->can_set_up == refused->can_set_up &&
           request->extra->max_us == refused->extra->max_us &&
           request->under_client == refused->under_client;
}

/* Such a request warns no holder here, so the waiters behind it must do that themselves. The one
 * that a request follows may have made room at another of its resources. */
static bool speaks_for_nobody(const struct arbiter *arbiter, const struct request *request)
{
    return has_no_time_left(arbiter, request) ||
           (request->has_resident && request->claim_count > 1 && follows_another(request));
}

static void expect_at_other_resources(struct waiter *waiter)
{
    EACH_QUEUE_ENTRY (entry, waiter)
        if (waiter->parked && entry != waiter->parked && !list_is_linked(&entry->among_expecting))
            list_append(&queue_at(entry)->expecting, &entry->among_expecting);
}

static void review_parked(struct arbiter *arbiter, struct queue *queue,
                          struct need_queue *need_queue)
{
    uint64_t review = ++arbiter->stamp;
    TREE_EACH (waiter, &need_queue->parked, struct waiter, in_need_queue) {
        arbiter->work += 2;
        if (speaks_for_nobody(arbiter, waiter->request) || fares_no_better(waiter, review))
            continue;
        struct queue_entry *obstacle = evict_for(arbiter, waiter);
        if (!obstacle) {
            expect_at_other_resources(waiter);
            break;
        }
        if (queue_at(obstacle) != queue) {
            queue_park(arbiter, obstacle);
        } else if (speaks_for_need_queue(obstacle)) {
            break;
        } else if (obstacle->group_queue && is_simple(waiter)) {
            obstacle->group_queue->refused = waiter;
            obstacle->group_queue->refused_stamp = review;
        }
    }
}

void yield_review(struct arbiter *arbiter, struct queue *queue)
{
    if (!queue->joint_count && !has_yielders(queue_resource(queue)))
        return;

    /* A reserving waiter is parked nowhere, so a change at any of its resources may be the one. */
    LIST_EACH (reserving, &queue->reservations, struct queue_entry, among_reservations)
        evict_anywhere_for(arbiter, reserving->waiter);
    LIST_EACH (entry, &queue->spanning, struct queue_entry, among_spanning)
        evict_anywhere_for(arbiter, entry->waiter);
    if (!has_yielders(queue_resource(queue)))
        return;
    LIST_EACH (need_queue, &queue->need_queues, struct need_queue, among_need_queues)
        review_parked(arbiter, queue, need_queue);
}

void yield_note_change(struct arbiter *arbiter, struct queue *queue)
{
    for (const struct queue_entry *entry;
         (entry = LIST_POP(&queue->expecting, struct queue_entry, among_expecting));)
        if (entry->waiter->parked)
            queue_visit_if_yielding(arbiter, queue_at(entry->waiter->parked));
    queue_visit_if_yielding(arbiter, queue);
}

/* While the waiter counted on holds that are ending, none yielded to those behind it. The ones that
 * ask for nothing else can count on the same holds. */
void yield_note_departure(struct arbiter *arbiter, struct waiter *waiter)
{
    EACH_QUEUE_ENTRY (entry, waiter)
        if (list_is_linked(&entry->among_expecting))
            list_remove(&queue_at(entry)->expecting, &entry->among_expecting);
    struct queue *queue = waiter->parked ? queue_at(waiter->parked) : NULL;
    if (queue && queue->joint_count && queue->entry_count > 1 &&
        has_yielders(queue_resource(queue)))
        queue_visit(arbiter, queue);
}

/* An arrival changes nothing for the other waiters. */
void yield_note_arrival(struct arbiter *arbiter, const struct waiter *waiter)
{
    struct queue *queue = queue_at(waiter->parked);
    struct eviction of_all = {{arbiter, waiter->request, .stays = stays}, INFINITY, INFINITY};
    if (waiter->request->claim_count > 1 || !has_yielders(queue_resource(queue)) ||
        !fit_obstacle(&of_all.trial))
        queue_visit_if_yielding(arbiter, queue);
}

#include "core/nesting/nested_waiters.h"

#include "core/fit/cap.h"
#include "core/fit/fit.h"
#include "core/fit/join.h"
#include "core/nesting/deadlock.h"
#include "core/schedule/overdue.h"
#include "core/schedule/precedence.h"
#include "core/schedule/reservation.h"
#include "core/schedule/waiter.h"
#include "core/state/account.h"
#include "core/state/client.h"
#include "core/state/need.h"
#include "core/state/request.h"
#include "core/state/timers.h"

/* A review looks at every nested waiter. With many, one review serves all events of an interval. */
enum {
    MOST_REVIEWED_AT_ONCE = 64,
    REVIEW_INTERVAL_US = 20000,
};

bool nested_has_outer_holds(const struct request *request)
{
    const struct client *client = request->client;
    return parent_of(request) ||
           (request->under_client && client->request_count > client->waiter_count);
}

/* ---- A nested waiter that is in a reserving waiter's way borrows its seniority ---- */

struct obstruction {
    const struct waiter *nested;
    struct seniority seniority; /* of the most senior waiter that its outer holds obstruct */
    bool has_gone_past; /* and all of those holds were themselves granted ahead of that waiter */
};

static struct seniority first_in_line(const struct resource *resource)
{
    struct seniority seniority = LEAST_SENIORITY;
    for (; resource; resource = pool_of(resource)) {
        const struct queue_entry *first =
            TREE_FIRST(&resource->state->queue.overdue, struct queue_entry, among_overdue);
        if (first)
            seniority = seniority_greater(seniority, first->waiter->seniority);
    }
    return seniority;
}

/* Whoever is in the way of a reserving waiter is in the way of those in line behind it. */
static struct seniority urgency_of(const struct waiter *reserving)
{
    struct seniority seniority = reserving->seniority;
    EACH_QUEUE_ENTRY (entry, reserving) {
        seniority = seniority_greater(seniority, first_in_line(entry->claim->resource));
        LIST_EACH (member, &queue_at(entry)->contested, struct queue, among_contested)
            seniority = seniority_greater(seniority, first_in_line(queue_resource(member)));
    }
    return seniority;
}

/* Such a hold left room for the reserving waiter, and so is never in its way. A cleaning or a
 * repair pays no heed to reservations. */
static bool came_in_beside(const struct request *hold, const struct waiter *reserving)
{
    return hold->token >= reserving->began_at && !hold->is_backfill && !request_cleans(hold) &&
           !request_repairs(hold) && !(hold->extra && hold->extra->had_first_call);
}

/* The hold may have gone ahead of this reservation in the name of another waiter. Borrowed
 * seniority can outlive its lender, and a waiter that has left is no longer being passed. */
static bool went_past(const struct request *hold, const struct waiter *reserving,
                      struct seniority seniority)
{
    uint64_t passed = hold->extra ? hold->extra->went_past : 0;
    return passed && (hold->token >= reserving->began_at ||
                      (passed == seniority.id && request_by_id(reserving->arbiter, passed)));
}

/* A reserving waiter that is to be granted first in any case does not wait for this hold. */
static void obstruct(struct obstruction *obstruction, const struct request *hold,
                     struct waiter *reserving)
{
    if (came_in_beside(hold, reserving) ||
        (is_nested(reserving) && reserving->round <= obstruction->nested->round))
        return;
    /* One backfill after another could otherwise bring its nested requests in ahead for ever. */
    if (hold->is_backfill && hold->token >= reserving->began_at)
        reservation_limit_start(reserving->arbiter, reserving, reserving->arbiter->now_us);
    struct seniority seniority = urgency_of(reserving);
    bool has_gone_past = went_past(hold, reserving, seniority);
    if (seniority_before(seniority, obstruction->seniority))
        *obstruction = (struct obstruction){obstruction->nested, seniority, has_gone_past};
    else if (seniority_equals(seniority, obstruction->seniority))
        obstruction->has_gone_past &= has_gone_past;
}

static void find_obstructed(struct request *hold, void *obstruction)
{
    EACH_SHARE (share, hold) {
        if (!share->resource->state)
            continue;
        EACH_RESERVED_MEMBER (reserved, share->resource)
            obstruct(obstruction, hold, reserved->entry->waiter);
        EACH_RESERVATION (reserving, share->resource)
            obstruct(obstruction, hold, reserving->waiter);
        const struct arbiter *arbiter = ((struct obstruction *)obstruction)->nested->arbiter;
        const struct account *account = account_of_user(arbiter, share);
        if (account) {
            LIST_EACH (entry, &account->reserving, struct queue_entry, among_reserving_of_user)
                obstruct(obstruction, hold, entry->waiter);
        }
    }
}

static void borrow_seniority(struct arbiter *arbiter, struct waiter *waiter)
{
    struct obstruction obstruction = {waiter, LEAST_SENIORITY, false};
    deadlock_visit_outer(waiter, find_obstructed, &obstruction);
    waiter->goes_past_again =
        obstruction.has_gone_past && !seniority_before(waiter->seniority, obstruction.seniority);
    if (!seniority_equals(obstruction.seniority, LEAST_SENIORITY))
        overdue_hurry(arbiter, waiter, obstruction.seniority);
}

/* ---- It reserves ahead of those that it is senior to ---- */

/* Claims that ask for the same members must get the same answer, since match.c walks the pool only
 * once for them all. */
static bool is_in_reservation(const struct trial *trial, const struct resource *resource,
                              const struct need *need)
{
    EACH_QUEUE_ENTRY (entry, waiter_of(trial->request))
        if (is_reserved_for(resource, entry) &&
            needs_ask_the_same_members(entry->claim->need, need))
            return true;
    return kind_of(resource) == KIND_COUNTER;
}

/* Members that a waiter could share one by one may be part of a set-up that it cannot join. */
static bool can_join_or_set_up(struct trial trial)
{
    trial.allows = is_in_reservation;
    return !join_has_choice(&trial) || !fit_obstacle(&trial);
}

/* Whether the waiter's reservation will come free without any later nested waiter being granted. */
static bool is_well_placed(struct trial *trial, const struct waiter *waiter)
{
    EACH_QUEUE_ENTRY (entry, waiter)
        for (size_t i = 0; i < reserved_member_count(entry); i++)
            if (!fit_admits(trial, entry->reserved_members[i].lock, entry->claim->need))
                return false;
    return reservation_is_in_order(waiter) && can_join_or_set_up(*trial);
}

/* What is chosen must be well placed, or the waiter would reserve it anew for ever. */
static bool may_reserve(const struct trial *trial, const struct resource *resource,
                        const struct need *need)
{
    return deadlock_allows(trial, resource, need) && precedence_allows(trial, resource, need);
}

/* Chooses members for a reservation, going ahead of nobody if that is possible. A waiter that has
 * reserved before may also stand behind anyone. */
static bool choose(struct trial stuck, bool has_begun)
{
    struct trial ahead = stuck;
    ahead.allows = may_reserve;
    struct trial beside = ahead;
    beside.without_reservations = false;
    beside.without_backfill = true;
    return (precedence_is_within_caps(stuck.arbiter, waiter_of(stuck.request)) &&
            (!fit_obstacle(&beside) || !fit_obstacle(&ahead))) ||
           (has_begun && !fit_obstacle(&stuck));
}

static bool delays(const struct waiter *waiter, const struct waiter *reserving)
{
    return goes_ahead(waiter, reserving) &&
           seniority_equals(urgency_of(reserving), waiter->seniority);
}

/* A reserving waiter that the chosen shares would delay, on whose account the outer holds went
 * ahead. The outer holds of later nested waiters count, since those stay until then. */
static const struct waiter *passed_again(struct arbiter *arbiter, const struct waiter *waiter)
{
    struct trial beside = deadlock_trial(arbiter, waiter);
    beside.without_reservations = false;
    beside.without_backfill = true;
    EACH_SHARE (share, waiter->request) {
        if (fit_admits(&beside, share->resource, share->need))
            continue;
        EACH_RESERVED_MEMBER (reserved, share->resource)
            if (delays(waiter, reserved->entry->waiter))
                return reserved->entry->waiter;
        EACH_RESERVATION (reserving, share->resource)
            if (delays(waiter, reserving->waiter))
                return reserving->waiter;
    }
    const struct claim *over_cap = waiter->request->is_capped ? cap_obstacle(&beside) : NULL;
    if (!over_cap)
        return NULL;
    LIST_EACH (entry, &account_of_user(arbiter, over_cap)->reserving, struct queue_entry,
               among_reserving_of_user)
        if (delays(waiter, entry->waiter))
            return entry->waiter;
    return NULL;
}

/* Returns the waiter that this one may not go past again, or NULL. */
static const struct waiter *reserve_ahead(struct arbiter *arbiter, struct waiter *waiter)
{
    struct trial stuck = deadlock_trial(arbiter, waiter);
    stuck.without_drains = sits_out_drain(waiter);
    bool has_begun = waiter->is_reserving;
    if (has_begun && is_well_placed(&stuck, waiter))
        return NULL;
    if (has_begun)
        overdue_stop(arbiter, waiter);
    if (!choose(stuck, has_begun))
        return NULL;

    deadlock_stick(waiter, -1);
    const struct waiter *passed = waiter->goes_past_again ? passed_again(arbiter, waiter) : NULL;
    deadlock_stick(waiter, 1);
    if (!passed)
        overdue_begin(arbiter, waiter);
    return passed;
}

/* Going hand over hand, a client could otherwise keep a waiter out for ever. */
static void refuse_to_go_past(struct arbiter *arbiter, struct waiter *waiter,
                              const struct waiter *passed)
{
    struct failure failure;
    fail(&failure, FAILURE_DEADLOCK, "deadlock: this request waits for what is reserved for ");
    client_describe(passed->request, &failure);
    fail_more(&failure, ", who waits for its outer hold, which has gone ahead once already; "
                        "ask for everything in one request");
    waiter_refuse(arbiter, waiter, CAUSE_DEADLOCK, &failure);
}

static void review(struct arbiter *arbiter, struct alarm *alarm)
{
    struct list in_order = {0}, reversed = {0};
    while (!deadlock_check(arbiter, &in_order))
        if (alarm && slice_is_over(arbiter)) {
            timers_set_alarm(arbiter, alarm, arbiter->now_us);
            return;
        }
    if (arbiter->overdue_count == 0) {
        list_clear(&in_order);
        return;
    }

    /* Last round first, since seniority passes from a waiter to those that it waits for. */
    while (in_order.first) {
        struct waiter *waiter = CONTAINER(list_pop_last(&in_order), struct waiter, among_changed);
        list_append(&reversed, &waiter->among_changed);
        borrow_seniority(arbiter, waiter);
        deadlock_stick(waiter, 1);
    }
    while (reversed.first) {
        struct waiter *waiter = CONTAINER(list_pop_last(&reversed), struct waiter, among_changed);
        const struct waiter *passed = waiter->is_overdue ? reserve_ahead(arbiter, waiter) : NULL;
        deadlock_stick(waiter, -1);
        if (passed)
            refuse_to_go_past(arbiter, waiter, passed);
    }
}

bool nested_review(struct arbiter *arbiter)
{
    if (!arbiter->agenda.must_review_nested)
        return false;
    arbiter->agenda.must_review_nested = false;
    if (arbiter->nested_count == 0)
        return false;
    if (arbiter->nested_count <= MOST_REVIEWED_AT_ONCE) {
        review(arbiter, NULL);
    } else if (!timer_is_set(&arbiter->nested_review.timer)) {
        arbiter->nested_review.ring = review;
        timers_set_alarm(arbiter, &arbiter->nested_review, arbiter->now_us + REVIEW_INTERVAL_US);
    }
    return true;
}

#include "core/nested.h"

#include "core/aside.h"
#include "core/client.h"
#include "core/clock.h"
#include "core/deadlock.h"
#include "core/overdue.h"
#include "core/waiter.h"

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

/* A client with several waiters may come to hold something while this one waits. */
void nested_enter(struct arbiter *arbiter, struct waiter *waiter)
{
    const struct request *request = waiter->request;
    if (!parent_of(request) && !(request->under_client && request->client->request_count > 1))
        return;
    list_append(&arbiter->nested, &waiter->among_nested);
    arbiter->nested_count++;
    arbiter->agenda.must_review_nested = true;
}

void nested_leave(struct arbiter *arbiter, struct waiter *waiter)
{
    arbiter->nested_count -= list_is_linked(&waiter->among_nested);
    list_remove(&arbiter->nested, &waiter->among_nested);
}

/* ---- A nested waiter that is in the way of a setter goes just ahead of it ---- */

struct obstruction {
    const struct waiter *nested;
    uint64_t seniority; /* the greatest of those in whose way its outer holds are */
    bool has_gone_past; /* and all of those holds were themselves granted ahead of that waiter */
};

static uint64_t first_in_line(const struct resource *resource)
{
    uint64_t seniority = UINT64_MAX;
    for (; resource; resource = pool_of(resource)) {
        const struct place *first =
            TREE_FIRST(&resource->detail->queue.overdue, struct place, among_overdue);
        if (first)
            seniority = SMALLER(seniority, first->waiter->seniority);
    }
    return seniority;
}

/* Whoever is in the way of a setter is in the way of those in line behind it. */
static uint64_t urgency_of(const struct waiter *setter)
{
    uint64_t seniority = setter->seniority;
    EACH_PLACE (place, setter) {
        seniority = SMALLER(seniority, first_in_line(place->claim->resource));
        LIST_EACH (member, &queue_at(place)->contested, struct queue, among_contested)
            seniority = SMALLER(seniority, first_in_line(queue_resource(member)));
    }
    return seniority;
}

/* A setter that is to be granted first in any case does not wait for this hold. */
static void obstruct(struct obstruction *obstruction, const struct request *hold,
                      const struct waiter *setter)
{
    if (list_is_linked(&setter->among_nested) && setter->round <= obstruction->nested->round)
        return;
    uint64_t seniority = urgency_of(setter);
    bool has_gone_past = hold->annex && hold->annex->went_past == seniority;
    if (seniority < obstruction->seniority)
        *obstruction = (struct obstruction){obstruction->nested, seniority, has_gone_past};
    else if (seniority == obstruction->seniority)
        obstruction->has_gone_past &= has_gone_past;
}

static void find_obstructed(struct request *hold, void *obstruction)
{
    EACH_SHARE (share, hold) {
        const struct resource *held = share->resource;
        if (!held->detail)
            continue;
        if (held->detail->queue.pin)
            obstruct(obstruction, hold, held->detail->queue.pin->waiter);
        LIST_EACH (setter, &held->detail->queue.setters, struct place, among_setters)
            obstruct(obstruction, hold, setter->waiter);
    }
}

static void go_ahead(struct arbiter *arbiter, struct waiter *waiter)
{
    struct obstruction obstruction = {waiter, UINT64_MAX, false};
    deadlock_visit_outer(waiter, find_obstructed, &obstruction);
    waiter->goes_past_again =
        obstruction.has_gone_past && obstruction.seniority <= waiter->seniority;
    if (obstruction.seniority != UINT64_MAX)
        overdue_hurry(arbiter, waiter, obstruction.seniority);
}

/* ---- It sets aside in place of those that it is ahead of ---- */

static bool is_ahead(const struct waiter *nested, const struct waiter *other)
{
    if (nested->seniority != other->seniority)
        return nested->seniority < other->seniority;
    return !list_is_linked(&other->among_nested) || nested->round < other->round;
}

static bool has_room_ahead(const struct trial *trial, const struct resource *resource,
                           const struct need *need)
{
    const struct waiter *waiter = waiter_of(trial->request);
    const struct detail *detail = resource->detail;
    const struct place *pin = detail->queue.pin;
    if (!waiter->is_setting_aside && overdue_is_held_back(waiter, resource))
        return false;
    if (detail->kind == KIND_LOCK)
        return !pin || pin->waiter == waiter || is_ahead(waiter, pin->waiter);

    uint64_t units = need->count;
    LIST_EACH (setter, &detail->queue.setters, struct place, among_setters)
        if (setter->waiter != waiter && !is_ahead(waiter, setter->waiter))
            units += setter->claim->need->count;
    return units <= detail->rules.units;
}

/* A setter that the waiter is ahead of, and that has a call on the share before it; or NULL. */
static struct waiter *setter_in_the_way(const struct waiter *waiter, const struct claim *share)
{
    const struct queue *queue = &share->resource->detail->queue;
    if (queue->pin)
        return queue->pin->waiter == waiter ? NULL : queue->pin->waiter;
    LIST_EACH (setter, &queue->setters, struct place, among_setters) {
        if (setter->waiter == waiter)
            break;
        if (is_ahead(waiter, setter->waiter))
            return setter->waiter;
    }
    return NULL;
}

/* What is set aside for it will come free without any nested waiter after it being granted. */
static bool is_well_placed(struct trial *trial, const struct waiter *waiter)
{
    EACH_PLACE (place, waiter) {
        size_t count;
        struct resource *const *locks = aside_locks(place, &count);
        for (size_t i = 0; i < count; i++)
            if (!fit_admits(trial, locks[i], place->claim->need))
                return false;
        if (count == 0 && setter_in_the_way(waiter, place->claim))
            return false;
    }
    return true;
}

/* Returns whom it may not go past again, or NULL. */
static const struct waiter *set_aside_ahead(struct arbiter *arbiter, struct waiter *waiter)
{
    struct trial trial = deadlock_trial(arbiter, waiter);
    trial.without_drains = false;
    trial.allows = has_room_ahead;
    if (waiter->is_setting_aside && is_well_placed(&trial, waiter))
        return NULL;
    if (waiter->is_setting_aside)
        overdue_displace(arbiter, waiter);
    if (fit_obstacle(&trial))
        return NULL;

    EACH_SHARE (share, waiter->request)
        for (struct waiter *setter; (setter = setter_in_the_way(waiter, share));) {
            if (waiter->goes_past_again && setter->request->id == waiter->seniority)
                return setter;
            overdue_displace(arbiter, setter);
        }
    overdue_begin(arbiter, waiter);
    return NULL;
}

/* Going hand over hand, a client could otherwise keep a waiter out for ever. */
static void refuse_to_go_past(struct arbiter *arbiter, struct waiter *waiter,
                              const struct waiter *passed)
{
    struct failure failure;
    fail(&failure, FAILURE_DEADLOCK, "deadlock: this request waits for what is set aside for ");
    client_describe(passed->request, &failure);
    fail_more(&failure, ", who waits for its outer hold, which has gone ahead once already; "
                        "ask for everything in one request");
    waiter_refuse(arbiter, waiter, CAUSE_DEADLOCK, &failure);
}

static void review(struct arbiter *arbiter, __attribute__((unused)) struct alarm *alarm)
{
    struct list in_order = {0}, reversed = {0};
    while (!deadlock_check(arbiter, &in_order))
        continue;
    if (arbiter->overdue_count == 0) {
        list_clear(&in_order);
        return;
    }

    /* Last round first, since seniority passes from a waiter to those that it waits for. */
    while (in_order.first) {
        struct waiter *waiter = CONTAINER(list_pop_last(&in_order), struct waiter, among_changed);
        list_append(&reversed, &waiter->among_changed);
        go_ahead(arbiter, waiter);
        deadlock_stick(waiter, 1);
    }
    while (reversed.first) {
        struct waiter *waiter = CONTAINER(list_pop_last(&reversed), struct waiter, among_changed);
        const struct waiter *passed = waiter->is_overdue ? set_aside_ahead(arbiter, waiter) : NULL;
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
    } else if (!tree_is_linked(&arbiter->nested_review.node)) {
        arbiter->nested_review.ring = review;
        clock_set_alarm(arbiter, &arbiter->nested_review, arbiter->now_us + REVIEW_INTERVAL_US);
    }
    return true;
}

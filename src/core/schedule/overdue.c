#include "core/schedule/overdue.h"

#include "core/fit/cap.h"
#include "core/rank/parking.h"
#include "core/schedule/precedence.h"
#include "core/schedule/reservation.h"
#include "core/state/holders.h"
#include "core/state/need.h"
#include "core/state/pool.h"

static bool senior_entry_first(const struct tree_node *a, const struct tree_node *b)
{
    return is_senior(CONTAINER(a, struct queue_entry, among_overdue)->waiter,
                     CONTAINER(b, struct queue_entry, among_overdue)->waiter);
}

static bool senior_waiter_first(const struct tree_node *a, const struct tree_node *b)
{
    return is_senior(CONTAINER(a, struct waiter, to_review),
                     CONTAINER(b, struct waiter, to_review));
}

/* ---- Whom a change concerns ---- */

static void review_entry(struct arbiter *arbiter, const struct tree_node *among_overdue)
{
    const struct queue_entry *entry = CONTAINER(among_overdue, struct queue_entry, among_overdue);
    if (entry && !tree_is_linked(&entry->waiter->to_review))
        tree_insert(&arbiter->agenda.to_review, &entry->waiter->to_review, senior_waiter_first);
}

/* A waiter with several claims on a pool stands in its line several times. */
static void review_next(struct arbiter *arbiter, const struct queue_entry *entry)
{
    const struct tree_node *next = tree_next(&entry->among_overdue);
    if (next && CONTAINER(next, struct queue_entry, among_overdue)->waiter != entry->waiter)
        review_entry(arbiter, next);
}

/* Queues only the most senior overdue waiter for review. Reviewing it queues the next one, while
 * the resource may still have room. */
static void review_queue(struct arbiter *arbiter, struct queue *queue)
{
    if (!queue->overdue.first)
        return;
    queue->is_under_review = true;
    queue_visit(arbiter, queue);
    review_entry(arbiter, queue->overdue.first);
}

static void review_resource(struct arbiter *arbiter, struct resource *resource)
{
    LIST_EACH (of_member, &resource->state->queue.contested, struct queue, among_contested)
        review_queue(arbiter, of_member);
    for (; resource; resource = pool_of(resource))
        review_queue(arbiter, &resource->state->queue);
}

void overdue_offer_cap(struct arbiter *arbiter, const struct account *account)
{
    if (!account)
        return;
    LIST_EACH (need_queue, &account->need_queues, struct need_queue, among_need_queues_of_user) {
        const struct queue_entry *any =
            LIST_HEAD_OF(&need_queue->entries, struct queue_entry, among_entries);
        queue_touch(arbiter, any->claim->resource);
        review_queue(arbiter, queue_at(any));
    }
}

void overdue_reconsider(struct arbiter *arbiter, const struct waiter *waiter)
{
    EACH_QUEUE_ENTRY (entry, waiter) {
        review_resource(arbiter, entry->claim->resource);
        if (is_capped(entry->claim->resource))
            overdue_offer_cap(arbiter, entry->need_queue->account);
        if (tree_is_linked(&entry->among_overdue))
            review_entry(arbiter, &entry->among_overdue);
    }
    arbiter->agenda.must_review_nested = true;
}

/* ---- Standing in line ---- */

static void line_up(struct arbiter *arbiter, struct waiter *waiter)
{
    queue_add_passable(waiter);
    if (!waiter->is_overdue)
        return;
    EACH_QUEUE_ENTRY (entry, waiter) {
        struct queue *queue = queue_at(entry);
        struct resource *pool = pool_of(entry->claim->resource);
        if (pool && !queue->overdue.first)
            list_append(&pool->state->queue.contested, &queue->among_contested);
        tree_insert(&queue->overdue, &entry->among_overdue, senior_entry_first);
        review_entry(arbiter, &entry->among_overdue);
        review_next(arbiter, entry);
    }
}

static void step_out(struct arbiter *arbiter, struct waiter *waiter)
{
    queue_remove_passable(waiter);
    if (!waiter->is_overdue)
        return;
    precedence_set_next(waiter, false);
    tree_remove(&arbiter->agenda.to_review, &waiter->to_review);
    EACH_QUEUE_ENTRY (entry, waiter) {
        struct queue *queue = queue_at(entry);
        tree_remove(&queue->overdue, &entry->among_overdue);
        if (!queue->overdue.first && pool_of(entry->claim->resource))
            list_remove(&pool_of(entry->claim->resource)->state->queue.contested,
                        &queue->among_contested);
    }
}

void overdue_enter(struct arbiter *arbiter, struct waiter *waiter)
{
    if (waiter->needs_drained || waiter->request->cannot_reserve)
        return;
    waiter->is_overdue = waiter->passes >= waiter->patience;
    arbiter->overdue_count += waiter->is_overdue;
    arbiter->agenda.must_review_nested |= waiter->is_overdue;
    line_up(arbiter, waiter);
}

void overdue_leave(struct arbiter *arbiter, struct waiter *waiter)
{
    if (waiter->is_reserving)
        reservation_lift(arbiter, waiter);
    step_out(arbiter, waiter);
    if (!waiter->is_overdue)
        return;
    waiter->is_overdue = false;
    arbiter->overdue_count--;
    overdue_reconsider(arbiter, waiter);
}

static void stand_anew(struct arbiter *arbiter, struct waiter *waiter, struct seniority seniority)
{
    overdue_leave(arbiter, waiter);
    waiter->seniority = seniority;
    overdue_enter(arbiter, waiter);
    if (!waiter->parked) {
        queue_park(arbiter, waiter->entries);
        queue_touch(arbiter, waiter->entries->claim->resource);
    }
}

/* Only a nested waiter's seniority grows. If that waiter is reserving, nested_waiters.c then moves
 * its reservation ahead. */
void overdue_hurry(struct arbiter *arbiter, struct waiter *waiter, struct seniority seniority)
{
    if (waiter->is_overdue && !waiter->is_hurried && waiter->request->is_capped)
        overdue_reconsider(arbiter, waiter);
    waiter->is_hurried = true;
    if (waiter->needs_drained || waiter->request->cannot_reserve ||
        (waiter->is_overdue && !seniority_before(seniority, waiter->seniority)))
        return;
    waiter->patience = 0;
    if (!waiter->is_reserving) {
        stand_anew(arbiter, waiter, seniority_greater(seniority, waiter->seniority));
        return;
    }
    waiter->seniority = seniority;
    overdue_reconsider(arbiter, waiter);
}

void overdue_stop(struct arbiter *arbiter, struct waiter *waiter)
{
    stand_anew(arbiter, waiter, waiter->seniority);
}

/* ---- Reserving ---- */

void overdue_begin(struct arbiter *arbiter, struct waiter *waiter)
{
    step_out(arbiter, waiter);
    queue_unpark(arbiter, waiter);
    reservation_make(waiter);
    if (waiter->has_evicted)
        reservation_limit_start(arbiter, waiter, arbiter->now_us);
    overdue_reconsider(arbiter, waiter);
    queue_touch_for_reservation(arbiter, waiter->entries->claim->resource);
    /* While it was parked, it spoke for the waiters behind it, so no hold has yielded to them. */
    EACH_QUEUE_ENTRY (entry, waiter)
        if (has_yielders(entry->claim->resource))
            queue_visit(arbiter, queue_at(entry));
    if (waiter->request->is_tentative)
        emit(arbiter, (struct effect){.kind = EFFECT_WAITING, .request = waiter->request});
}

/* Whether a junior of this overdue waiter, which cannot begin, might yet reserve the resource. */
static bool may_have_room_behind(const struct queue_entry *entry)
{
    const struct resource_state *state = entry->claim->resource->state;
    const struct need *need = entry->claim->need;
    if (state->kind == KIND_LOCK) {
        const struct reserved_member *reserved =
            LIST_HEAD_OF(&state->queue.reserved_members, struct reserved_member, among_reserved);
        return !reserved || needs_share(reserved->entry->claim->need, need);
    }
    uint64_t capacity = state->members ? state->members->member_count : state->rules.units;
    bool takes_any = !state->members || (!need->label_count && !need->host &&
                                         need->size <= state->members->least_units);
    return !entry->waiter->is_next || !takes_any ||
           state->queue.reserved_count + need->count < capacity;
}

void overdue_review(struct arbiter *arbiter, struct waiter *waiter)
{
    tree_remove(&arbiter->agenda.to_review, &waiter->to_review);

    /* A nested waiter begins in nested_waiters.c, which knows what its outer holds are in the way
     * of. */
    if (!is_nested(waiter) && precedence_may_begin(arbiter, waiter)) {
        overdue_begin(arbiter, waiter);
        return;
    }

    if (waiter->is_next != precedence_is_next(arbiter, waiter)) {
        precedence_set_next(waiter, !waiter->is_next);
        overdue_reconsider(arbiter, waiter);
    }
    EACH_QUEUE_ENTRY (entry, waiter)
        if (queue_at(entry)->is_under_review && may_have_room_behind(entry))
            review_next(arbiter, entry);
}

void overdue_offer(struct arbiter *arbiter, struct resource *lock)
{
    struct resource *freed = reservation_trade(arbiter, lock);
    if (!freed)
        return;
    review_resource(arbiter, lock);
    review_resource(arbiter, freed);
    arbiter->agenda.must_review_nested = true;
}

#include "core/schedule/next.h"

#include "core/fit/fit.h"
#include "core/rank/order.h"
#include "core/rank/parking.h"
#include "core/schedule/waiter.h"
#include "core/schedule/yield.h"
#include "core/state/holders.h"
#include "core/state/pool.h"

/* ---- The best waiter at one resource ---- */

static struct waiter *better(const struct arbiter *arbiter, struct waiter *a, struct waiter *b)
{
    if (!a || !b)
        return a ? a : b;
    return rank_before(order_rank(arbiter, a), order_rank(arbiter, b)) ? a : b;
}

static struct waiter *if_it_fits_here(struct arbiter *arbiter, struct waiter *waiter)
{
    if (!waiter)
        return NULL;
    struct trial now = {.arbiter = arbiter, .request = waiter->request};
    return fit_alone(&now, waiter->parked->claim) ? waiter : NULL;
}

static struct waiter *first_of(const struct group_queue *group_queue)
{
    return group_queue ? TREE_FIRST(&group_queue->parked, struct waiter, in_group_queue) : NULL;
}

static struct waiter *or_best_of(struct arbiter *arbiter, struct waiter *best,
                                 const struct group_queue *group_queue)
{
    return better(arbiter, best, if_it_fits_here(arbiter, first_of(group_queue)));
}

/* With no room for a stranger, there may be some for a group that is in session, or that the
 * resource is reserved for. */
static struct waiter *best_joiner(struct arbiter *arbiter, const struct resource_state *state,
                                  const struct need_queue *need_queue)
{
    const struct pool *pool = state->members;
    struct waiter *best = NULL;
    if (state->ancestor || (pool && need_queue->group_queue_count <= pool->open_count)) {
        LIST_EACH (group_queue, &need_queue->group_queues, struct group_queue, among_group_queues)
            best = or_best_of(arbiter, best, group_queue);
        return best;
    }

    best = or_best_of(arbiter, best, find_group_queue(arbiter, need_queue, state->group));
    for (const struct listing *at = pool ? pool_next_open(pool, NULL) : NULL; at;
         at = pool_next_open(pool, at))
        best = or_best_of(arbiter, best, find_group_queue(arbiter, need_queue, at->group));

    const struct reserved_member *reserved =
        LIST_HEAD_OF(&state->queue.reserved_members, struct reserved_member, among_reserved);
    if (reserved)
        best =
            or_best_of(arbiter, best,
                       find_group_queue(arbiter, need_queue, reserved->entry->claim->need->group));
    LIST_EACH (entry, &state->queue.group_reservations, struct queue_entry,
               among_group_reservations)
        best = or_best_of(arbiter, best,
                          find_group_queue(arbiter, need_queue, entry->claim->need->group));
    return best;
}

/* The best of a need queue whose first waiter does not fit. */
static struct waiter *best_behind_first(struct arbiter *arbiter, const struct queue *queue,
                                        const struct need_queue *need_queue)
{
    struct waiter *best = NULL;
    if (need_queue->parked.first && queued_need(need_queue)->group)
        best = best_joiner(arbiter, queue_resource(queue)->state, need_queue);
    /* If the first would hold on past a reservation's start, the shortest may not. */
    if (!best && need_queue->by_limit.first)
        best = if_it_fits_here(arbiter, TREE_FIRST(&need_queue->by_limit, struct waiter, by_limit));
    return best;
}

static bool better_candidate(const struct tree_node *a, const struct tree_node *b)
{
    return rank_before(CONTAINER(a, struct need_queue, among_candidates)->best_rank,
                       CONTAINER(b, struct need_queue, among_candidates)->best_rank);
}

static void rank_candidate(struct arbiter *arbiter, struct queue *queue,
                           struct need_queue *need_queue)
{
    arbiter->work += 8;
    tree_remove(&queue->candidates, &need_queue->among_candidates);
    struct waiter *first = if_it_fits_here(arbiter, order_first(arbiter, need_queue));
    if (first || !need_queue->parked.first)
        list_remove(&queue->unranked, &need_queue->among_unranked);
    else if (!list_is_linked(&need_queue->among_unranked))
        list_append(&queue->unranked, &need_queue->among_unranked);
    need_queue->best = first ?: best_behind_first(arbiter, queue, need_queue);
    if (!need_queue->best)
        return;
    need_queue->best_rank = order_rank_in_queue(arbiter, need_queue->best);
    need_queue->best_as_of = arbiter->agenda.change_count;
    tree_insert(&queue->candidates, &need_queue->among_candidates, better_candidate);
}

static void rank_unranked(struct arbiter *arbiter, struct queue *queue)
{
    LIST_EACH (need_queue, &queue->unranked, struct need_queue, among_unranked)
        rank_candidate(arbiter, queue, need_queue);
}

/* Under `value`, each session raises the rank of every group that has missed it. */
static void follow_sessions(struct arbiter *arbiter, struct queue *queue)
{
    const struct resource_state *state = queue_resource(queue)->state;
    if (state->rules.order != ORDER_VALUE || queue->ranked_in_session == state->session_count)
        return;
    queue->ranked_in_session = state->session_count;
    for (struct need_queue *first;
         (first = TREE_FIRST(&queue->candidates, struct need_queue, among_candidates));) {
        tree_remove(&queue->candidates, &first->among_candidates);
        if (!list_is_linked(&first->among_unranked))
            list_append(&queue->unranked, &first->among_unranked);
    }
    rank_unranked(arbiter, queue);
}

/* No other change improves a candidate's rank, so the first is the best once it is up to date. */
static struct waiter *best_candidate(struct arbiter *arbiter, struct queue *queue)
{
    struct need_queue *first;
    while ((first = TREE_FIRST(&queue->candidates, struct need_queue, among_candidates)) &&
           first->best_as_of != arbiter->agenda.change_count)
        rank_candidate(arbiter, queue, first);
    return first ? first->best : NULL;
}

/* Until a queue is touched again, a grant there can help only the waiters that may join the new
 * hold. So the need queues that did not fit are tested again only when no candidate is left. */
static struct waiter *best_at(struct arbiter *arbiter, struct queue *queue, bool is_touched)
{
    follow_sessions(arbiter, queue);
    bool has_one_need = !queue->need_queues.first || !queue->need_queues.first->next;
    if (is_touched || has_one_need || !best_candidate(arbiter, queue))
        rank_unranked(arbiter, queue);
    return best_candidate(arbiter, queue);
}

/* ---- The steps ---- */

/* Grants a parked waiter if its whole request fits, or else parks it at what is in its way. */
static void try_whole(struct arbiter *arbiter, struct waiter *waiter)
{
    struct queue_entry *obstacle = waiter_obstacle(arbiter, waiter);
    if (!obstacle) {
        waiter_grant(arbiter, waiter);
    } else if (queue_at(obstacle) == queue_at(waiter->parked)) {
        queue_park_as_tried(arbiter, obstacle);
    } else {
        queue_park(arbiter, obstacle);
        queue_visit_if_yielding(arbiter, queue_at(obstacle));
    }
}

/* A lock may have several residents, and a need queue is for just one. */
static const struct symbol *group_to_let_in(const struct resource *lock,
                                            const struct need_queue *need_queue)
{
    const struct symbol *resident = queued_need(need_queue)->resident;
    if (!resident)
        return lock->state->group;
    return holders_find_resident(lock, resident, NULL) ? resident : NULL;
}

struct entrant_search {
    struct arbiter *arbiter;
    const struct resource *lock;
    struct waiter *best;
};

static void find_entrant(void *context, const struct need_index *index, bool is_of_pool)
{
    struct entrant_search *search = context;
    struct arbiter *arbiter = search->arbiter;
    const struct resource *lock = search->lock;
    const struct resource_state *state = is_of_pool ? pool_of(lock)->state : lock->state;
    bool are_bounded = state->queue.passable_count == state->queue.entry_count &&
                       (state->rules.order == ORDER_FAIR || state->rules.order == ORDER_SHARE);
    TREE_EACH (need_queue, &index->by_rank, struct need_queue, by_rank) {
        if (are_bounded && search->best &&
            !order_may_be_above(arbiter, need_queue, search->best->parked->claim, NULL))
            break;
        struct waiter *first =
            first_of(find_group_queue(arbiter, need_queue, group_to_let_in(lock, need_queue)));
        arbiter->work += 4;
        if (!first || (is_of_pool && !pool_suits(lock, queued_need(need_queue))))
            continue;
        struct trial now = {.arbiter = arbiter, .request = first->request};
        if (fit_admits(&now, lock, first->parked->claim->need))
            search->best = better(arbiter, search->best, first);
    }
}

void next_in_session(struct arbiter *arbiter, struct queue *opening)
{
    struct entrant_search search = {arbiter, .lock = queue_resource(opening)};
    if (search.lock->holders.first && !search.lock->state->preparer)
        queue_visit_indexes(search.lock, find_entrant, &search);
    if (search.best) {
        try_whole(arbiter, search.best);
    } else {
        opening->is_just_set_up = false;
        list_remove(&arbiter->agenda.opening, &opening->among_opening);
    }
}

static bool better_contender(const struct tree_node *a, const struct tree_node *b)
{
    return rank_before(CONTAINER(a, struct queue, among_contenders)->best_rank,
                       CONTAINER(b, struct queue, among_contenders)->best_rank);
}

static void put_forward(struct arbiter *arbiter, struct queue *queue, struct waiter *best)
{
    struct agenda *agenda = &arbiter->agenda;
    tree_remove(&agenda->contenders, &queue->among_contenders);
    queue->best = best;
    if (!queue->best)
        return;
    queue->best_rank = order_rank(arbiter, queue->best);
    queue->best_as_of = agenda->change_count;
    tree_insert(&agenda->contenders, &queue->among_contenders, better_contender);
}

static void fetch_spanning(struct arbiter *arbiter, struct queue *queue)
{
    LIST_EACH (entry, &queue->spanning, struct queue_entry, among_spanning) {
        const struct queue_entry *parked = entry->waiter->parked;
        if (parked && list_is_linked(&parked->among_spanning) && queue_at(parked) != queue)
            queue_park(arbiter, entry);
    }
}

static struct queue_entry *reservation_at(const struct list_link *link)
{
    return CONTAINER(link, struct queue_entry, among_reservations);
}

/* A new reservation lets no earlier one fit. */
static struct queue_entry *first_reservation_to_try(const struct queue *queue)
{
    const struct list_link *head = queue->reservations.first, *first = NULL;
    if (queue->has_freed || !head)
        return reservation_at(head);
    for (const struct list_link *at = head->previous;
         first != head && reservation_at(at)->is_untried; at = at->previous)
        first = at;
    return reservation_at(first);
}

void next_at_touched(struct arbiter *arbiter, struct queue *queue)
{
    for (struct queue_entry *entry = first_reservation_to_try(queue); entry;
         entry = reservation_at(entry->among_reservations.next)) {
        arbiter->work += 4;
        entry->is_untried = false;
        if (!entry->waiter->request->waits_elsewhere && !waiter_obstacle(arbiter, entry->waiter)) {
            waiter_grant(arbiter, entry->waiter);
            return;
        }
    }
    queue->has_freed = false;
    list_remove(&arbiter->agenda.touched, &queue->among_touched);
    yield_note_change(arbiter, queue);
    if (queue->tried.first)
        queue_retry(arbiter, queue);
    fetch_spanning(arbiter, queue);
    put_forward(arbiter, queue, best_at(arbiter, queue, true));
}

/* One event may free many resources. The best waiter of them all is tried first, or one parked at
 * the second could lose the first to a waiter of lower rank. */
void next_by_rank(struct arbiter *arbiter, struct queue *queue)
{
    if (queue->best_as_of != arbiter->agenda.change_count) {
        put_forward(arbiter, queue, best_at(arbiter, queue, false));
    } else {
        order_chosen(queue->best);
        try_whole(arbiter, queue->best);
    }
}

void next_to_yield(struct arbiter *arbiter, struct queue *queue)
{
    list_remove(&arbiter->agenda.visited, &queue->among_visited);
    queue->is_under_review = false;
    queue_retry(arbiter, queue);
    yield_review(arbiter, queue);
}

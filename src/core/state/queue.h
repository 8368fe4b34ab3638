/* How waiters are filed, so that no event has to look at them all.
 *
 * A waiter has an entry at each resource that it claims, but is parked at only one: a resource that
 * is in its way. Only an event there makes anyone look at it again. Entries that ask the same of a
 * resource share a need queue, so when one does not fit, the need queue is skipped; within a need
 * queue, those of one group form a group queue. Entries in one need queue also backfill in the same
 * way, repair or clean alike and, where the resource keeps accounts, are of one user. */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "base/timers.h"
#include "base/tournament.h"
#include "core/definition.h"

struct arbiter;
struct request;
struct resource;

/* Something to do at a time; see timers.h. */
struct alarm {
    struct timer timer;
    void (*ring)(struct arbiter *arbiter, struct alarm *alarm);
};

/* A request's seniority (see core/seniority.h), with its id to set it apart from any equal
 * one. */
struct seniority {
    uint64_t number, id;
};

#define LEAST_SENIORITY ((struct seniority){UINT64_MAX, UINT64_MAX})

static inline bool seniority_before(struct seniority a, struct seniority b)
{
    return a.number != b.number ? a.number < b.number : a.id < b.id;
}

static inline bool seniority_equals(struct seniority a, struct seniority b)
{
    return a.id == b.id;
}

static inline struct seniority seniority_greater(struct seniority a, struct seniority b)
{
    return seniority_before(a, b) ? a : b;
}

/* Lower goes first. */
struct rank {
    enum order order;
    double score;
    double user_level, owner_level; /* under `share`; see account_level() */
    struct seniority seniority;
};

struct group_queue {
    struct table_link link;
    struct list_link among_group_queues;
    struct need_queue *need_queue;
    struct symbol *group; /* under `value`, a waiter with no group is a group queue of one */
    size_t entry_count;
    struct tree parked;
    struct contestant value;

    /* Scratch for yield.c: a waiter of the group for which no hold would give way. */
    const struct waiter *refused;
    uint64_t refused_stamp;
};

/* On what ground a request may use what is reserved for another. */
enum backfill_kind {
    BACKFILL_NEVER,
    BACKFILL_BY_LIMIT,
    BACKFILL_BY_YIELDING,
};

/* Need queues in the order of their `bound`s, so that a grant finds whom it passes without looking
 * at them all. A pool has one index for each label, and a member's waiters are in those of its
 * labels.
 */
struct need_index {
    struct tree by_seniority, by_rank;
};

struct need_queue {
    struct list_link among_need_queues;
    struct table_link link; /* unless it was made in an empty queue, where it is the first */
    uint64_t hash;          /* 0 if it is not in the table */

    /* No passable entry ranks before this, or is more senior. */
    struct rank bound;
    struct need_index *index;
    struct tree_node by_seniority, by_rank;

    /* It is among its queue's `unranked` while its first parked waiter is not the one in `best`. */
    struct list_link among_unranked;

    /* While it is among its queue's `candidates`: the best of its waiters that fit there. */
    struct tree_node among_candidates;
    struct waiter *best;
    struct rank best_rank;
    uint64_t best_as_of;

    struct list entries, group_queues;
    size_t group_queue_count;
    struct tree passable;     /* entries, oldest first */
    struct tree parked;       /* waiters, by rank */
    struct tournament values; /* under `value` */
    struct tree owners;       /* under `share`; see share.c */

    /* The passable entries again, highest priority first. It stays empty until two differ. */
    struct tree by_priority;
    struct tree by_limit; /* the parked waiters again, if they backfill by it; shortest first */
    enum backfill_kind backfill_kind;
    bool repairs, cleans;
    struct account *account; /* of its user, or NULL */
    struct list_link among_need_queues_of_user;
    uint64_t fit_stamp; /* scratch for deadlock.c */
};

/* A lock or member that is reserved for an entry. */
struct reserved_member {
    struct list_link among_reserved;
    struct queue_entry *entry;
    struct resource *lock;
};

struct queue_entry {
    struct waiter *waiter;
    struct claim *claim;
    struct need_queue *need_queue;
    struct group_queue *group_queue;
    struct list_link among_entries, among_reservations, among_group_reservations;
    struct list_link among_next, among_reserving_of_user, among_spanning, among_expecting;
    struct tree_node among_passable, by_priority, among_overdue;
    struct owner_queue *owner_queue;
    double repaid_at_us;  /* see credit_allows() */
    uint64_t freed_units; /* of a counter: those that come free by the reservation's latest start */
    struct reserved_member *reserved_members; /* at a pool, one for each member that it needs */
    struct reserved_member only_reserved_member;
    uint64_t sessions_before;
    bool is_untried; /* it has begun to reserve, and next.c has not tried it here since */
};

struct waiter {
    struct arbiter *arbiter;
    struct request *request;

    struct queue_entry *parked; /* NULL while the waiter reserves */
    double score;
    double weight; /* for `value`: priority over expected hold */
    struct tree_node in_need_queue, in_group_queue, in_owner_queue, by_limit;
    struct list_link among_tried;

    uint32_t passes, patience, most_passes;
    uint64_t last_passed_by;
    struct seniority own_seniority;
    struct seniority seniority; /* its own, or that of the waiter it goes just ahead of */
    uint64_t began_at;          /* the arbiter's next number when it began to reserve */
    bool needs_drained, is_overdue, is_reserving, is_next;
    bool is_hurried;  /* see overdue_hurry() */
    bool has_evicted; /* holds have been warned for it */
    struct tree_node to_review;

    int64_t latest_start_us; /* while it reserves; FOREVER if unknown. It never moves later. */
    const struct symbol *reserved_label; /* while it reserves under `same`; see same_label() */
    struct list_link among_to_plan;
    struct alarm end_of_drain_grace; /* see waiter_check_drains() */
    uint8_t drains_given_up;

    struct list_link among_waiters, among_nested, among_late, among_changed;
    struct backlog *backlog; /* or NULL */
    struct list_link among_backlog_waiters;
    size_t round;  /* of a nested waiter: its turn in an order in which all can be granted */
    uint64_t seen; /* scratch for deadlock.c */
    bool goes_past_again;

    struct queue_entry entries[];
};

struct queue {
    struct list need_queues;
    struct need_index need_index;
    size_t entry_count;
    size_t passable_count;
    size_t joint_count; /* the entries of waiters that have other claims too */
    double lottery_clock;

    struct tree overdue; /* entries of overdue waiters in line, most senior first */
    struct list next;    /* those of them whose waiters are next; see precedence.h */
    uint64_t next_units; /* the sum of their counts */
    struct list
        reservations; /* entries of reserving waiters; on a counter, the first has the first call */
    uint64_t reserved_count;        /* units of a counter; members of a pool */
    struct list reserved_members;   /* of a lock or member; the first has the first call */
    struct list group_reservations; /* of a pool: the reserving entries that name a group */
    struct list contested;          /* of a pool: its members' queues that have overdue waiters */
    struct list_link among_contested;

    /* Of a pool: the entries of waiters whose `same` spans it and another pool. No one pool is in
     * the way of such a waiter, so an event at either brings it there. */
    struct list spanning;
    struct list expecting; /* entries of waiters that count on this resource; see yield.h */

    /* While an event is settled: */
    struct list_link among_touched, among_opening, among_visited;
    bool is_just_set_up, is_under_review;
    bool has_freed;    /* since its reserving waiters were last tried */
    struct list tried; /* waiters that are parked here, and were found not to fit */
    struct tree_node among_contenders;
    struct tree candidates; /* need queues, by the rank of their best waiter */
    struct list unranked;   /* need queues that may have a better waiter than `candidates` says */
    uint64_t ranked_in_session; /* under `value`: when all of them were last ranked */
    struct waiter *best;
    struct rank best_rank;
    uint64_t best_as_of;
};

/* What is left to do before an event is settled; see settle.c. */
struct agenda {
    struct list opening, touched, visited; /* queues */
    struct tree contenders;                /* queues, by the rank of their best waiter */
    struct tree to_review;                 /* overdue waiters, most senior first */
    struct list to_plan;                   /* reserving waiters; see backfill.h */
    bool must_plan_first, must_review_nested;
    bool is_newly_touched; /* by the present event */
    uint64_t change_count;
    struct table need_queues, group_queues;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared. */
#define EACH_QUEUE_ENTRY(item, waiter)                                           \
    for (struct queue_entry *item = (struct queue_entry *)(waiter)->entries,     \
                            *item##_end = item + (waiter)->request->claim_count; \
         item < item##_end; item++)

#define EACH_RESERVED_MEMBER(item, lock) \
    LIST_EACH (item, &(lock)->state->queue.reserved_members, struct reserved_member, among_reserved)
#define EACH_RESERVATION(item, resource) \
    LIST_EACH (item, &(resource)->state->queue.reservations, struct queue_entry, among_reservations)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool is_nested(const struct waiter *waiter)
{
    return list_is_linked(&waiter->among_nested);
}

/* Whether a waiter's claims come before a reserving waiter's. Only a nested waiter's ever do. */
static inline bool goes_ahead(const struct waiter *waiter, const struct waiter *reserving)
{
    if (!is_nested(waiter))
        return false;
    if (!seniority_equals(waiter->seniority, reserving->seniority))
        return seniority_before(waiter->seniority, reserving->seniority);
    return !is_nested(reserving) || waiter->round < reserving->round;
}

/* When one event frees resources of different orders, one that was given an order chooses first. */
static inline bool rank_before(struct rank a, struct rank b)
{
    if (a.order != b.order)
        return a.order > b.order;
    if (a.score != b.score)
        return a.score < b.score;
    if (a.user_level != b.user_level)
        return a.user_level < b.user_level;
    if (a.owner_level != b.owner_level)
        return a.owner_level < b.owner_level;
    return seniority_before(a.seniority, b.seniority);
}

/* Whether a waiter keeps its standing although something that it counts on is drained. */
static inline bool sits_out_drain(const struct waiter *waiter)
{
    return timer_is_set(&waiter->end_of_drain_grace.timer);
}

/* Which of two waiters in one need queue ranks first. Under `value` this holds only within a group.
 */
static inline bool order_scores_before(const struct waiter *a, const struct waiter *b)
{
    return a->score != b->score ? a->score < b->score
                                : seniority_before(a->own_seniority, b->own_seniority);
}

/* NULL if it has no passable entry. */
static inline struct queue_entry *queue_highest_priority(const struct need_queue *need_queue)
{
    return TREE_FIRST(&need_queue->by_priority, struct queue_entry, by_priority)
               ?: TREE_FIRST(&need_queue->passable, struct queue_entry, among_passable);
}

void agenda_init(struct agenda *agenda);

/* Gives a waiter its entries, but does not park it. On failure, still call queue_leave(), which is
 * for a waiter that is not parked. */
bool queue_join(struct arbiter *arbiter, struct waiter *waiter);
void queue_leave(struct arbiter *arbiter, struct waiter *waiter);

/* Some of the resource has come free, or may have: its waiters and its pool's get a look. */
void queue_touch(struct arbiter *arbiter, struct resource *resource);

/* The same, though nothing has come free. Of the reserving waiters, only new ones get a look. */
void queue_touch_for_reservation(struct arbiter *arbiter, struct resource *resource);

/* Visits each index that may have need queues which could use the lock, member or counter. */
typedef void need_index_visitor(void *context, const struct need_index *index, bool is_of_pool);
void queue_visit_indexes(const struct resource *resource, need_index_visitor *visit, void *context);

/* Under `lottery`, a need queue's `bound` is the draw of its first parked waiter. Call this when
 * the entry's waiter has been parked there, or has left. */
void queue_follow_draws(const struct queue_entry *entry);

/* Under `share`, a user's level may have risen since the need queue's `bound` was set. */
void queue_follow_level(struct need_queue *need_queue);

/* Lets grants pass a waiter, or no longer. Do both again when its priority has changed. */
void queue_add_passable(struct waiter *waiter);
void queue_remove_passable(struct waiter *waiter);

/* Has the queue looked at once more when nothing more can be granted. */
void queue_visit(struct arbiter *arbiter, struct queue *queue);

/* The same, but only if a hold might be warned for one of its waiters; see yield.h. */
void queue_visit_if_yielding(struct arbiter *arbiter, struct queue *queue);

struct group_queue *find_group_queue(const struct arbiter *arbiter,
                                     const struct need_queue *need_queue,
                                     const struct symbol *group);

/* Adds each waiter with an entry at the resource to `waiters`, once, by `among_changed`. */
void queue_collect(const struct resource *resource, struct list *waiters);

struct queue *queue_at(const struct queue_entry *entry);
struct resource *queue_resource(const struct queue *queue);
const struct need *queued_need(const struct need_queue *need_queue);

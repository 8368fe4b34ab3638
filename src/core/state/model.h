/* What an arbiter is made of. Private to src/core; docs/architecture.md has the invariants.
 *
 * A million leases must fit in little memory, so a resource and a request are each split in two:
 * what all of them need, and a part (`state`, `extra`) that the plain ones do without. */
#pragma once

#include "base/free_lists.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/table.h"
#include "core/broker.h"
#include "core/seniority.h"
#include "core/state/queue.h"

/* A group, label or owner, stored once so that it compares by address. */
struct symbol {
    struct table_link link;
    size_t uses;
    double mean_hold_us; /* of a group, for `value` */
    char text[];
};

/* What a claim asks of its resource. */
struct need {
    uint64_t count, size;
    struct symbol *group;
    struct symbol *resident; /* the group in place of `group`, in a request with a resident */
    bool only_reads;         /* its group is READ_GROUP */
    bool is_all;             /* `count` follows the definition until the grant */

    /* So do these, in a claim on a pool or member; see claim_resolve(). */
    struct symbol *host;  /* in a local pool, the label of the client's host */
    struct symbol *same;  /* the request's, so that only equal requests share a need queue */
    uint64_t expressions; /* a bit for each label that is one; see core/label.h */

    size_t label_count;
    struct symbol *labels[];
};

/* A claim on a lock or counter is, once granted, itself the share that stands among the holders.
 * A claim on a pool has one share for each member, in its selection. */
struct claim {
    union {
        struct list_link holder;
        struct selection *selection;
    };
    struct request *request;
    struct resource *resource; /* NULL once the share is given back */
    const struct need *need;
};

/* A place in a walk over a pool's members; see pool.h. */
struct cursor {
    const struct label_index *label_index;
    const struct listing *listing;
    unsigned stage;
    const struct symbol *label;      /* if set, the members must have this one too */
    struct resource *spare;          /* for match.c: what comes after the walk */
    const struct skipping *skipping; /* or NULL */
    size_t step_count;               /* since match.c last took it */
};

struct selection {
    size_t count, wanted;
    struct cursor unexplored; /* these two are scratch for match.c */
    uint64_t search;
    const struct pool_key *key; /* scratch for same.c; NULL if no member of the pool has the key */
    struct claim members[];
};

/* ---- Resources ---- */

struct resource {
    struct table_link link;
    struct list holders; /* shares, oldest first */
    struct resource_state *state;
    uint32_t hash;
    uint32_t uses; /* by claims, a definition, a pool, a drain, dirt or a set-up */
    uint16_t name_length;
    bool is_marked; /* scratch, false between calls */
    char name[];
};

/* What a definition says of a resource. A member has the rules of its pool. */
struct rules {
    uint64_t units, seats, per_user;
    int64_t max_us;
    double top_priority;
    uint32_t patience;
    uint32_t most_passes; /* more than `patience` only if that is not stated; see credit.h */
    enum order order;
    enum clean clean;
    bool is_overbooked;
};

/* See credit.h. A member's is its pool's, but for `is_charged`. */
struct credit {
    double debt_us;   /* members or units, times microseconds */
    double earned_us; /* in all, while it was counting */
    int64_t updated_us;
    uint64_t charged_units; /* reserved with an unknown start; of locks and members, only if idle */
    bool is_charged;        /* this lock or member is among those */
};

/* A lock that is not defined, waited for, drained or set up has no resource_state. */
struct resource_state {
    struct resource *resource;
    enum resource_kind kind;
    struct rules rules;
    struct definition *definition;
    struct list_link among_defined;
    bool is_instance;          /* `definition` is that of a prefix of its name, and not its own */
    struct list subscriptions; /* see core/subscription.h */

    struct pool *members;  /* NULL unless the resource is a pool */
    struct resource *pool; /* NULL unless the resource is a member */
    size_t index;

    uint64_t used, holder_count; /* of a pool: held members, and granted claims on it */
    uint64_t resident_count;     /* holders that are residents, and so take no seat */
    uint64_t yielder_count;      /* shares that give way and are not yet warned */
    uint64_t limited_count;      /* shares whose holds have a known end; see hold_end_us() */
    int64_t last_end_us;         /* of a lock or member: the latest of those ends, or 0 */
    struct credit credit;
    struct list accounts; /* see account.h */

    struct symbol *group; /* of its session, or else of its last */
    uint64_t session_count;
    double mean_hold_us;
    struct request *preparer;      /* the hold that is setting the lock up */
    struct list_link among_set_up; /* linked while the lock is set up for `group` */
    struct resource *set_up_first; /* of the locks that were set up together; see session.h */
    uint32_t set_up_place, set_up_size;

    /* See core/member_state.h. */
    bool is_drained;
    bool has_failed; /* its last holder has, so that a retry goes to another member */
    bool was_used;   /* by a holder that has left the present session */
    enum dirt dirt;
    enum drained_by drained_by;
    char *drain_reason;

    /* These are set for an inherited resource; see inherited.h. */
    struct request *ancestor;
    struct resource *origin;
    const struct need *ancestor_need; /* the ancestor's need, if the ancestor shares the origin */
    struct list_link among_inherited;

    uint64_t revision, revision_when_defined; /* see outdate_estimates() */
    struct queue queue;
    struct turn_schedule *turn_schedule; /* of an overbooked counter; see turn_schedule.h */

    struct {
        uint64_t stamp;
        struct claim *claim;
        size_t slot;
        struct resource *next_spare; /* of a pool, the first */
        uint64_t spare_stamp;
    } matched; /* scratch for match.c and same.c */
};

/* ---- Requests ---- */

struct user {
    struct table_link link;
    uint64_t client_count, request_count, waiter_count;
    uint64_t backlog_count, placed_count; /* its backlogs, and the places in them */
    char name[];
};

/* A client outlives its connection for as long as its leases do. */
struct client {
    struct list_link among_clients, among_leaving;
    size_t unvisited_count; /* these two are for a client that is leaving; see disconnect.c */
    bool is_ending_waiters;
    struct list requests;
    size_t uses;
    size_t request_count, waiter_count;
    size_t stuck_count; /* these two are scratch for deadlock.c */
    struct waiter *stuck_on;
    uint64_t shared_key; /* see broker_share_client(); or 0 */
    bool has_named_parent;
    struct cache_slot *cache_slots; /* see core/events/recall.c; or NULL */
    struct user *user;
    char *host, *command;
    int64_t pid;
    void *context;
};

/* What a request with claims at other arbiters needs; see core/offer.h. */
struct offer_state {
    int64_t start_elsewhere_us;

    /* From its waiter, in case the offer is declined. `began_at` is 0 if that did not reserve. */
    uint64_t began_at;
    int64_t latest_start_us;
    uint32_t passes;
    bool was_overdue;
};

/* The fields that a plain hold does without. A request has them if it has waited, is nested, has
 * nested requests under it, or has any of these set. */
struct request_extra {
    struct request *request;
    struct waiter *waiter;
    struct offer_state *offer;
    void *context;
    struct request_spec spec; /* the options that `struct request` has no room for; the rest zero */
    struct buffer spec_texts; /* see fields_keep() */
    struct buffer variables; /* see request_record_variables(); empty while the definitions serve */
    uint64_t variables_stamp; /* scratch for define.c */
    int64_t waited_us;
    int64_t idle_us;     /* as a tender last reported */
    int64_t max_us;      /* the least of its own limit and its resources'; 0: none */
    double lowered_from; /* the priority that it asked for, if `top-priority` has lowered that */
    struct symbol *charged_user; /* see account.h */
    struct past_wait past_wait;  /* zero if it has none */
    uint64_t backlog_key;        /* see core/rank/backlog.h; or 0 */

    struct request *parent;
    struct list_link among_children; /* or among the arbiter's orphans */
    struct list children, inherited;
    uint64_t
        descendant_token; /* the greatest token of any nested hold that has drawn on this one */
    bool draws_on_pool;
    size_t stuck_count; /* these two are scratch for deadlock.c */
    struct waiter *stuck_on;
    bool had_first_call; /* granted without regard to all that was reserved */
    uint64_t went_past;  /* the overdue waiter that this hold was granted just ahead of */

    struct list_link among_residents; /* of a resident, or of a job that is starting one */
    struct alarm end_of_linger;       /* of a resident with no jobs */

    struct agent *agent;           /* of a hold of an overbooked counter */
    const struct request *stepper; /* who takes that agent's steps: itself, or a nested hold */
};

struct request {
    struct table_link by_id, by_nonce;
    struct list_link among_requests; /* of its client */
    struct timer deadline;           /* its `due_us` is FOREVER while it is not set */
    uint64_t id, token, nonce;
    struct client *client;
    struct symbol *owner;
    struct request_extra *extra;
    int64_t since_us, ttl_us;
    double priority;
    uint32_t claim_count : 24; /* so that it fills one word with all that follows */
    uint8_t warned;            /* enum cause */
    uint8_t gives_way;         /* enum gives_way */
    bool under_client : 1, can_set_up : 1, must_set_up : 1, drain_on_fail : 1;
    bool is_lingering : 1;  /* ended, but with nested requests under it */
    bool is_unattached : 1; /* restored with no lease, and its holder is not yet back */
    bool is_orphan : 1;     /* restored before its parent, and not yet among any holders */
    bool is_reclaimed : 1;  /* restored on its holder's word, and not from the store */
    bool is_overtime : 1;   /* see broker_is_overtime() */
    bool is_cached : 1;     /* see core/lock_cache.h */
    bool is_plain : 1;      /* asked in this run for one lock or counter; see resend.c */
    bool is_admin : 1;
    bool is_spared : 1;                     /* scratch for yield.c */
    bool has_resident : 1, is_resident : 1; /* a resident has both; see schedule/resident.h */
    bool was_unused : 1;                    /* see arbiter_note_unused() */
    bool has_failed : 1;       /* ended in any way but success, and not before its nested holds */
    bool awaits_children : 1;  /* see broker_await_children() */
    bool is_capped : 1;        /* something that it claims has a `per-user` */
    bool ends_with_parent : 1; /* its limit is no later than that of a hold that it draws on */
    bool is_backfill : 1;      /* it holds something that a reservation counts on getting back */
    bool yields_to_reservations : 1; /* and so is warned for one, whatever their priorities */
    bool is_tentative : 1; /* what it is granted is an offer, not yet accepted; see core/offer.h */
    bool waits_elsewhere : 1, cannot_reserve : 1; /* as in struct elsewhere */
    struct claim claims[];
};

/* ---- The arbiter ---- */

struct arbiter {
    struct arbiter_options options;
    broker_notice *broker;
    void *broker_context;
    struct random random;
    int64_t now_us;
    uint64_t next_number, last_number;
    uint64_t stamp;      /* rises, to tell one pass over scratch fields from another */
    size_t audit_credit; /* see audit.h */
    uint64_t revision;
    uint64_t work, slice_end; /* see slice_begin() */
    uint64_t extra_work;      /* what the next slice may do more, for the events since the last */
    bool is_behind;
    bool is_strict;

    struct table resources, inherited, requests, nonces, symbols, users;
    struct list defined, set_up, residents, clients, leaving, orphans;
    size_t definition_count, set_up_count, waiter_count;
    size_t prefix_count;
    uint32_t prefixes_of_length[LONGEST_NAME + 1];

    struct table backlogs;
    struct list busy_backlogs, idle_backlogs; /* with waiters, and longest idle first */

    struct table accounts;
    struct list idle_accounts; /* longest idle first */
    size_t idle_account_count;
    size_t limited_count, drained_count; /* shares with a known end, and drains */

    struct tree timers, alarms;
    struct alarm end_of_pause;
    struct list late; /* waiters whose wait ran out during the pause, or while behind */
    bool is_paused;

    struct list waiters; /* in the order of their ids */
    struct agenda agenda;
    struct list changed_turn_schedules;

    struct tree cached;          /* cache slots, by their last number */
    int64_t cache_debt_until_us; /* the numbers given to caches are earned by then */
    bool is_recalling;

    struct list nested; /* waiters */
    size_t nested_count, overdue_count;
    struct alarm nested_review;

    struct free_lists free_lists; /* of requests and resources */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared. */
#define EACH_CLAIM(item, request)                                  \
    for (struct claim *item = (struct claim *)(request)->claims,   \
                      *item##_end = item + (request)->claim_count; \
         item < item##_end; item++)

#define EACH_HOLDER(item, resource) LIST_EACH (item, &(resource)->holders, struct claim, holder)

/* A hold's shares, or those that the last trial chose for a waiter. `break` does not leave it. */
#define EACH_SHARE(item, request)                                                     \
    EACH_CLAIM (item##_claim, request)                                                \
        for (struct claim * item##_end, *item = shares_of(item##_claim, &item##_end); \
             item < item##_end; item++)                                               \
            if (item->resource)

/* The same, for the members of one pool. It does not walk the shares of claims on other pools. */
#define EACH_SHARE_IN_POOL(item, request, pool)                                           \
    EACH_CLAIM (item##_claim, request)                                                    \
        if (item##_claim->resource && whole_of(item##_claim->resource) == (pool))         \
            for (struct claim * item##_end, *item = shares_of(item##_claim, &item##_end); \
                 item < item##_end; item++)                                               \
                if (item->resource && pool_of(item->resource) == (pool))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline enum resource_kind kind_of(const struct resource *resource)
{
    return resource->state ? resource->state->kind : KIND_LOCK;
}

static inline struct resource *pool_of(const struct resource *resource)
{
    return resource->state ? resource->state->pool : NULL;
}

/* A member's pool; otherwise the resource itself. */
static inline struct resource *whole_of(struct resource *resource)
{
    return pool_of(resource) ?: resource;
}

static inline struct request *inherited_from(const struct resource *resource)
{
    return resource->state ? resource->state->ancestor : NULL;
}

/* The resource itself, unless it is an inherited resource. */
static inline struct resource *origin_of(struct resource *resource)
{
    return inherited_from(resource) ? resource->state->origin : resource;
}

/* Outdates the estimates that depend on the resource; see core/estimate.h. */
static inline void outdate_estimates(struct arbiter *arbiter, struct resource *resource)
{
    if (resource->state)
        whole_of(origin_of(resource))->state->revision = ++arbiter->revision;
}

static inline bool is_pool_claim(const struct claim *claim)
{
    return claim->resource && kind_of(claim->resource) == KIND_POOL;
}

static inline struct claim *shares_of(struct claim *claim, struct claim **end)
{
    bool is_pool = is_pool_claim(claim);
    *end = is_pool ? claim->selection->members + claim->selection->count : claim + 1;
    return is_pool ? claim->selection->members : claim;
}

/* The group that the claim names, whether or not that is a resident's. */
static inline struct symbol *named_group(const struct need *need)
{
    return need->group ?: need->resident;
}

static inline uint64_t seats_taken(const struct resource_state *lock)
{
    return lock->holder_count - lock->resident_count;
}

static inline struct waiter *waiter_of(const struct request *request)
{
    return request->extra ? request->extra->waiter : NULL;
}

static inline struct seniority seniority_of(const struct request *request)
{
    uint64_t past = request->extra ? request->extra->past_wait.seniority : 0;
    return (struct seniority){past ? past : request->id, request->id};
}

static inline const char *same_key_of(const struct request *request)
{
    return request->extra ? request->extra->spec.same : NULL;
}

static inline struct request *parent_of(const struct request *request)
{
    return request->extra ? request->extra->parent : NULL;
}

/* Whether `outer` is the request itself or a hold around it. */
static inline bool is_nested_under(const struct request *request, const struct request *outer)
{
    while (request && request != outer)
        request = parent_of(request);
    return request;
}

static inline bool request_repairs(const struct request *request)
{
    return request->extra && request->extra->spec.repairs;
}

static inline bool request_cleans(const struct request *request)
{
    return request->extra && request->extra->spec.cleans;
}

/* Whether the hold gives way, and has not been warned yet. */
static inline bool is_yielder(const struct request *hold)
{
    return hold->gives_way && !hold->warned;
}

static inline bool is_overbooked(const struct resource *resource)
{
    return resource && resource->state && resource->state->rules.is_overbooked;
}

static inline bool is_reserved_for(const struct resource *lock, const struct queue_entry *entry)
{
    EACH_RESERVED_MEMBER (reserved, lock)
        if (reserved->entry == entry)
            return true;
    return false;
}

/* When a hold reaches its limit, or FOREVER. */
static inline int64_t hold_last_moment_us(const struct request *hold)
{
    return hold->extra && hold->extra->max_us ? hold->since_us + hold->extra->max_us : FOREVER;
}

/* From when a reservation can count on what the hold has, or FOREVER. It is fixed at the grant. */
static inline int64_t hold_end_us(const struct request *hold)
{
    return hold->yields_to_reservations ? hold->since_us : hold_last_moment_us(hold);
}

static inline enum backfill_kind backfill_kind_of(const struct request *request)
{
    if (request->gives_way == GIVES_WAY_TO_PRIORITY)
        return BACKFILL_BY_YIELDING;
    return request->extra && request->extra->max_us ? BACKFILL_BY_LIMIT : BACKFILL_NEVER;
}

/* Whether a hold that could yield may be in the way at a resource that has waiters. */
static inline bool has_yielders(const struct resource *resource)
{
    const struct resource_state *state = resource->state;
    return (state->rules.per_user && state->pool ? state->pool->state : state)->yielder_count;
}

/* Whether any hold of the waiter's resources, or of their pools, has a known end. */
static inline bool meets_limits(const struct waiter *waiter)
{
    EACH_CLAIM (claim, waiter->request)
        if (whole_of(claim->resource)->state->limited_count)
            return true;
    return false;
}

static inline bool is_paused(const struct arbiter *arbiter)
{
    return arbiter->is_paused;
}

/* Long work is measured in units of about 10 ns, so that no clock is needed. Loops over waiters,
 * holders and members add to `work` as they go, and so does each of the following. */
enum {
    WORK_OF_STEP = 50,
    WORK_OF_EFFECT = 200, /* with what a daemon does about it */
};

static inline void slice_begin(struct arbiter *arbiter, uint64_t extra_work)
{
    uint64_t work = arbiter->options.slice_work;
    arbiter->slice_end = work ? arbiter->work + work + extra_work : UINT64_MAX;
}

/* Call this only with work left to do, and stop if it is true: the arbiter is then behind. */
static inline bool slice_is_over(struct arbiter *arbiter)
{
    bool is_over = arbiter->work >= arbiter->slice_end;
    arbiter->is_behind |= is_over;
    return is_over;
}

/* Makes the request_extra if there is none; NULL when memory is short. */
static inline struct request_extra *request_make_extra(struct request *request)
{
    if (!request->extra)
        request->extra = memory_zeroed(sizeof *request->extra);
    if (request->extra)
        request->extra->request = request;
    return request->extra;
}

/* The first claim of a waiter that only the arbiter's broker can meet, or NULL. */
static inline struct claim *brokered_claim(const struct arbiter *arbiter,
                                           const struct request *request)
{
    if (arbiter->broker) {
        EACH_CLAIM (claim, request)
            if (!inherited_from(claim->resource))
                return claim;
    }
    return NULL;
}

static inline void tell_broker(const struct arbiter *arbiter, const struct request *request,
                               const struct effect *effect)
{
    if (arbiter->broker && request)
        arbiter->broker(arbiter->broker_context, request, effect);
}

static inline void tell_accountant(const struct arbiter *arbiter, const struct request *hold)
{
    if (arbiter->options.account)
        arbiter->options.account(arbiter->options.context, hold);
}

/* For the most frequent effects. A copy of a struct that has just been written stalls the CPU. */
static inline void emit_in_place(struct arbiter *arbiter, struct effect *effect)
{
    arbiter->work += WORK_OF_EFFECT;
    if (effect->request)
        effect->client_context = effect->request->client->context;
    tell_broker(arbiter, effect->request, effect);
    arbiter->options.observe(arbiter->options.context, effect);
}

static inline void emit(struct arbiter *arbiter, struct effect effect)
{
    emit_in_place(arbiter, &effect);
}

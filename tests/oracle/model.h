/* The oracle's own picture of an arbiter, kept from the calls made and the effects seen. It shares
 * no logic with the core: the world is tiny, so every question is answered by brute force. */
#pragma once

#include "core/subscription.h"

enum {
    LOCKS = 4,
    COUNTERS = 2,
    POOLS = 2,
    RESOURCES = LOCKS + COUNTERS + POOLS,
    MEMBERS = 4, /* a lock or a counter is modelled as its own member 0 */
    LABELS = 2,
    GROUPS = 3, /* 0 is no group */
    HOSTS = 2,
    MOST_UNITS = 6,
    CLAIMS = 3,
    CLIENTS = 10,
    USERS = 2,
    LONGEST_LIMIT_TICKS = 12,
    LINGER_TICKS = 3,
    ENTRIES = 64,
    ANY_MEMBER = -1,
    ALL = -1,
    NO_CLIENT = -1,
    UNSTATED = -1,
};

#define TICK_US INT64_C(250000)
#define NEVER INT32_MAX

typedef unsigned member_set;
typedef uint64_t entry_set;

struct model_member {
    unsigned labels;
    unsigned hosts; /* a bit for each label host=... that it has */
    int units;      /* 0: its pool's */
    bool is_drained, is_dirty;
    int set_up_for;
    unsigned set_up_with;                       /* see grouped_members() */
    uint64_t top_token[GROUPS][MOST_UNITS + 1]; /* by group, and by size or count */
};

struct model_resource {
    enum resource_kind kind;
    bool is_defined, is_local;
    member_set members;
    int units, seats, per_user;
    int patience; /* or UNSTATED */
    enum order order;
    enum clean clean;
    struct model_member member[MEMBERS];
};

enum expression {
    NO_EXPRESSION,
    X_OR_Y,
    NOT_X,
    NOT_X_OR_Y,
    EXPRESSION_COUNT,
};

struct model_claim {
    int resource, member, count, size, group;
    unsigned labels;
    enum expression expression;
    unsigned host;   /* a bit for its client's, or 0 */
    unsigned agreed; /* under `same`, a bit for the host that is being tried, or 0 */
};

struct model_share {
    int count; /* 0: none */
    int size, group;
    int is_served; /* the group is a resident's; an int, so that shares have no padding */
};

/* What a client asks for. */
struct wish {
    struct model_claim claims[CLAIMS];
    int claim_count;
    double priority;
    int user;
    int wait_ticks, ttl_ticks, hold_ticks, max_ticks;
    bool has_same; /* its members agree on their hosts */
    bool under_client, can_set_up, drain_on_fail, repairs, cleans;
    bool has_resident, is_resident;
    enum gives_way gives_way;
};

enum entry_state {
    UNUSED,
    WAITER,
    HOLD,
    LINGERING, /* over, but nested holds may still use what it had */
};

struct entry {
    enum entry_state state;
    struct wish wish;
    uint64_t id, token;
    int client;
    struct entry *parent;
    int asked_tick, granted_tick, deadline_tick, stuck_ticks, unused_ticks;
    int limit_tick;        /* of a hold, or NEVER */
    int latest_start_tick; /* of a waiter, as last seen; or NEVER */
    bool is_backfill, yields_to_reservations;
    long asked_step, granted_step;
    long earliest_step; /* from a backlog, it may rank as if it had asked as early as this */
    int overtaken; /* by later or lesser requests for its resources: no fewer than its passes */
    bool may_be_overdue, must_set_up, is_warned, is_revoked;
    bool has_descendant_token;
    enum cause ending; /* how the call under way should end it */
    struct model_share shares[RESOURCES][MEMBERS];
};

struct tally {
    long calls, grants, waits, timeouts, deadlocks, impossible, kept_back, backfills, cleanings,
        residents, failed_allocations;
    int longest_wait_ticks;
};

struct model_observer {
    struct subscription subscription;
    bool is_notified;
    uint64_t digest; /* of the holders, as last listed */
};

struct model {
    struct arbiter *arbiter;
    struct model_resource resources[RESOURCES];
    struct model_observer observers[RESOURCES];
    struct entry entries[ENTRIES];
    struct entry *asking; /* until its id is known */
    struct entry last_ended;
    int tick, paused_until_tick;
    long step; /* counts calls and effects */
    long redefined_step;
    long counted_steps[USERS]
                      [RESOURCES];    /* when a backlog that claims it was first counted; or 0 */
    bool has_drained, has_gone_ahead; /* ever; see judge_backfill.c */
    bool has_shrunk;                  /* a hold has, ever */
    bool is_tracing;
    struct tally *tally;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `each` is being declared
#define EACH_ENTRY(each, model, wanted_state)                                              \
    for (struct entry *each = (model)->entries; each < (model)->entries + ENTRIES; each++) \
        if (each->state == (wanted_state))
// NOLINTEND(bugprone-macro-parentheses)

static inline bool has_member(member_set set, int member)
{
    return set >> member & 1;
}

static inline entry_set only(const struct model *model, const struct entry *entry)
{
    return (entry_set)1 << (entry - model->entries);
}

static inline int units_of(const struct model_resource *resource, int member)
{
    return resource->member[member].units ?: resource->units;
}

/* A bit, or 0 for a client that names no host. */
static inline unsigned host_of(int client)
{
    return client == 0 ? 0 : 1U << client / 4 % HOSTS;
}

static inline int user_of(int client)
{
    return client / 2 % USERS;
}

/* ---- model.c: names and relations ---- */

/* `member` is ignored unless the resource is a pool. */
const char *resource_name(int resource, int member);
const char *group_name(int group);
const char *label_name(int label);
const char *expression_text(enum expression expression);
const char *host_label(int host);

entry_set entries_in(struct model *model, enum entry_state state);
bool claims_resource(const struct entry *entry, int resource);
bool is_ancestor(const struct entry *outer, const struct entry *inner);

/* Whether a hold that encloses `entry` has the member, or with ANY_MEMBER any of the resource. */
bool can_inherit(const struct entry *entry, int resource, int member);
bool draws_on_parent(const struct entry *entry);

/* An inherited resource keeps the members, labels and units that it first had. */
bool has_stale_inheritance(const struct model *model, const struct entry *entry);

/* The holds that cannot end while `waiter` waits. */
entry_set outer_holds(struct model *model, const struct entry *waiter);
entry_set pinned_holds(struct model *model, entry_set waiters);

/* Marks a waiter once enough have overtaken it for it to be overdue. A nested one always may be. */
void note_patience(const struct model *model, struct entry *waiter);

/* A hold is about to give a member back. */
void note_dirt(struct model *model, const struct entry *hold, int resource, int member,
               bool has_failed);

/* Takes an entry out, once no nested hold needs it. */
void retire(struct model *model, struct entry *entry);

/* ---- fit.c: what could be granted ---- */

struct obstacles {
    entry_set holds;
    bool counts_drained, counts_dirty;
    member_set closed; /* these two are for fits_on() */
    int kept_units;
    bool without_set_ups;
    bool doubts_joining; /* a set-up of several members can be joined only whole */
};

bool can_share(struct model_share a, struct model_share b);
member_set suitable_members(const struct model *model, const struct model_claim *claim);
int needed(const struct model *model, const struct model_claim *claim);

/* Whether each of a wish's claims on `resource` can get its own members out of usable[claim]. */
bool can_match(const struct model *model, const struct wish *wish, int resource,
               const member_set *usable);

/* Whether the wish, if it is not NULL, and its user's holds are within the resource's cap. */
bool is_within_cap(struct model *model, int user, const struct wish *wish, int resource,
                   entry_set holds);

/* The wish, with only the members that one host allows. */
struct wish agreeing_on(const struct wish *wish, int host);

bool fits_on(struct model *model, const struct wish *wish, int resource, struct obstacles in_way);
bool fits(struct model *model, const struct wish *wish, struct obstacles in_way);
bool is_possible(struct model *model, const struct wish *wish);

/* A group would rather wait for the member that is being set up for it than set up another. */
bool awaits_set_up(struct model *model, const struct wish *wish);

/* ---- residents.c: set-ups of several members, and residents ---- */

/* A bit for each member of each pool that the hold has for a group. */
unsigned grouped_members(const struct entry *hold);

/* Whether the member has a set-up that the wish could join only on just the members that it has. */
bool must_join_whole(const struct model *model, const struct wish *wish, int resource, int member);

/* The holds that have one of this hold's locks for the same resident. */
entry_set served_with(struct model *model, const struct entry *hold, bool is_resident);

/* Whether the wish might have to wait for a set-up or a resident that is on other members than it
 * could use. */
bool may_not_join(struct model *model, const struct wish *wish);

void judge_joining(struct model *model, const struct entry *hold);
void judge_resident_warning(struct model *model, const struct entry *resident, enum cause cause);
void judge_linger(struct model *model, struct entry *resident);

/* ---- deadlock.c ---- */

/* Inheriting and draining leave room for doubt, so there are two answers. */
entry_set surely_stuck(struct model *model);
entry_set perhaps_stuck(struct model *model);

/* ---- The judge. A broken promise ends the process through convict(). ---- */

void judge_effect(void *context, const struct effect *effect);
void judge_state(struct model *model);
void judge_tick(struct model *model);

/* For a hold that has just been granted, and for a waiter after each call. */
void judge_backfill(struct model *model, const struct entry *hold);
void judge_latest_start(struct model *model, struct entry *waiter, bool is_only_reservation);

/* For a request that was not granted at once. */
void judge_left_waiting(struct model *model, struct entry *waiter);

/* ---- trace.c ---- */

PRINTF_LIKE(2) void trace(const struct model *model, const char *format, ...);
void trace_entry(const struct model *model, const char *heading, const struct entry *entry);
void trace_resource(const struct model *model, int resource);
PRINTF_LIKE(2) _Noreturn void convict(struct model *model, const char *format, ...);

#define REQUIRE(model, condition, ...) ((condition) ? (void)0 : convict(model, __VA_ARGS__))

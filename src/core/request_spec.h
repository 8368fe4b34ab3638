/* The one description of a request: a struct, and a table of its fields. The protocol's keywords,
 * the flags page, the messages between nodes and what is stored all follow from the table.
 *
 * A new option is a member of the struct, a tag at the end of the enum, and a row. Zero must mean
 * what happened without it. Tags are stored and sent, so a released one keeps its number for good.
 */
#pragma once

#include <string.h>

#include "base/fields.h"
#include "core/limits.h"

#define CLAIM_ALL UINT64_MAX
#define DEFAULT_PRIORITY 0.5

/* ---- A claim ---- */

struct claim_spec {
    const char *name;
    const char *group; /* or NULL */
    const char *const *labels;
    size_t label_count;
    uint64_t count; /* 0 is 1; or CLAIM_ALL */
    uint64_t size;
};

enum claim_tag {
    CLAIM_COUNT = 1,
    CLAIM_SIZE,
    CLAIM_GROUP,
};

#define ROW(member, kind) FIELD_OF(struct claim_spec, member, kind)
static const struct field_row CLAIM_ROWS[] = {
    [CLAIM_COUNT] = {ROW(count, NUMBER), CLAIM_ALL, "COUNT", 1, "n|ALL"},
    [CLAIM_SIZE] = {ROW(size, NUMBER), UINT64_MAX, "SIZE", 1, "n"},
    [CLAIM_GROUP] = {ROW(group, TEXT), .keyword = "GROUP", .value = "g"},
};
#undef ROW

static const struct claim_spec DEFAULT_CLAIM = {.count = 1};
static const struct field_table CLAIM_FIELDS = {CLAIM_ROWS, COUNT_OF(CLAIM_ROWS), &DEFAULT_CLAIM};

/* The group of those who only read. What they share is not set up, served or drained for them. */
#define READ_GROUP "read"

static inline bool group_may_write(const char *group)
{
    return group && strcmp(group, READ_GROUP) != 0;
}

/* Whether a claim has nothing but its name. */
static inline bool claim_is_bare(const struct claim_spec *claim)
{
    return claim->count <= 1 && !claim->label_count &&
           fields_are_only(&CLAIM_FIELDS, claim, TAG_BIT(CLAIM_COUNT));
}

/* ---- A request ---- */

/* When a hold is warned that someone wants it. */
enum gives_way {
    GIVES_WAY_NEVER,
    GIVES_WAY_TO_PRIORITY, /* if its end would let a request of higher priority be granted */
    GIVES_WAY_TO_ANYONE,
};

struct past_wait; /* see core/seniority.h */

struct request_spec {
    const struct claim_spec *claims;
    size_t claim_count;

    /* The options. Each has a row below. */
    double priority;
    const char *owner; /* or NULL */
    int64_t wait_us;   /* 0: do not wait; or FOREVER */
    int64_t ttl_us;    /* 0: the hold goes with its client */
    int64_t expect_us; /* 0: unknown */
    int64_t max_us;  /* it lasts no longer, as under a definition's `max`; 0: no limit of its own */
    uint64_t nonce;  /* from nonce_digest(), or 0 */
    uint64_t parent; /* the id of a hold to nest under and draw on, or 0 */
    const char *same; /* its members agree on their labels with this key; or NULL */
    enum gives_way gives_way;
    uint32_t fingerprint; /* of the claims as they were asked, for arbiter_restore(); or 0 */
    bool under_client;    /* nested under all that its client holds, but drawing on none of it */
    bool can_set_up;      /* see arbiter_ready() */
    bool drain_on_fail;
    bool is_admin; /* `top-priority` does not bind it */
    bool repairs;  /* it may have what is drained or dirty; see core/member_state.h */
    bool cleans;   /* it gets only dirty members, which arbiter_ready() makes clean */
    /* See broker_list_outer_members(). Its claims on pools do not take these; or NULL. */
    const char *outer_members;
    const char *backlog;    /* the name of one, see core/rank/backlog.h; or NULL */
    uint64_t backlog_count; /* how many more are left in it */
    bool has_resident;      /* its groups are a resident's; see core/schedule/resident.h */
    int64_t linger_us;      /* if not 0, it is that resident, which stays for so long unused */
    /* See broker_list_outer_yielders(). These holds do not give way to it; or NULL. */
    const char *outer_yielders;
    struct span unknown; /* those of a later release, as it encoded them */

    /* These stay within one process. */
    const struct past_wait *past_wait; /* that it goes on from, or NULL */
    uint64_t front_id; /* its id at a broker, by which `outer_yielders` names it; or 0 */
    void *context;     /* the caller's own; it costs memory */
};

enum request_tag {
    REQUEST_WAIT = 1,
    REQUEST_TTL,
    REQUEST_PRIORITY,
    REQUEST_OWNER,
    REQUEST_NONCE,
    REQUEST_PARENT,
    REQUEST_UNDER_CLIENT,
    REQUEST_EXPECT,
    REQUEST_GIVES_WAY,
    REQUEST_CAN_SET_UP,
    REQUEST_DRAIN_ON_FAIL,
    REQUEST_FINGERPRINT,
    REQUEST_MAX,
    REQUEST_IS_ADMIN,
    REQUEST_REPAIRS,
    REQUEST_CLEANS,
    REQUEST_OUTER_MEMBERS,
    REQUEST_BACKLOG,
    REQUEST_BACKLOG_COUNT,
    REQUEST_SAME,
    REQUEST_HAS_RESIDENT,
    REQUEST_LINGER,
    REQUEST_OUTER_YIELDERS,
};

/* The keywords ID and PARENT take texts, from which the daemon makes `nonce` and `parent`. */
#define ROW(member, kind) FIELD_OF(struct request_spec, member, kind)
static const struct field_row REQUEST_ROWS[] = {
    [TAG_UNKNOWN] = {ROW(unknown, BYTES)},
    [REQUEST_WAIT] = {ROW(wait_us, DURATION), LONGEST_DURATION_US, "WAIT", 0, "ms"},
    [REQUEST_TTL] = {ROW(ttl_us, DURATION), LONGEST_DURATION_US, "TTL", 1, "ms"},
    [REQUEST_PRIORITY] = {ROW(priority, REAL), .keyword = "PRIORITY", .value = "p"},
    [REQUEST_OWNER] = {ROW(owner, TEXT), .keyword = "OWNER", .value = "text"},
    [REQUEST_NONCE] = {ROW(nonce, NUMBER), UINT64_MAX},
    [REQUEST_PARENT] = {ROW(parent, NUMBER), UINT64_MAX},
    [REQUEST_UNDER_CLIENT] = {ROW(under_client, FLAG), true, "NESTED"},
    [REQUEST_EXPECT] = {ROW(expect_us, DURATION), LONGEST_DURATION_US, "EXPECT", 0, "ms"},
    [REQUEST_GIVES_WAY] = {ROW(gives_way, FLAG), GIVES_WAY_TO_ANYONE, "YIELD"},
    [REQUEST_CAN_SET_UP] = {ROW(can_set_up, FLAG), true, "SETUP"},
    [REQUEST_DRAIN_ON_FAIL] = {ROW(drain_on_fail, FLAG), true, "DRAIN-ON-FAIL"},
    [REQUEST_FINGERPRINT] = {ROW(fingerprint, NUMBER), UINT32_MAX},
    [REQUEST_MAX] = {ROW(max_us, DURATION), LONGEST_DURATION_US, "MAX", 1, "ms"},
    [REQUEST_IS_ADMIN] = {ROW(is_admin, FLAG), true},
    [REQUEST_REPAIRS] = {ROW(repairs, FLAG), true, "REPAIR"},
    [REQUEST_CLEANS] = {ROW(cleans, FLAG), true, "CLEAN"},
    [REQUEST_OUTER_MEMBERS] = {ROW(outer_members, TEXT)},
    [REQUEST_BACKLOG] = {ROW(backlog, TEXT), .keyword = "BACKLOG", .value = "name"},
    [REQUEST_BACKLOG_COUNT] = {ROW(backlog_count, NUMBER), LARGEST_NUMBER, "QUEUED", 0, "n"},
    [REQUEST_SAME] = {ROW(same, TEXT), .keyword = "SAME", .value = "key"},
    [REQUEST_HAS_RESIDENT] = {ROW(has_resident, FLAG), true, "RESIDENT"},
    [REQUEST_LINGER] = {ROW(linger_us, DURATION), LONGEST_DURATION_US, "LINGER", 1, "ms"},
    [REQUEST_OUTER_YIELDERS] = {ROW(outer_yielders, TEXT)},
};
#undef ROW

static const struct request_spec DEFAULT_REQUEST = {.priority = DEFAULT_PRIORITY,
                                                    .wait_us = FOREVER};
static const struct field_table REQUEST_FIELDS = {REQUEST_ROWS, COUNT_OF(REQUEST_ROWS),
                                                  &DEFAULT_REQUEST};

/* Whether the request gives no option but those in `allowed`. A fast path says so what it can
 * serve, and any option that is added later takes the ordinary way. */
UNROLLED bool request_gives_only(const struct request_spec *spec, tag_set allowed)
{
    return fields_are_only(&REQUEST_FIELDS, spec, allowed);
}

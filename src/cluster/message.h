/* What nodes say to one another. The *requester* is the node whose client made a request, and a
 * *home request* is what the request needs from one home. ASK and HOLD state the whole of a home
 * request, so either may be repeated. That is all it takes to recover from a broken link or a
 * change of homes. */
#pragma once

#include "wire/codec.h"

enum message_kind {
    MESSAGE_HELLO, /* opens a conversation: see cluster/state/peers.h */

    /* The sender has stated all its home requests and, unless `id` is 0, its whole part of the
     * holds of the dead node `id`. A `text` vetoes a proposal. */
    MESSAGE_SYNCED,

    /* From a requester to a home: */
    MESSAGE_ASK,     /* a new `attempt` declines the last one's offer */
    MESSAGE_HOLD,    /* the request is granted, with these shares */
    MESSAGE_RELEASE, /* `cause` is CAUSE_RELEASED, CAUSE_FAILED or, with no grant, CAUSE_CANCELLED
                      */

    /* From a home to a requester: */
    MESSAGE_OFFER,
    MESSAGE_QUEUED,   /* there is no offer yet, nor word of a duplicate to come; see `standing` */
    MESSAGE_PASSED,   /* by `passer`; by this home's count that makes `terms.passes` */
    MESSAGE_WARN,     /* a waiter wants this: close the sub-token, and send HOLD once granted */
    MESSAGE_DISPLACE, /* a hold that gives way to higher priorities is wanted by one */
    MESSAGE_REFUSE,   /* for `cause` and `text`; the home has forgotten the request */

    /* Before a home says "busy", it makes sure that no release is on its way: */
    MESSAGE_CHECK,
    MESSAGE_CHECKED,

    /* For a request with a nonce; see cluster/home/duplicates.h: */
    MESSAGE_INQUIRE, /* from a home: your request has this `duplicate` */
    MESSAGE_KNOWN, /* to the duplicate's node: that request lives here, and is of the user `text` */

    /* In search of deadlocks: */
    MESSAGE_PROBE,
    MESSAGE_REPORT,
    MESSAGE_DEADLOCK,

    /* So that a node's holds are known after its death; see cluster/requester/witness.h: */
    MESSAGE_COPY,    /* to a witness: as HOLD, of what the sender's own home has offered it */
    MESSAGE_COPIED,  /* the answer, if the copy had TERMS_CONFIRMS */
    MESSAGE_DISCARD, /* the copy is no longer needed */
    MESSAGE_ORPHAN,  /* to a home: as HOLD, of one share that the dead node may have granted */

    MESSAGE_KINDS
};

enum terms_flag {
    TERMS_SPANS = 1 << 0,        /* the request has other homes, so an offer may be declined */
    TERMS_TRYING = 1 << 1,       /* its wait has passed: refuse it unless it can be offered now */
    TERMS_SETS_UP = 1 << 2,      /* it can set up; in an offer or a hold, it must */
    TERMS_IS_RECLAIMED = 1 << 3, /* only its holder vouches for it */
    TERMS_WAITS_ELSEWHERE = 1 << 4, /* keep its place, but offer it nothing */
    TERMS_CANNOT_RESERVE = 1 << 5,  /* at another home, so it reserves nothing here */
    TERMS_CONFIRMS = 1 << 6,        /* in an offer: send HOLD if the request is granted */
    TERMS_HAS_FAILED = 1 << 7,      /* in a hold: it has, or a hold that drew on it */
    TERMS_ABANDONS_SET_UP = 1 << 8, /* it ended before it was ready, and nested holds keep it */
    TERMS_IS_WARNED = 1 << 9,       /* in a hold: it is to end, so no other need yield instead */
};

/* In the id of a home request that is, or will be once granted, a sub-token. */
#define SUB_TOKEN_BIT (UINT64_C(1) << 63)

/* What a home needs to know of a request, besides its options. */
struct home_terms {
    uint64_t flags;
    uint64_t nonce;      /* of a request that has not ended, or 0 */
    int64_t waited_us;   /* or, of a hold, how long it has been held */
    int64_t arrival_us;  /* by the requester's time of day; it only decides races between offers */
    uint64_t overdue;    /* the logical time at which some home first reserved for it, or 0 */
    int64_t start_in_us; /* the latest start of its reservation at all homes, or FOREVER */
    uint32_t passes;     /* at all homes, if it spans them */
    uint32_t patience;   /* the least of its resources, likewise */
};

/* What keeps a home from making an offer. A request waits at the home that names the greatest. */
enum obstacle {
    OBSTACLE_NONE,   /* or only offers that lose the race with this request */
    OBSTACLE_OUTAGE, /* the home cannot decide yet, or has not answered */
    OBSTACLE_OFFER,
    OBSTACLE_HOLD,         /* or a reservation, a cap or a drain */
    OBSTACLE_ORDERED_HOLD, /* the same, at a resource that was given an order to rank by */
};

enum home_reservation {
    RESERVATION_NONE,
    RESERVATION_MADE,
    RESERVATION_BEHIND, /* the request is overdue, but waits for an earlier one's reservation */
};

/* How a request that spans homes stands at one of them. */
struct home_standing {
    enum obstacle obstacle;
    enum home_reservation reservation;
    int64_t start_us; /* with RESERVATION_MADE, when it will have room there at the latest */
};

/* Nodes share no clock, so a message gives a time as the span from its sending. */
static inline int64_t time_until_us(int64_t at_us, int64_t now_us)
{
    return at_us == FOREVER ? FOREVER : LARGER(at_us - now_us, 0);
}

static inline int64_t time_after_us(int64_t now_us, int64_t span_us)
{
    return span_us > LONGEST_DURATION_US ? FOREVER : now_us + span_us;
}

/* A kind uses the fields that it needs, and the rest are zero. */
struct message {
    enum message_kind kind;
    uint64_t epoch;
    uint64_t clock; /* no token that the sender has seen is greater */
    uint64_t id, attempt, token;
    uint64_t duplicate; /* the id of another request with the same nonce */
    uint64_t passer;    /* the id of the request that was granted, if it spans homes; or 0 */
    enum cause cause;
    struct home_terms terms;
    struct home_standing standing;
    struct identity identity; /* of the request's client */
    struct span options;      /* from put_options(), without those that only the front acts on */
    struct span claims;       /* or shares */
    struct span wants;        /* the keys of all that the request claims, 8 bytes each */
    struct span blocks;       /* and of all that will not come free while it waits */
    struct span body;         /* a report */
    const char *text;
};

const char *message_name(enum message_kind kind);

void message_write(const struct message *message, struct buffer *out);

/* The message points into `bytes`. Fields that a later release added are skipped, and its new kinds
 * are read as they are, from MESSAGE_KINDS up. */
bool message_read(struct message *message, struct span bytes);

/* Lists of keys, as in `wants` and `blocks`. */
void keys_add(struct buffer *keys, uint64_t key);
void keys_sort(struct buffer *keys); /* and drops repeats */

/* Both must be sorted. */
bool keys_meet(struct span a, struct span b);

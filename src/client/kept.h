/* The locks that a client keeps for reuse (see wire/keep.h), and its guess at which are worth it.
 */
#pragma once

#include "client/hold.h"
#include "wire/keep.h"
#include "wire/page_spin.h"

/* A request that was made lately. */
struct kept {
    struct keep keep; /* with no flags unless it is kept */
    uint64_t number;  /* the last that was taken */
    uint64_t digest, used_at;
    bool is_held;
    struct buffer names; /* as in struct texts */
    size_t name_count;
};

struct keeping {
    struct kept recent[KEEPS_PER_CLIENT];
    size_t kept_count;
    uint64_t use_count;
    struct spin backoff; /* from new names, and from locks that bounce between clients */
    long tick;           /* of the coarse clock, when the arbiter was last known to be alive */
    int64_t tick_us;
};

/* Call it before making a request. */
void kept_refresh(allot_client *client);

/* Grants a new request from what is kept. If not, it may set the hold's `wish`. */
bool kept_take(allot_hold *hold);

/* Follows the grant of a hold with a wish, if the arbiter lent `count` numbers. */
void kept_begin(allot_hold *hold, struct keep_flags *flags, uint64_t count);

/* False if the hold must be released in the ordinary way. */
bool kept_release(allot_hold *hold, enum cause cause);

/* For when the flags are gone. Holds go on as ordinary ones. */
void kept_drop_all(allot_client *client);
void kept_free(allot_client *client);

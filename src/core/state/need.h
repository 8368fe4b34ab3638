/* What a claim asks of its resource, and with whom it may share. */
#pragma once

#include "core/state/model.h"

const struct need *need_create(struct arbiter *arbiter, const struct claim_spec *spec,
                               bool has_resident, struct failure *failure);

/* A copy that asks for `count`, which may be CLAIM_ALL; NULL when memory is short. */
const struct need *need_with_count(const struct need *need, uint64_t count);

/* Sets `host` and `same`, which may be NULL, and so may replace `*need`. False when memory is
 * short. */
bool need_narrow(struct arbiter *arbiter, const struct need **need, const char *host,
                 const char *same);

void need_free(struct arbiter *arbiter, const struct need *need);

/* Whether two claims may be on one lock together, room allowing. */
static inline bool needs_share(const struct need *a, const struct need *b)
{
    if (a->resident && a->resident == b->resident)
        return a->size == b->size;
    return a->group == b->group && (a->group || (a->size && b->size));
}

static inline bool need_is_exclusive(const struct need *need)
{
    return !named_group(need) && !need->size;
}

/* Whether all who can be on a lock beside `outer` can be there beside `inner` instead. */
static inline bool need_covers(const struct need *outer, const struct need *inner)
{
    return need_is_exclusive(outer) ||
           (outer->group == inner->group && outer->resident == inner->resident &&
            outer->size == inner->size);
}

/* Whether two needs differ in nothing but which group they name. */
bool needs_are_alike(const struct need *a, const struct need *b);

/* Whether two needs differ in nothing but their counts. */
bool needs_ask_the_same_members(const struct need *a, const struct need *b);

/* Needs that are alike have the same hash. */
uint64_t need_hash(const struct need *need, uint64_t seed);

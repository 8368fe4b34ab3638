/* Who holds what. It records shares as they are taken and given back, and decides nothing. */
#pragma once

#include "core/state/model.h"

/* The units that a share takes of its counter or member. */
static inline uint64_t share_amount(const struct claim *share)
{
    return kind_of(share->resource) == KIND_COUNTER ? share->need->count : share->need->size;
}

/* The first share of `lock`, other than `except`, that is of this resident or one of its jobs. */
const struct claim *holders_find_resident(const struct resource *lock,
                                          const struct symbol *resident,
                                          const struct claim *except);

/* Puts a share among the holders of its resource, or takes it out. */
void holders_add(struct arbiter *arbiter, struct claim *share);
void holders_remove(struct arbiter *arbiter, struct claim *share);

/* Call this with -1 before a hold's limit, warning or way of yielding changes, and with 1 after. */
void holders_count_terms(struct arbiter *arbiter, const struct request *hold, int64_t change);

typedef bool share_filter(struct arbiter *arbiter, const struct claim *share);

/* Warns a hold, unless it has already been warned for this cause or a graver one. */
void holders_warn(struct arbiter *arbiter, struct request *hold, enum cause cause);

/* Tells the subscribers of a resource that has a resource_state that its holders have changed. */
void holders_notify(const struct resource *resource);

/* Who holds what. It records shares as they are taken and given back, and decides nothing. */
#pragma once

#include "core/model.h"

/* The units that a share takes of its counter or member. */
static inline uint64_t share_amount(const struct claim *share)
{
    return kind_of(share->resource) == KIND_COUNTER ? share->need->count : share->need->size;
}

/* Puts a request among the holders of all that was chosen for it. */
void ledger_take(struct arbiter *arbiter, struct request *hold);

/* Gives back the shares for which `goes` is true, or all if it is NULL. Returns whether any are
 * left. */
typedef bool share_filter(struct arbiter *arbiter, const struct claim *share);
bool ledger_give(struct arbiter *arbiter, struct request *hold, share_filter *goes);

/* Records the first cause for which a hold is warned, or a graver one. */
void ledger_warn(struct arbiter *arbiter, struct request *hold, enum cause cause);

/* Counts the holders of a lock that has just got its detail. */
void ledger_catch_up(struct resource *lock);

/* The record of what is set aside, and for whom. overdue.c decides when. */
#pragma once

#include "core/model.h"

/* Sets aside what the last trial chose for the waiter. */
void aside_make(struct waiter *waiter);

void aside_lift(struct arbiter *arbiter, struct waiter *waiter);

/* If a waiter on the member's pool can use it now, it is set aside in place of one that the waiter
 * cannot use yet. Returns that one, or NULL. */
struct resource *aside_trade(struct arbiter *arbiter, struct resource *member);

/* The locks or members that are set aside for a place. */
struct resource *const *aside_locks(const struct place *place, size_t *count);

/* Finds deadlocks. Only nested waiters hold anything, so only they can wait for good. */
#pragma once

#include "core/fit/fit.h"

typedef void outer_visitor(struct request *hold, void *context);

/* The holds that cannot end before this waiter is granted. */
void deadlock_visit_outer(const struct waiter *waiter, outer_visitor *visit, void *context);

/* Counts a waiter's outer holds as stuck (+1), or no longer (-1). All counts are 0 between calls
 * from outside this file and nested_waiters.c. */
void deadlock_stick(const struct waiter *waiter, int change);

/* A world in which every hold has ended that is not stuck, and nothing is reserved. */
struct trial deadlock_trial(struct arbiter *arbiter, const struct waiter *waiter);

/* Lists the nested waiters, by `among_changed`, in an order in which all can be granted, each once
 * the holds around those before it have ended, and numbers their `round` from 1. If there is no
 * such order it refuses one waiter, naming the cycle, and returns false. */
bool deadlock_check(struct arbiter *arbiter, struct list *in_order);

/* The `allows` of deadlock_trial(). A dirty member is cleaned only after its last holder has gone,
 * so a stuck holder keeps out even a waiter that it could share with. */
bool deadlock_allows(const struct trial *trial, const struct resource *resource,
                     const struct need *need);

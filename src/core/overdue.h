/* The rule that keeps every order from starving anyone: passing, and setting aside. */
#pragma once

#include "core/fit.h"

/* A waiter that has its places can be passed, or is overdue already; and the reverse. */
void overdue_enter(struct arbiter *arbiter, struct waiter *waiter);
void overdue_leave(struct arbiter *arbiter, struct waiter *waiter);

/* `hold` has just been granted. */
void overdue_pass(struct arbiter *arbiter, const struct request *hold);

/* Makes a waiter overdue at once, with the given seniority if that is greater than its own. */
void overdue_hurry(struct arbiter *arbiter, struct waiter *waiter, uint64_t seniority);

/* Looks at one overdue waiter whose prospects have changed. False if there is none. */
bool overdue_review(struct arbiter *arbiter);

/* Sets aside what the last trial chose for an overdue waiter; and the reverse. */
void overdue_begin(struct arbiter *arbiter, struct waiter *waiter);
void overdue_displace(struct arbiter *arbiter, struct waiter *waiter);

/* Room has come free on a lock: a pool's overdue waiter takes it in place of a busy member. */
void overdue_offer(struct arbiter *arbiter, struct resource *lock);

/* Whether a more senior waiter is next on the resource, so that this one may not begin there. */
bool overdue_is_held_back(const struct waiter *waiter, const struct resource *wanted);

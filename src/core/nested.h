/* Waiters that are nested under holds, and how they get past those who set aside. */
#pragma once

#include "core/model.h"

bool nested_has_outer_holds(const struct request *request);

/* A request begins or ceases to wait; these do nothing unless it is nested. */
void nested_enter(struct arbiter *arbiter, struct waiter *waiter);
void nested_leave(struct arbiter *arbiter, struct waiter *waiter);

/* Breaks a deadlock, or lets nested waiters set aside. False if nothing has changed for them. */
bool nested_review(struct arbiter *arbiter);

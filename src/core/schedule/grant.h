/* Granting a request, and keeping the time of the hold that it becomes. */
#pragma once

#include "core/state/model.h"

/* With the members that the last trial chose. */
void hold_grant(struct arbiter *arbiter, struct request *request, uint64_t token);

/* Puts a request that has its token among the holders. */
void hold_take(struct arbiter *arbiter, struct request *hold);

/* The share's lock has been set up. Has the waiters that may now join it looked at. */
void hold_offer_set_up(struct arbiter *arbiter, const struct claim *share);

void hold_renew(struct arbiter *arbiter, struct request *hold);
void hold_attach(struct arbiter *arbiter, struct request *hold, struct client *client);

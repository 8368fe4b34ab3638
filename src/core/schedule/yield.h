/* Holds that give way: they are warned when their end would let a waiter in. */
#pragma once

#include "core/state/model.h"

/* Nothing more can be granted at this queue as things are. */
void yield_review(struct arbiter *arbiter, struct queue *queue);

/* A waiter may need no hold to yield because enough are ending anyway. It then counts on its other
 * resources to stay as they are. This has such waiters reviewed when one of those has changed. */
void yield_note_change(struct arbiter *arbiter, struct queue *queue);

/* A waiter is about to leave its queues. */
void yield_note_departure(struct arbiter *arbiter, struct waiter *waiter);

/* A waiter has just been parked. Has its queue reviewed, unless that would be of no use to it. */
void yield_note_arrival(struct arbiter *arbiter, const struct waiter *waiter);

/* Where holds meet turns: each holder of an overbooked counter is an agent of core/overbook. */
#pragma once

#include "core/model.h"

static inline bool is_overbooked(const struct resource *resource)
{
    return resource && resource->detail && resource->detail->rules.is_overbooked;
}

/* These three are for a claim on an overbooked counter. */
bool turn_check_claim(const struct claim *claim, struct failure *failure);
void turn_join(struct arbiter *arbiter, const struct claim *share);
void turn_leave(struct arbiter *arbiter, const struct claim *share);

/* The hold has been put back after a restart, and may be in the middle of a step. */
void turn_presume_working(const struct request *hold);

/* The hold is ending. A step that it has begun counts as using a unit. */
void turn_abandon(struct arbiter *arbiter, const struct request *hold);

/* The resource's definition has been replaced or removed. */
void turn_follow_definition(struct arbiter *arbiter, struct detail *detail);

/* A step of settle(): acts on what has happened at one counter. False if nothing has. */
bool turn_review(struct arbiter *arbiter);

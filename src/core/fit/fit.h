/* Whether a whole request fits, in the world of a trial. */
#pragma once

#include "core/fit/conflict.h"

/* A claim that cannot be met, or NULL if all can. Then each claim on a pool has its members in
 * its selection, until the next trial. */
struct claim *fit_obstacle(struct trial *trial);

/* The claim has been matched with `member`, which is being set up. Returns a claim that must wait,
 * or NULL once other members have been chosen. */
struct claim *fit_wait_for_set_up(struct trial *trial, struct claim *claim,
                                  const struct resource *member);

/* Whether one of the request's claims fits, leaving the others aside. */
bool fit_alone(struct trial *trial, struct claim *claim);

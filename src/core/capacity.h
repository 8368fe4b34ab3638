/* Trying a request against the definitions alone, whoever holds or waits. */
#pragma once

#include "core/arbiter.h"

/* A bound on how many such requests can be held at once, which is LARGEST_NUMBER if nothing bounds
 * it. 0 if it fails as arbiter_ask() would fail it for being invalid or impossible. */
uint64_t arbiter_capacity(struct arbiter *arbiter, const struct request_spec *spec,
                          struct failure *failure);

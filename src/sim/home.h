/* The product's arbiter, ready for use, with one client that asks on behalf of everyone. */
#pragma once

#include "core/view.h"

struct home {
    struct arbiter *arbiter;
    struct client *client;
};

/* Close it even after a failure. */
bool home_open(struct home *home, const struct arbiter_options *options,
               const struct definition_change *definitions, struct failure *failure);

void home_close(struct home *home);

/* A lock's name for a number. */
struct lock_name {
    char text[12];
};

struct lock_name lock_name(uint32_t number);

/* The daemon's status as people read it. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* `address` is the one that answered. */
void status_tables(struct buffer *out, json_t *status, const char *address);

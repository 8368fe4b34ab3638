/* The lines of `allot why`. The first stands alone, and the others are indented under it. */
#pragma once

#include "core/view.h"

struct why {
    const struct arbiter *arbiter;
    const char *tag; /* an id is shown as TAG-NUMBER */
    struct buffer *out;
};

/* `id` is the number that `subject` has if it looks like an id, or 0. */
bool why_explain(const struct why *why, const char *subject, uint64_t id, struct failure *failure);

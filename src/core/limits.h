/* The sizes that the arbiter accepts. Anything over is refused by name. */
#pragma once

#include <stdint.h>

enum {
    LONGEST_NAME = 1024, /* in bytes; also of a group, a label and an owner */
    MOST_CLAIMS = 1024,
    MOST_LABELS = 64, /* of a claim or a member */
    MOST_MEMBERS = 65536,
    MOST_VARIABLES = 64, /* of a member */
    LONGEST_VALUE = 4096,
    DEEPEST_NESTING = 256,
    MOST_SET_UP = 131072, /* locks whose set-up is remembered */
};

/* Units, counts, sizes and tokens stay exact in languages whose numbers are doubles. */
#define LARGEST_NUMBER ((UINT64_C(1) << 53) - 1)

/* A hundred years, so that sums of times cannot overflow. */
#define LONGEST_DURATION_US (INT64_C(100) * 366 * 24 * 3600 * 1000000)

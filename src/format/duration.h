/* Durations: seconds (0.5), or numbers with the units us, ms, s, m, h and d (1h30m). */
#pragma once

#include "base/failure.h"

/* From 0 to LONGEST_DURATION_US. A fraction of a microsecond counts as a whole one. */
bool duration_parse(const char *text, int64_t *duration_us, struct failure *failure);

struct duration_text {
    char text[48];
};

/* For people, cut to what matters: 250ms, 1.5s, 4m10s, 2d3h. */
struct duration_text duration_brief(int64_t duration_us);

/* For files: duration_parse() reads it back as it was. */
struct duration_text duration_exact(int64_t duration_us);

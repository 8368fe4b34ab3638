/* Numbers and times as spreadsheets write them. Each function may change `text`. */
#pragma once

#include "base/failure.h"

struct number_style {
    char decimal_mark;
    bool is_stated; /* by the user; otherwise it is a guess from the file's separator */
};

/* Seconds, a duration with units, H:MM:SS, or NUMBER*DURATION. */
bool cell_duration(char *text, struct number_style style, int64_t *duration_us,
                   struct failure *failure);

/* A duration, or a date and time in ISO 8601, which counts from 1970. */
bool cell_time(char *text, struct number_style style, int64_t *time_us, struct failure *failure);

/* From 0 to 1, or a percentage. */
bool cell_share(char *text, struct number_style style, double *share, struct failure *failure);

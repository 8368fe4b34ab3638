/* Numbers as users type them, whatever the locale. */
#pragma once

#include "base/failure.h"

/* Decimal digits alone, up to LARGEST_NUMBER. */
bool number_parse(const char *text, uint64_t *number, struct failure *failure);

/* A finite real number. */
bool real_parse(const char *text, double *real, struct failure *failure);

/* A real number from 0 to 1, such as a priority. */
bool share_parse(const char *text, double *share, struct failure *failure);

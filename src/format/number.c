#include "format/number.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/limits.h"

bool number_parse(const char *text, uint64_t *number, struct failure *failure)
{
    if (!*text || text[strspn(text, "0123456789")])
        return fail(failure, FAILURE_INVALID, "\"%.64s\" is not a whole number; use digits alone",
                    text);
    *number = strtoull(text, NULL, 10);
    return *number <= LARGEST_NUMBER ||
           fail(failure, FAILURE_LIMIT, "%.64s is over the limit of %" PRIu64, text,
                LARGEST_NUMBER);
}

bool real_parse(const char *text, double *real, struct failure *failure)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return fail_memory(failure);
    char *end = NULL;
    *real = strtod_l(text, &end, plain);
    freelocale(plain);
    return (end > text && !*end && isfinite(*real)) ||
           fail(failure, FAILURE_INVALID, "\"%.64s\" is not a number such as 0.25", text);
}

bool share_parse(const char *text, double *share, struct failure *failure)
{
    return (real_parse(text, share, NULL) && *share >= 0 && *share <= 1) ||
           fail(failure, FAILURE_INVALID, "\"%.64s\" is not a number from 0 to 1, such as 0.25",
                text);
}

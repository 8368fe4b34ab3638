#include "base/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

bool fail(struct failure *failure, enum failure_kind kind, const char *format, ...)
{
    if (!failure)
        return false;

    char text[sizeof failure->text];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof text)
        memcpy(text + text_cut(text, sizeof text - sizeof "..."), "...", sizeof "...");

    failure->kind = kind;
    memcpy(failure->text, text, strlen(text) + 1);
    return false;
}

bool fail_memory(struct failure *failure)
{
    return fail(failure, FAILURE_MEMORY, "out of memory");
}

void invariant_broken(const char *condition, const char *file, int line)
{
    fprintf(stderr, "allot: %s:%d: invariant broken: %s\n", file, line, condition);
    abort();
}

#include "cli/output.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void say(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct buffer line = {0};
    text_add_plain(&line, text);
    fprintf(stderr, "allot: %s\n", line.failed ? "out of memory" : buffer_text(&line));
    buffer_free(&line);
}

bool output_write(struct buffer *text, struct failure *failure)
{
    bool is_written =
        text->failed
            ? fail_memory(failure)
            : (fputs(buffer_text(text), stdout) >= 0 && fflush(stdout) == 0) ||
                  fail(failure, FAILURE_SYSTEM, "cannot write to stdout: %s", strerror(errno));
    buffer_free(text);
    return is_written;
}

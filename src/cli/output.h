/* What the command prints. */
#pragma once

#include "base/buffer.h"
#include "base/failure.h"

/* One line on stderr, after "allot: ", with any control characters spelled out. */
PRINTF_LIKE(1) void say(const char *format, ...);

/* Writes `text` to stdout as it is, and frees it. */
bool output_write(struct buffer *text, struct failure *failure);

/* Users' text: checking it, showing it, and guessing what was meant. */
#pragma once

#include "base/buffer.h"

/* Whether `text` is UTF-8 with no control characters. */
bool text_is_plain(const char *text, size_t length);

/* Adds `text` with control characters and stray bytes spelled as \xNN, safe for a terminal. */
void text_add_plain(struct buffer *buffer, const char *text);

/* The greatest length up to `length` that splits no character. `text` is at least that long. */
size_t text_cut(const char *text, size_t length);

/* The length of the byte order mark with which `text` begins, or 0 if it has none. */
size_t text_byte_order_mark(const char *text);

/* NULL counts as the empty text. */
bool text_equals(const char *a, const char *b);

/* Cuts the spaces off both ends, in place. */
char *text_trim(char *text);

/* "Did you mean": start with {.typed = ...}, consider each word, then read `nearest`. */
struct suggestion {
    const char *typed;
    const char *nearest; /* NULL while nothing is near */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *word);

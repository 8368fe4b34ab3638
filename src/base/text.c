#include "base/text.h"

#include <string.h>

enum {
    LONGEST_SUGGESTION = 64
};

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The length of the plain character at `text`, or 0. libc's decoder would follow the locale of
 * whatever program liballot is in. */
static size_t plain_character(const char *text, size_t length)
{
    unsigned char lead = (unsigned char)text[0];
    if (lead < 0x80)
        return lead >= ' ' && lead != 0x7f;

    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || size > length)
        return 0;
    uint32_t code = lead & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if (!is_continuation(text[i]))
            return 0;
        code = code << 6 | ((unsigned char)text[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[size] && code <= 0x10ffff && !is_surrogate ? size : 0;
}

/* Checks eight bytes at once: none is below a space, and none is DEL or above. */
static bool is_plain_ascii(const char *text)
{
    const uint64_t each = UINT64_MAX / 0xff;
    uint64_t bytes;
    memcpy(&bytes, text, sizeof bytes);
    return (((bytes - each * ' ') | (bytes + each) | bytes) & each * 0x80) == 0;
}

bool text_is_plain(const char *text, size_t length)
{
    size_t at = 0;
    while (at + 8 <= length && is_plain_ascii(text + at))
        at += 8;
    if (length >= 8 && at + 8 > length && is_plain_ascii(text + length - 8))
        return true;
    for (size_t size = 0; at < length; at += size) {
        size = plain_character(text + at, length - at);
        if (size == 0)
            return false;
    }
    return true;
}

void text_add_plain(struct buffer *buffer, const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        size_t size = plain_character(text, (size_t)(end - text));
        if (size)
            buffer_add(buffer, text, size);
        else
            buffer_printf(buffer, "\\x%02x", (unsigned char)*text);
        text += size ? size : 1;
    }
}

size_t text_cut(const char *text, size_t length)
{
    while (length > 0 && is_continuation(text[length]))
        length--;
    return length;
}

size_t text_byte_order_mark(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

bool text_equals(const char *a, const char *b)
{
    return strcmp(a ?: "", b ?: "") == 0;
}

char *text_trim(char *text)
{
    text += strspn(text, " ");
    for (size_t length = strlen(text); length > 0 && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    return text;
}

static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* Each insertion, deletion, change or swap of neighbours costs 1; letter case costs nothing. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t cost[LONGEST_SUGGESTION + 1][LONGEST_SUGGESTION + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            int best = (int)(i + j);
            if (i > 0 && j > 0) {
                best = cost[i - 1][j - 1] + (lower(a[i - 1]) != lower(b[j - 1]));
                best = SMALLER(best, SMALLER(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = SMALLER(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *word)
{
    size_t typed_length = strlen(suggestion->typed), length = strlen(word);
    size_t allowed = typed_length < 5 ? 1 : 2;
    if (LARGER(typed_length, length) > LONGEST_SUGGESTION || length > typed_length + allowed ||
        typed_length > length + allowed)
        return;
    size_t distance = edit_distance(suggestion->typed, typed_length, word, length);
    if (distance <= allowed && distance < length &&
        (!suggestion->nearest || distance < suggestion->distance)) {
        suggestion->nearest = word;
        suggestion->distance = distance;
    }
}

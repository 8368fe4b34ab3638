/* RESP, as the daemon reads requests and as the library reads replies. */
#include "fuzz.h"
#include "wire/resp.h"

typedef enum resp_progress scanner(struct resp_scan *scan, const char *bytes, size_t length,
                                   struct failure *failure);

/* The length of the first message, or 0. How the bytes arrive must make no difference. */
static size_t scan_first(scanner *scan, const char *bytes, size_t size)
{
    struct failure failure = {0};
    struct resp_scan at_once = {0}, by_pieces = {0};
    enum resp_progress expected = scan(&at_once, bytes, size, &failure), progress = RESP_PARTIAL;
    size_t piece = 1 + size % 3;
    for (size_t arrived = 0; arrived < size && progress == RESP_PARTIAL;) {
        INVARIANT(expected != RESP_WHOLE || resp_least_size(&by_pieces) <= at_once.length);
        arrived = SMALLER(arrived + piece, size);
        progress = scan(&by_pieces, bytes, arrived, NULL);
    }
    INVARIANT(progress == expected);
    if (progress == RESP_BROKEN)
        check_failure(&failure);
    if (progress != RESP_WHOLE)
        return 0;
    INVARIANT(at_once.length == by_pieces.length && at_once.length && at_once.length <= size);
    return at_once.length;
}

static struct buffer rewrite_request(const char *bytes, size_t length)
{
    char *request = exact_copy(bytes, length);
    struct buffer out = {0};
    struct resp_words words = resp_words_of(request, length);
    resp_add_array(&out, words.left);
    for (struct resp_word word; (word = resp_next_word(&words)).text;) {
        INVARIANT(!word.text[word.length]);
        INVARIANT(resp_word_is(word, "PING") ==
                  (word.length == 4 && strcasecmp(word.text, "ping") == 0));
        resp_add_bytes(&out, word.text, word.length);
    }
    free(request);
    return out;
}

static void walk_request(const char *bytes, size_t length)
{
    struct buffer once = rewrite_request(bytes, length);
    INVARIANT(scan_first(resp_scan_request, once.bytes, once.length) == once.length);
    struct buffer twice = rewrite_request(once.bytes, once.length);
    INVARIANT(once.length == twice.length && memcmp(once.bytes, twice.bytes, once.length) == 0);
    buffer_free(&once);
    buffer_free(&twice);
}

/* The walk must end where the scan did. */
static void walk_reply(const char *bytes, size_t length)
{
    char *reply = exact_copy(bytes, length);
    struct resp_reader reader = {reply, reply + length};
    struct resp_value value = resp_read(&reader);
    if (value.type == RESP_ERROR) {
        struct failure failure = {0};
        resp_read_failure(value.text, &failure);
        INVARIANT(failure.kind != FAILURE_NONE);
    }
    resp_skip(&reader, value);
    INVARIANT(reader.at == reader.end);
    free(reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *text = (const char *)bytes;
    for (size_t at = 0, length; (length = scan_first(resp_scan_request, text + at, size - at));
         at += length)
        walk_request(text + at, length);
    for (size_t at = 0, length; (length = scan_first(resp_scan_reply, text + at, size - at));
         at += length)
        walk_reply(text + at, length);
    return 0;
}

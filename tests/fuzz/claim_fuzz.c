/* Claims and durations as they are typed. Each line is a request, with tabs between its words. */
#include "format/claim.h"
#include "format/duration.h"
#include "fuzz.h"

enum {
    MOST_WORDS = 8
};

static void try_duration(const char *word)
{
    struct failure failure = {0};
    int64_t duration_us, again_us;
    if (!duration_parse(word, &duration_us, &failure)) {
        check_failure(&failure);
        return;
    }
    INVARIANT(0 <= duration_us && duration_us <= LONGEST_DURATION_US);
    INVARIANT(duration_parse(duration_exact(duration_us).text, &again_us, NULL));
    INVARIANT(again_us == duration_us);
}

static struct claim_spec *try_claim(const char *word)
{
    struct failure failure = {0};
    struct claim_spec *claim = claim_parse(word, &failure);
    if (!claim) {
        check_failure(&failure);
        return NULL;
    }
    struct buffer printed = {0};
    claim_print(&printed, claim);
    struct claim_spec *again = claim_parse(buffer_text(&printed), NULL);
    INVARIANT(again);
    check_same_claim(claim, again);
    free(again);
    buffer_free(&printed);
    return claim;
}

static void try_request(struct world world, char *line)
{
    struct claim_spec *parsed[MOST_WORDS], claims[MOST_WORDS];
    size_t count = 0;
    while (line && count < MOST_WORDS) {
        const char *word = strsep(&line, "\t");
        try_duration(word);
        if ((parsed[count] = try_claim(word))) {
            claims[count] = *parsed[count];
            count++;
        }
    }
    world_ask(world, &(struct request_spec){claims, count, DEFAULT_PRIORITY, .wait_us = FOREVER});
    while (count)
        free(parsed[--count]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *text = text_copy(bytes, size);
    struct world world = world_create();
    for (char *rest = text; rest;)
        try_request(world, strsep(&rest, "\n"));
    world_destroy(world);
    free(text);
    return 0;
}

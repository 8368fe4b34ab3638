/* What the fuzzers share. Each one checks its parser's promises, not only that it survives. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "core/view.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* For free(). It has no byte to spare, so that the sanitizer sees any read past the end. */
char *exact_copy(const void *bytes, size_t size);

/* For free(), with a NUL added. */
char *text_copy(const void *bytes, size_t size);

/* A refusal must say why. */
void check_failure(const struct failure *failure);

void check_same_text(const char *a, const char *b); /* either may be NULL */
void check_same_claim(const struct claim_spec *a, const struct claim_spec *b);

/* An arbiter with a counter `n` and a pool `p`, for what a parser has let through. */
struct world {
    struct arbiter *arbiter;
    struct client *client;
};

struct world world_create(void);
void world_ask(struct world world, const struct request_spec *spec);

/* Checks that nothing is left once the client has gone. */
void world_destroy(struct world world);

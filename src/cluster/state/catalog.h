/* The definitions and drains of a cluster, as the registry keeps them. */
#pragma once

#include "cluster/node.h"
#include "wire/codec.h"

enum {
    LARGEST_CATALOG = 1 << 20 /* in bytes, definitions and drains together */
};

struct catalog {
    struct buffer definitions; /* JSON, or nothing */
    struct buffer drains;      /* each name, reason and kind, in order of name */
    struct lexicon *lexicon;   /* the definitions, parsed */
};

/* After either of these, whatever it returns, catalog_free() is due. Most epochs change no
 * definition, so it shares the parsing of `known`, which may be NULL, if that has the same. */
bool catalog_read(struct catalog *catalog, struct span definitions, struct span drains,
                  const struct catalog *known, struct failure *failure);
bool catalog_edit(struct catalog *edited, const struct catalog *catalog, enum edit_kind kind,
                  const char *const *words, size_t word_count, struct failure *failure);

void catalog_free(struct catalog *catalog);

/* How to give an arbiter the definitions. */
enum application {
    APPLY_WHOLE,
    APPLY_WITHOUT_MAX, /* for a home: only the front knows when a hold began */
    APPLY_DRY,         /* only say whether it would work */
};

bool catalog_define(const struct catalog *catalog, struct arbiter *arbiter,
                    enum application application, struct failure *failure);

/* Drains what the catalog does, and nothing else. False when memory is short. */
bool catalog_drain(const struct catalog *catalog, struct arbiter *arbiter);

/* The definition that a name falls under, which for a member is its pool's; or NULL. */
const struct definition *catalog_find(const struct catalog *catalog, const char *name);

/* A hash of the resource's name, or of its pool's name. It is the same on all nodes. */
uint64_t catalog_key(const struct catalog *catalog, const char *name);

/* Replaces `keys` with those of the claims, sorted. */
void keys_of_claims(const struct catalog *catalog, struct span claims, struct buffer *keys);

bool catalogs_define_alike(const struct catalog *a, const struct catalog *b);

/* Whether what a home knows of `name` under one does not carry over to the other: its kind differs,
 * or it is a pool that may have traded a member with another home. */
bool catalogs_differ_on(const struct catalog *a, const struct catalog *b, const char *name);

/* The same on all nodes. */
uint64_t name_hash(const char *name);

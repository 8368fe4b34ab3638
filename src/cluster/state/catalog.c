#include "cluster/state/catalog.h"

#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"
#include "cluster/message.h"
#include "core/broker.h"
#include "format/definitions.h"

/* Drains in format 1 have no heading. Later ones start with a zero, which no name does. */
enum {
    DRAINS_FORMAT = 2
};

struct drain {
    const char *name, *reason;
    enum drained_by by;
};

struct lexicon {
    struct arbiter *arbiter; /* never has a request */
    bool has_strays;         /* resources of their own that are named like a pool's members */
    size_t catalog_count;
};

uint64_t name_hash(const char *name)
{
    static const struct table unseeded = {0};
    return table_hash_text(&unseeded, name, strlen(name));
}

static const struct definition *find_exactly(const struct catalog *catalog, const char *name)
{
    return arbiter_find_definition(catalog->lexicon->arbiter, name);
}

/* The pool that `name` would be a member of, or NULL. */
static const struct definition *find_pool(const struct catalog *catalog, const char *name)
{
    size_t length = strcspn(name, "/");
    if (!name[length] || length > LONGEST_NAME)
        return NULL;
    char pool[LONGEST_NAME + 1];
    memcpy(pool, name, length);
    pool[length] = '\0';
    const struct definition *definition = find_exactly(catalog, pool);
    return definition && definition_kind(definition) == KIND_POOL ? definition : NULL;
}

/* ---- From bytes to an arbiter ---- */

bool catalog_define(const struct catalog *catalog, struct arbiter *arbiter,
                    enum application application, struct failure *failure)
{
    const char *json = catalog->definitions.length ? catalog->definitions.bytes : "{}";
    struct definitions definitions;
    if (!definitions_parse(json, strlen(json), &definitions, failure))
        return false;
    if (application == APPLY_WITHOUT_MAX)
        for (size_t i = 0; i < definitions.count; i++)
            definitions.items[i].max_us = 0;

    struct definition_change change = definitions_change(&definitions, true);
    change.strict = definitions.strict == STRICT_ON ? STRICT_ON : STRICT_OFF;
    bool is_defined = application == APPLY_DRY ? broker_may_define(arbiter, &change, failure)
                                               : arbiter_define(arbiter, &change, failure);
    definitions_free(&definitions);
    return is_defined;
}

static void put_drain(struct buffer *out, struct drain drain)
{
    put_text(out, drain.name);
    put_text(out, drain.reason);
    put_number(out, drain.by);
}

static struct drain take_drain(struct reader *reader, uint64_t format)
{
    struct drain drain = {.name = take_text(reader)};
    drain.reason = take_optional_text(reader);
    if (format > 1)
        drain.by = (enum drained_by)take_at_most(reader, DRAINED_BY_COUNT - 1);
    return drain;
}

static void put_if_drained(void *out, const struct resource *resource)
{
    struct resource_view view = resource_view(resource);
    if (view.has_own_drain)
        put_drain(out, (struct drain){view.name, view.drain_reason, view.drained_by});
}

/* In no order. */
static void put_drains(const struct arbiter *arbiter, struct buffer *out)
{
    uint64_t cursor = 0;
    do
        cursor = arbiter_scan_resources(arbiter, cursor, put_if_drained, out);
    while (cursor);
}

static bool make_drain(struct arbiter *arbiter, const struct drain *drain)
{
    const struct resource *resource = arbiter_find_resource(arbiter, drain->name);
    struct resource_view view = resource ? resource_view(resource) : (struct resource_view){0};
    if (view.has_own_drain && view.drained_by < drain->by)
        broker_undrain(arbiter, drain->name);
    else if (view.has_own_drain && view.drained_by == drain->by &&
             text_equals(view.drain_reason, drain->reason))
        return true;
    return arbiter_restore_drain(arbiter, drain->name, drain->by, drain->reason, NULL);
}

static int compare_drains(const void *a, const void *b)
{
    return strcmp(((const struct drain *)a)->name, ((const struct drain *)b)->name);
}

/* Adds a `struct drain` for each, and returns how many. */
static size_t take_drains(struct span drains, uint64_t format, struct buffer *list)
{
    for (struct reader reader = {.rest = drains}; reader_has_more(&reader);) {
        struct drain drain = take_drain(&reader, format);
        buffer_add(list, &drain, sizeof drain);
    }
    return list->length / sizeof(struct drain);
}

/* `drains` is sorted. */
static const struct drain *find_drain(const struct drain *drains, size_t count, const char *name)
{
    struct drain wanted = {.name = name};
    return count ? bsearch(&wanted, drains, count, sizeof wanted, compare_drains) : NULL;
}

/* Format 1 lists each member of a drained pool, with the pool's reason unless it has its own. A
 * pool sorts before its members, so it is among those kept by the time that they come. */
static size_t drop_inherited(const struct catalog *catalog, struct drain *drains, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct resource *resource =
            arbiter_find_resource(catalog->lexicon->arbiter, drains[i].name);
        struct resource_view view = resource ? resource_view(resource) : (struct resource_view){0};
        const struct drain *pool =
            view.member ? find_drain(drains, kept, view.definition->name) : NULL;
        if (!pool || !text_equals(pool->reason, drains[i].reason))
            drains[kept++] = drains[i];
    }
    return kept;
}

/* Leaves `drains` at the first name. */
static uint64_t take_drains_format(struct reader *drains)
{
    if (!reader_has_more(drains) || drains->rest.bytes[0] != 0)
        return 1;
    take_number(drains);
    return take_number(drains);
}

/* New drains come first, so that nothing is granted as a drain passes from a pool to a member. */
bool catalog_drain(const struct catalog *catalog, struct arbiter *arbiter)
{
    struct buffer present = {0}, list = {0};
    struct reader stored = {.rest = span_of(&catalog->drains)};
    uint64_t format = take_drains_format(&stored);
    size_t count = take_drains(stored.rest, format, &list);
    struct drain *wanted = (struct drain *)list.bytes;
    if (format == 1)
        count = drop_inherited(catalog, wanted, count);

    put_drains(arbiter, &present);
    bool had_memory = !present.failed && !list.failed;
    for (size_t i = 0; had_memory && i < count; i++)
        had_memory = make_drain(arbiter, &wanted[i]);
    for (struct reader reader = {.rest = span_of(&present)};
         had_memory && reader_has_more(&reader);) {
        const char *name = take_drain(&reader, DRAINS_FORMAT).name;
        if (!find_drain(wanted, count, name))
            broker_undrain(arbiter, name);
    }
    buffer_free(&present);
    buffer_free(&list);
    return had_memory;
}

static void note_if_stray(void *context, const struct resource *resource)
{
    struct catalog *catalog = context;
    catalog->lexicon->has_strays |= find_pool(catalog, resource_view(resource).name) != NULL;
}

static bool check_drains(struct span drains, struct failure *failure)
{
    struct reader reader = {.rest = drains};
    uint64_t format = take_drains_format(&reader);
    if (format > DRAINS_FORMAT)
        return fail(failure, FAILURE_STORE,
                    "the cluster's drains are in a format that this version does not know; "
                    "upgrade this node");
    for (const char *last = ""; reader_has_more(&reader) && !reader.is_broken;) {
        struct drain drain = take_drain(&reader, format);
        const char *name = drain.name, *reason = drain.reason;
        reader.is_broken |= strcmp(last, name) > 0 || !name_check("name", name, NULL) ||
                            (reason && *reason && !name_check("reason", reason, NULL));
        last = name;
    }
    return !reader.is_broken ||
           fail(failure, FAILURE_STORE, "the cluster's drains in etcd are damaged");
}

bool catalog_read(struct catalog *catalog, struct span definitions, struct span drains,
                  const struct catalog *known, struct failure *failure)
{
    bool is_known = known && span_equals(definitions, span_of(&known->definitions));
    struct lexicon *lexicon = is_known ? known->lexicon : memory_zeroed(sizeof *lexicon);
    *catalog = (struct catalog){.lexicon = lexicon};
    if (!lexicon)
        return fail_memory(failure);
    lexicon->catalog_count++;
    if (!span_copy(&catalog->definitions, definitions) || !span_copy(&catalog->drains, drains))
        return fail_memory(failure);
    if (!check_drains(drains, failure))
        return false;
    if (is_known)
        return true;

    if (!(lexicon->arbiter = arbiter_create(&(struct arbiter_options){0})))
        return fail_memory(failure);
    if (!catalog_define(catalog, lexicon->arbiter, APPLY_WHOLE, failure))
        return false;
    arbiter_visit_defined(lexicon->arbiter, note_if_stray, catalog);
    return true;
}

void catalog_free(struct catalog *catalog)
{
    struct lexicon *lexicon = catalog->lexicon;
    if (lexicon && --lexicon->catalog_count == 0) {
        arbiter_destroy(lexicon->arbiter);
        free(lexicon);
    }
    buffer_free(&catalog->definitions);
    buffer_free(&catalog->drains);
    *catalog = (struct catalog){0};
}

/* ---- From an arbiter to bytes ---- */

static bool write_definitions(struct catalog *catalog)
{
    json_t *document = definitions_of(catalog->lexicon->arbiter);
    char *json = json_dumps(document, JSON_COMPACT);
    bool is_written = json && span_copy(&catalog->definitions, (struct span){json, strlen(json)});
    free(json);
    json_decref(document);
    return is_written;
}

/* Sorted, so that the same drains are always the same bytes. */
static bool write_drains(struct catalog *catalog)
{
    struct buffer unsorted = {0}, list = {0};
    put_drains(catalog->lexicon->arbiter, &unsorted);
    size_t count = take_drains(span_of(&unsorted), DRAINS_FORMAT, &list);
    struct drain *drains = (struct drain *)list.bytes;
    if (count)
        qsort(drains, count, sizeof *drains, compare_drains);

    buffer_truncate(&catalog->drains, 0);
    if (count) {
        put_number(&catalog->drains, 0);
        put_number(&catalog->drains, DRAINS_FORMAT);
    }
    for (size_t i = 0; i < count; i++)
        put_drain(&catalog->drains, drains[i]);
    bool is_written = !unsorted.failed && !list.failed && !catalog->drains.failed;
    buffer_free(&unsorted);
    buffer_free(&list);
    return is_written;
}

static bool apply_edit(struct arbiter *arbiter, enum edit_kind kind, const char *const *words,
                       size_t word_count, struct failure *failure)
{
    const char *reason = word_count > 1 ? words[1] : NULL;
    enum drained_by by = word_count > 2 ? drained_by_named(words[2]) : DRAINED_BY_PERSON;
    if (kind == EDIT_DRAIN)
        return arbiter_drain(arbiter, words[0], by, reason, failure);
    if (kind == EDIT_KEEP_DRAIN)
        return arbiter_restore_drain(arbiter, words[0], DRAINED_BY_FAILURE, reason, failure);
    if (kind == EDIT_UNDRAIN)
        return arbiter_undrain(arbiter, words[0], by, failure);
    if (kind == EDIT_UNDEFINE)
        return arbiter_define(
            arbiter, &(struct definition_change){.undefine = words, .undefine_count = word_count},
            failure);

    struct definitions definitions;
    if (!definitions_parse(words[0], strlen(words[0]), &definitions, failure))
        return false;
    struct definition_change change = definitions_change(&definitions, kind == EDIT_REPLACE);
    bool is_defined = arbiter_define(arbiter, &change, failure);
    definitions_free(&definitions);
    return is_defined;
}

bool catalog_edit(struct catalog *edited, const struct catalog *catalog, enum edit_kind kind,
                  const char *const *words, size_t word_count, struct failure *failure)
{
    if (!catalog_read(edited, span_of(&catalog->definitions), span_of(&catalog->drains), NULL,
                      failure))
        return false;
    if (!catalog_drain(edited, edited->lexicon->arbiter))
        return fail_memory(failure);
    if (!apply_edit(edited->lexicon->arbiter, kind, words, word_count, failure))
        return false;

    /* What drains in format 1 mean depends on the definitions, so any edit rewrites them. */
    bool is_about_drains = kind == EDIT_DRAIN || kind == EDIT_KEEP_DRAIN || kind == EDIT_UNDRAIN;
    if (!write_drains(edited) || !(is_about_drains || write_definitions(edited)))
        return fail_memory(failure);

    size_t size = edited->definitions.length + edited->drains.length;
    return size <= LARGEST_CATALOG ||
           fail(failure, FAILURE_LIMIT,
                "the definitions and drains would take %zu bytes, and a cluster keeps at most %d",
                size, LARGEST_CATALOG);
}

/* ---- Looking up ---- */

/* A member that has been removed stays with its pool for as long as it is held. */
const struct definition *catalog_find(const struct catalog *catalog, const char *name)
{
    return find_exactly(catalog, name) ?: find_pool(catalog, name);
}

uint64_t catalog_key(const struct catalog *catalog, const char *name)
{
    return name_hash(definition_whole_name(catalog_find(catalog, name), name));
}

void keys_of_claims(const struct catalog *catalog, struct span claims, struct buffer *keys)
{
    buffer_truncate(keys, 0);
    for (struct reader reader = {.rest = claims}; reader_has_more(&reader);)
        keys_add(keys, catalog_key(catalog, take_claim_name(&reader, NULL)));
    keys_sort(keys);
}

bool catalogs_define_alike(const struct catalog *a, const struct catalog *b)
{
    return span_equals(span_of(&a->definitions), span_of(&b->definitions));
}

bool catalogs_differ_on(const struct catalog *a, const struct catalog *b, const char *name)
{
    static const struct definition lock = {0};
    const struct definition *in_a = catalog_find(a, name) ?: &lock;
    const struct definition *in_b = catalog_find(b, name) ?: &lock;
    if (definition_kind(in_a) != definition_kind(in_b) || !in_a->overbook != !in_b->overbook)
        return true;
    return (a->lexicon->has_strays || b->lexicon->has_strays) &&
           definition_kind(in_a) == KIND_POOL && strcmp(in_a->name, name) == 0 &&
           !catalogs_define_alike(a, b);
}

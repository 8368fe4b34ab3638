/* A definitions file, from its YAML to an arbiter. What is exported must read back the same. */
#include "format/definitions.h"
#include "format/yaml_read.h"
#include "fuzz.h"

static char *export(const struct definitions *definitions)
{
    json_t *document =
        definitions_to_json(definitions->items, definitions->count, definitions->strict);
    char *json = json_dumps(document, JSON_COMPACT);
    INVARIANT(json);
    json_decref(document);
    return json;
}

static void check_round_trip(const struct definitions *definitions)
{
    struct definitions again;
    char *once = export(definitions);
    INVARIANT(definitions_parse(once, strlen(once), &again, &(struct failure){0}));
    char *twice = export(&again);
    check_same_text(once, twice);
    definitions_free(&again);
    free(once);
    free(twice);
}

static void apply(const struct definitions *definitions)
{
    struct world world = world_create();
    struct claim_spec claims[] = {{"p", .count = 2}, {"n", .count = 3}};
    struct request_spec spec = {claims, COUNT_OF(claims), DEFAULT_PRIORITY, .wait_us = FOREVER};
    world_ask(world, &spec);
    world_ask(world, &spec);
    struct failure failure = {0};
    struct definition_change change = definitions_change(definitions, false);
    if (!arbiter_define(world.arbiter, &change, &failure))
        check_failure(&failure);
    world_destroy(world);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct failure failure = {0};
    struct yaml_file file;
    struct definitions definitions;
    const json_t *culprit = NULL;
    if (!yaml_file_parse("file", (const char *)bytes, size, &file, &failure)) {
        check_failure(&failure);
        return 0;
    }
    if (definitions_from_json(file.root, &definitions, &culprit, &failure)) {
        check_round_trip(&definitions);
        apply(&definitions);
        definitions_free(&definitions);
    } else {
        yaml_file_blame(&file, culprit, &failure);
        check_failure(&failure);
    }
    yaml_file_free(&file);
    return 0;
}

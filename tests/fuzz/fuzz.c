#include "fuzz.h"

char *exact_copy(const void *bytes, size_t size)
{
    char *copy = malloc(size);
    INVARIANT(copy);
    return memcpy(copy, bytes, size);
}

char *text_copy(const void *bytes, size_t size)
{
    char *copy = strndup(bytes, size);
    INVARIANT(copy);
    return copy;
}

void check_failure(const struct failure *failure)
{
    INVARIANT(failure->kind != FAILURE_NONE && failure->kind != FAILURE_MEMORY);
    INVARIANT(*failure->text);
}

void check_same_text(const char *a, const char *b)
{
    INVARIANT(a && b ? strcmp(a, b) == 0 : a == b);
}

void check_same_claim(const struct claim_spec *a, const struct claim_spec *b)
{
    check_same_text(a->name, b->name);
    check_same_text(a->group, b->group);
    INVARIANT(LARGER(a->count, 1) == LARGER(b->count, 1) && a->size == b->size);
    INVARIANT(a->label_count == b->label_count);
    for (size_t i = 0; i < a->label_count; i++)
        check_same_text(a->labels[i], b->labels[i]);
}

static void observe(void *context, const struct effect *effect)
{
    (void)context;
    if (effect->kind == EFFECT_REFUSED)
        check_failure(effect->failure);
}

struct world world_create(void)
{
    const char *labels[] = {"x", "y"};
    struct member_definition members[] = {
        {"0", labels, .label_count = 2}, {"1", labels, .label_count = 1}, {.name = "2"}};
    struct definition definitions[] = {
        {"n", .units = 4, .patience = 1},
        {"p", members, COUNT_OF(members), .units = 8, .seats = 2, .order = ORDER_VALUE},
    };
    struct definition_change change = {definitions, .definition_count = COUNT_OF(definitions)};
    struct arbiter *arbiter = arbiter_create(&(struct arbiter_options){.observe = observe});
    INVARIANT(arbiter && arbiter_define(arbiter, &change, NULL));
    arbiter_supply(arbiter, 1, LARGEST_NUMBER);
    return (struct world){arbiter, arbiter_connect(arbiter, &(struct identity){0}, NULL)};
}

void world_ask(struct world world, const struct request_spec *spec)
{
    struct failure failure = {0};
    if (!arbiter_ask(world.arbiter, world.client, spec, &failure))
        check_failure(&failure);
}

void world_destroy(struct world world)
{
    arbiter_disconnect(world.arbiter, world.client);
    struct arbiter_view view = arbiter_view(world.arbiter);
    INVARIANT(!view.hold_count && !view.waiter_count);
    arbiter_destroy(world.arbiter);
}

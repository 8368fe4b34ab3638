#include "core/definition.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"

bool name_check(const char *what, const char *text, struct failure *failure)
{
    size_t length = text ? strlen(text) : 0;
    if (length == 0)
        return fail(failure, FAILURE_INVALID, "the %s is empty", what);
    if (length > LONGEST_NAME)
        return fail(failure, FAILURE_LIMIT, "the %s is %zu bytes long; the limit is %d", what,
                    length, LONGEST_NAME);
    if (!text_is_plain(text, length))
        return fail(failure, FAILURE_INVALID,
                    "the %s has a control character or is not UTF-8; use plain text", what);
    return true;
}

static bool check_variable_name(const char *name, struct failure *failure)
{
    if (!name_check("variable's name", name, failure))
        return false;
    if (name[strspn(name, VARIABLE_LETTERS)] || (name[0] >= '0' && name[0] <= '9'))
        return fail(failure, FAILURE_INVALID,
                    "\"%s\" cannot name a variable; use letters, digits and _, and no digit first",
                    name);
    if (strncmp(name, "ALLOT_", strlen("ALLOT_")) == 0)
        return fail(failure, FAILURE_INVALID,
                    "allot keeps the names that start with ALLOT_ for itself; rename %s", name);
    return true;
}

static bool has_variable(struct variable_list list, const char *name)
{
    for (size_t i = 0; i < list.count; i++)
        if (strcmp(list.items[i].name, name) == 0)
            return true;
    return false;
}

static bool check_variables(struct variable_list list, struct failure *failure)
{
    for (size_t i = 0; i < list.count; i++) {
        const char *name = list.items[i].name;
        if (!check_variable_name(name, failure))
            return false;
        if (strlen(list.items[i].value) > LONGEST_VALUE)
            return fail(failure, FAILURE_LIMIT, "the value of %s is over the limit of %d bytes",
                        name, LONGEST_VALUE);
        if (has_variable((struct variable_list){list.items, i}, name))
            return fail(failure, FAILURE_INVALID, "%s is set twice; remove one", name);
    }
    return true;
}

static bool check_vars(const struct definition *definition, struct failure *failure)
{
    if (definition->vars.count > MOST_VARIABLES)
        return fail(failure, FAILURE_LIMIT, "%s: vars is limited to %d variables", definition->name,
                    MOST_VARIABLES);
    for (size_t i = 0; i < definition->vars.count; i++) {
        const char *name = definition->vars.items[i].name;
        bool varies = definition->env && strcmp(definition->env, name) == 0;
        for (size_t member = 0; member < definition->member_count && !varies; member++)
            varies = has_variable(definition->members[member].env, name);
        if (varies)
            return fail(failure, FAILURE_INVALID, "%s: %s is in both vars and env; remove one",
                        definition->name, name);
    }
    return check_variables(definition->vars, failure);
}

static bool check_member(const char *pool, const struct member_definition *member,
                         struct failure *failure)
{
    if (!name_check("member's name", member->name, failure))
        return false;
    if (strlen(pool) + 1 + strlen(member->name) > LONGEST_NAME)
        return fail(failure, FAILURE_LIMIT,
                    "the names of a pool and a member together are limited to %d bytes",
                    LONGEST_NAME);
    if (member->label_count > MOST_LABELS || member->env.count > MOST_VARIABLES)
        return fail(failure, FAILURE_LIMIT,
                    "member %s is over the limit of %d labels or %d variables", member->name,
                    MOST_LABELS, MOST_VARIABLES);
    for (size_t i = 0; i < member->label_count; i++)
        if (!name_check("label", member->labels[i], failure))
            return false;
    if (member->units > LARGEST_NUMBER)
        return fail(failure, FAILURE_LIMIT, "member %s: units are limited to %" PRIu64,
                    member->name, LARGEST_NUMBER);
    return check_variables(member->env, failure);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool check_members(const struct definition *pool, struct failure *failure)
{
    if (pool->member_count > MOST_MEMBERS)
        return fail(failure, FAILURE_LIMIT, "pool %s has %zu members; the limit is %d", pool->name,
                    pool->member_count, MOST_MEMBERS);
    for (size_t i = 0; i < pool->member_count; i++)
        if (!check_member(pool->name, &pool->members[i], failure))
            return false;

    const char **names = memory_allocate(pool->member_count * sizeof *names);
    if (!names)
        return fail_memory(failure);
    for (size_t i = 0; i < pool->member_count; i++)
        names[i] = pool->members[i].name;
    qsort(names, pool->member_count, sizeof *names, compare_names);
    const char *twice = NULL;
    for (size_t i = 1; i < pool->member_count && !twice; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            twice = names[i];
    free(names);
    return !twice || fail(failure, FAILURE_INVALID, "pool %s lists member %s twice; remove one",
                          pool->name, twice);
}

static bool check_weights(const struct definition *definition, struct failure *failure)
{
    if (definition->weight_count > MOST_WEIGHTS)
        return fail(failure, FAILURE_LIMIT, "%s: shares lists %zu users; the limit is %d",
                    definition->name, definition->weight_count, MOST_WEIGHTS);
    for (size_t i = 0; i < definition->weight_count; i++) {
        const struct user_weight *entry = &definition->weights[i];
        if (!name_check("user's name", entry->user, failure))
            return false;
        if (!(entry->weight >= LEAST_WEIGHT && entry->weight <= GREATEST_WEIGHT))
            return fail(failure, FAILURE_INVALID,
                        "%s: the share of %s must be from 0.000001 to 1000000", definition->name,
                        entry->user);
    }
    return true;
}

static bool check_keys_suit_kind(const struct definition *definition, struct failure *failure)
{
    enum resource_kind kind = definition_kind(definition);
    const char *problem = NULL;
    if (definition->env && kind != KIND_POOL)
        problem = "env names the variable for a pool's members; add members, or remove env";
    else if (definition->is_local && kind != KIND_POOL)
        problem = "local is for a pool with members labelled host=NAME; add those, or remove local";
    else if (definition->seats && kind == KIND_COUNTER)
        problem = "a counter has no seats; remove seats, or add members to make a pool";
    else if (definition->overbook && kind != KIND_COUNTER)
        problem = "only a counter can be overbooked; give it units and no members";
    else if (!definition->overbook && (definition->risk != 0 || definition->turn_us))
        problem = "risk and turn are for an overbooked counter; add overbook, or remove them";
    else if (definition->order != ORDER_SHARE &&
             (definition->weight_count || definition->half_life_us))
        problem = "shares and half-life are for order: share; add that, or remove them";
    else if (definition->per_user && kind == KIND_LOCK)
        problem = "per-user counts members or units; add members or units, or remove per-user";
    else if ((definition->clean || definition->idle_us) && kind != KIND_POOL)
        problem = "clean and idle are for a pool; add members, even just one, or remove them";
    else if (definition->is_prefix && kind == KIND_POOL)
        problem = "prefix makes locks or counters, not pools; remove members, or remove prefix";
    else if (definition->is_prefix && (definition->overbook || definition->order == ORDER_SHARE))
        problem = "a name under a prefix is forgotten while it is free, and overbook and order: "
                  "share need its past; remove those, or define each name";
    return !problem || fail(failure, FAILURE_INVALID, "%s: %s", definition->name, problem);
}

bool definition_check(const struct definition *definition, struct failure *failure)
{
    const char *name = definition->name;
    if (!name_check("name", name, failure) || !check_keys_suit_kind(definition, failure))
        return false;
    if (definition->units > LARGEST_NUMBER || definition->seats > LARGEST_NUMBER)
        return fail(failure, FAILURE_LIMIT, "%s: units and seats are limited to %" PRIu64, name,
                    LARGEST_NUMBER);
    if (definition->max_us < 0 || definition->max_us > LONGEST_DURATION_US ||
        definition->turn_us < 0 || definition->turn_us > LONGEST_DURATION_US)
        return fail(failure, FAILURE_LIMIT, "%s: max and turn are limited to 100 years", name);
    if (definition->half_life_us < 0 || definition->half_life_us > LONGEST_DURATION_US)
        return fail(failure, FAILURE_LIMIT, "%s: half-life is limited to 100 years", name);
    if (definition->idle_us < 0 || definition->idle_us > LONGEST_DURATION_US)
        return fail(failure, FAILURE_LIMIT, "%s: idle is limited to 100 years", name);
    if (!(definition->top_priority >= 0 && definition->top_priority <= 1))
        return fail(failure, FAILURE_INVALID, "%s: top-priority must be from 0 to 1", name);
    if (!(definition->risk >= 0 && definition->risk <= 1))
        return fail(failure, FAILURE_INVALID, "%s: risk is a share of turns, from 0 to 1", name);
    if (definition->member_count && strchr(name, '/'))
        return fail(failure, FAILURE_INVALID,
                    "%s: a pool's name cannot have a /, which leads to its members", name);
    return check_weights(definition, failure) &&
           (!definition->env || check_variable_name(definition->env, failure)) &&
           (!definition->home || name_check("home", definition->home, failure)) &&
           (!definition->member_count || check_members(definition, failure)) &&
           check_vars(definition, failure);
}

/* A copy is laid out twice: without `start` to measure it, then for real. */
struct definition_block {
    char *start;
    size_t size;
};

static void *put(struct definition_block *block, const void *from, size_t size, size_t alignment)
{
    size_t at = (block->size + alignment - 1) / alignment * alignment;
    block->size = at + size;
    return block->start && size ? memcpy(block->start + at, from, size) : NULL;
}

static const char *put_text(struct definition_block *block, const char *text)
{
    return text ? put(block, text, strlen(text) + 1, 1) : NULL;
}

static struct variable_list put_variables(struct definition_block *block, struct variable_list from)
{
    struct variable *items = put(block, from.items, from.count * sizeof *items, sizeof(void *));
    for (size_t i = 0; i < from.count; i++) {
        const char *name = put_text(block, from.items[i].name);
        const char *value = put_text(block, from.items[i].value);
        if (items)
            items[i] = (struct variable){name, value};
    }
    return (struct variable_list){items, from.count};
}

static struct member_definition put_member(struct definition_block *block,
                                           const struct member_definition *from)
{
    struct member_definition to = *from;
    to.name = put_text(block, from->name);
    to.labels = put(block, from->labels, from->label_count * sizeof *to.labels, sizeof(void *));
    to.env = put_variables(block, from->env);
    for (size_t i = 0; i < from->label_count; i++) {
        const char *label = put_text(block, from->labels[i]);
        if (to.labels)
            to.labels[i] = label;
    }
    return to;
}

static struct definition put_definition(struct definition_block *block,
                                        const struct definition *from)
{
    struct definition to = *from;
    to.name = put_text(block, from->name);
    to.env = put_text(block, from->env);
    to.vars = put_variables(block, from->vars);
    to.home = put_text(block, from->home);
    to.members = put(block, from->members, from->member_count * sizeof *to.members, sizeof(void *));
    for (size_t i = 0; i < from->member_count; i++) {
        struct member_definition member = put_member(block, &from->members[i]);
        if (to.members)
            to.members[i] = member;
    }
    to.weights = put(block, from->weights, from->weight_count * sizeof *to.weights, sizeof(double));
    for (size_t i = 0; i < from->weight_count; i++) {
        const char *user = put_text(block, from->weights[i].user);
        if (to.weights)
            to.weights[i].user = user;
    }
    return to;
}

struct definition *definition_copy(const struct definition *definition)
{
    struct definition_block block = {.size = sizeof *definition};
    put_definition(&block, definition);
    struct definition *copy = memory_allocate(block.size);
    if (!copy)
        return NULL;
    block = (struct definition_block){.start = (char *)copy, .size = sizeof *copy};
    *copy = put_definition(&block, definition);
    return copy;
}

/* ---- Comparing ---- */

static bool variables_equal(struct variable_list a, struct variable_list b)
{
    bool are_equal = a.count == b.count;
    for (size_t i = 0; are_equal && i < a.count; i++)
        are_equal = text_equals(a.items[i].name, b.items[i].name) &&
                    text_equals(a.items[i].value, b.items[i].value);
    return are_equal;
}

static bool members_equal(const struct member_definition *a, const struct member_definition *b)
{
    bool are_equal = text_equals(a->name, b->name) && a->units == b->units &&
                     variables_equal(a->env, b->env) && a->label_count == b->label_count;
    for (size_t i = 0; are_equal && i < a->label_count; i++)
        are_equal = text_equals(a->labels[i], b->labels[i]);
    return are_equal;
}

bool definition_equals(const struct definition *a, const struct definition *b)
{
    bool are_equal = text_equals(a->name, b->name) && a->member_count == b->member_count &&
                     a->units == b->units && a->seats == b->seats && a->order == b->order &&
                     a->patience == b->patience && a->max_us == b->max_us &&
                     text_equals(a->env, b->env) && variables_equal(a->vars, b->vars) &&
                     text_equals(a->home, b->home) && a->clean == b->clean &&
                     a->overbook == b->overbook && a->risk == b->risk && a->turn_us == b->turn_us &&
                     a->weight_count == b->weight_count && a->half_life_us == b->half_life_us &&
                     a->per_user == b->per_user && a->top_priority == b->top_priority &&
                     a->has_top_priority == b->has_top_priority && a->is_local == b->is_local &&
                     a->is_prefix == b->is_prefix && a->idle_us == b->idle_us;
    for (size_t i = 0; are_equal && i < a->member_count; i++)
        are_equal = members_equal(&a->members[i], &b->members[i]);
    for (size_t i = 0; are_equal && i < a->weight_count; i++)
        are_equal = text_equals(a->weights[i].user, b->weights[i].user) &&
                    a->weights[i].weight == b->weights[i].weight;
    return are_equal;
}

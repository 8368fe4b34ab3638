#include "core/events/define.h"

#include <stdio.h>

#include "base/memory.h"
#include "core/events/recall.h"
#include "core/events/settle.h"
#include "core/overbook/turn_schedule.h"
#include "core/schedule/member.h"
#include "core/schedule/waiter.h"
#include "core/state/account.h"
#include "core/state/holders.h"
#include "core/state/pool.h"
#include "core/state/resource.h"

/* A change is made in full beside the arbiter, and checked, before any of it takes effect. The
 * resources that it names are marked meanwhile. */
struct planned_change {
    struct resource *resource;
    struct definition *definition;   /* NULL if it is to have none of its own */
    const struct definition *prefix; /* that it then falls under, or NULL */
    struct pool *pool;
    bool is_unchanged;
};

struct plan {
    struct arbiter *arbiter;
    struct planned_change *steps;
    size_t count;
};

/* ---- Planning ---- */

static const struct definition *definition_after(const struct planned_change *step)
{
    return step->definition ?: step->prefix;
}

static struct planned_change *add_step(struct plan *plan, struct resource *resource)
{
    resource->is_marked = true;
    plan->steps[plan->count] = (struct planned_change){.resource = resource};
    return &plan->steps[plan->count++];
}

static bool build_pool(struct arbiter *arbiter, struct planned_change *step)
{
    const struct definition *definition = step->definition;
    size_t label_count = 0;
    for (size_t i = 0; i < definition->member_count; i++)
        label_count += definition->members[i].label_count;
    step->pool = pool_create(definition->member_count, label_count);
    if (!step->pool)
        return false;

    for (size_t i = 0; i < definition->member_count; i++) {
        const struct member_definition *listed = &definition->members[i];
        char name[LONGEST_NAME + 1];
        snprintf(name, sizeof name, "%s/%s", definition->name, listed->name);
        struct resource *member = resource_get(arbiter, name);
        if (!member ||
            !pool_add(arbiter, step->pool, member, listed, definition_units(definition, listed)))
            return false;
    }
    return pool_index(step->pool);
}

static bool open_accounts_of(struct arbiter *arbiter, const struct resource *held,
                             struct resource *whole)
{
    EACH_HOLDER (share, held)
        if (!account_open(arbiter, share->request, whole))
            return false;
    return true;
}

/* The holds that are there already will count against their users too. */
static bool open_accounts(struct arbiter *arbiter, const struct planned_change *step)
{
    const struct definition *definition = definition_after(step);
    if (!definition || (!definition->per_user && definition->order != ORDER_SHARE))
        return true;
    for (size_t i = 0; step->pool && i < step->pool->member_count; i++)
        if (!open_accounts_of(arbiter, step->pool->members[i], step->resource))
            return false;
    return open_accounts_of(arbiter, step->resource, step->resource);
}

static bool plan_definition(struct plan *plan, const struct definition *definition,
                            struct failure *failure)
{
    if (!definition_check(definition, failure))
        return false;
    struct resource *resource = resource_get(plan->arbiter, definition->name);
    if (!resource)
        return fail_memory(failure);
    if (resource->is_marked) {
        resource_drop(plan->arbiter, resource);
        return fail(failure, FAILURE_INVALID, "%s is defined twice; remove one", definition->name);
    }
    struct planned_change *step = add_step(plan, resource);
    const struct definition *present = resource_own_definition(NULL, resource);
    step->is_unchanged = present && definition_equals(present, definition);
    if (step->is_unchanged)
        return true;
    step->definition = definition_copy(definition);
    return (step->definition && resource_make_state(resource) &&
            (!definition->member_count || build_pool(plan->arbiter, step)) &&
            open_accounts(plan->arbiter, step)) ||
           fail_memory(failure);
}

static bool plan_removal(struct plan *plan, const char *name, struct failure *failure)
{
    if (!name_check("name", name, failure))
        return false;
    struct resource *resource = resource_find(plan->arbiter, name, strlen(name));
    if (resource && pool_of(resource))
        return fail(failure, FAILURE_INVALID, "%s is a member; define pool %s without it", name,
                    pool_of(resource)->name);
    if (!resource || !resource_own_definition(NULL, resource)) {
        const struct definition *prefix =
            prefix_find(plan->arbiter, name, resource_own_definition, NULL);
        fail(failure, FAILURE_INVALID, "%s is not defined", name);
        return prefix && fail_more(failure, ", but falls under the prefix %s", prefix->name);
    }
    if (!resource->is_marked)
        add_step(plan, resource_keep(resource));
    return true;
}

/* A change lifts the resource's reservations and forgets its debt. So a definition that is only
 * repeated is left alone: a node applies all the cluster's definitions whenever one changes. */
static void drop_unchanged(struct plan *plan)
{
    size_t count = 0;
    for (const struct planned_change *step = plan->steps; step < plan->steps + plan->count; step++)
        if (step->is_unchanged) {
            step->resource->is_marked = false;
            resource_drop(plan->arbiter, step->resource);
        } else {
            plan->steps[count++] = *step;
        }
    plan->count = count;
}

static bool make_plan(struct plan *plan, const struct definition_change *change,
                      struct failure *failure)
{
    for (size_t i = 0; i < change->definition_count; i++)
        if (!plan_definition(plan, &change->definitions[i], failure))
            return false;
    for (size_t i = 0; i < change->undefine_count; i++)
        if (!plan_removal(plan, change->undefine[i], failure))
            return false;
    if (change->prune) {
        LIST_EACH (defined, &plan->arbiter->defined, struct resource_state, among_defined)
            if (!defined->resource->is_marked)
                add_step(plan, resource_keep(defined->resource));
    }
    drop_unchanged(plan);
    return true;
}

/* ---- Planning for the names that fall under prefixes ---- */

static const struct definition *planned_definition(const void *context,
                                                   const struct resource *resource)
{
    const struct plan *plan = context;
    return resource->is_marked ? plan->steps[resource->state->matched.slot].definition
                               : resource_own_definition(NULL, resource);
}

static bool bears_on_instances(const struct definition *definition)
{
    return definition && (definition->is_prefix || definition->member_count);
}

/* Adds a step for each resource in use that will follow another definition than it does. */
static bool add_instance_steps(struct plan *plan)
{
    struct arbiter *arbiter = plan->arbiter;
    struct planned_change *steps = memory_allocate(arbiter->resources.count * sizeof *steps);
    if (!steps)
        return false;
    memcpy(steps, plan->steps, plan->count * sizeof *steps);
    free(plan->steps);
    plan->steps = steps;

    uint64_t cursor = 0;
    do {
        for (struct table_link *link = table_scan(&arbiter->resources, &cursor); link;
             link = link->next) {
            struct resource *resource = CONTAINER(link, struct resource, link);
            if (resource->is_marked || resource_own_definition(NULL, resource))
                continue;
            const struct definition *prefix =
                prefix_find(arbiter, resource->name, planned_definition, plan);
            if (prefix == (resource->state ? resource->state->definition : NULL))
                continue;
            if (!resource_make_state(resource))
                return false;
            resource->state->matched.slot = plan->count;
            add_step(plan, resource_keep(resource));
        }
    } while (cursor);
    return true;
}

static bool plan_instances(struct plan *plan)
{
    struct arbiter *arbiter = plan->arbiter;
    size_t named_count = plan->count;
    bool moves_instances = false;
    for (size_t i = 0; i < named_count; i++) {
        const struct planned_change *step = &plan->steps[i];
        step->resource->state->matched.slot = i;
        prefixes_count(arbiter, step->definition, 1);
        moves_instances |= bears_on_instances(step->definition) ||
                           bears_on_instances(resource_own_definition(NULL, step->resource));
    }
    bool has_memory = !moves_instances || !arbiter->prefix_count || add_instance_steps(plan);
    for (struct planned_change *step = plan->steps; step < plan->steps + plan->count; step++)
        if (!step->definition) {
            step->prefix = prefix_find(arbiter, step->resource->name, planned_definition, plan);
            has_memory = has_memory && open_accounts(arbiter, step);
        }
    for (size_t i = 0; i < named_count; i++)
        prefixes_count(arbiter, plan->steps[i].definition, -1);
    return has_memory;
}

/* ---- Checking ---- */

static bool check_kind(const struct planned_change *step, struct failure *failure)
{
    static const struct definition undefined = {0};
    const struct resource_state *now = step->resource->state;
    const struct definition *then = definition_after(step) ?: &undefined;
    bool is_same =
        now->kind == definition_kind(then) && now->rules.is_overbooked == !!then->overbook;
    return is_same || (!now->holder_count && !now->used) ||
           fail(failure, FAILURE_INVALID,
                "%s is held, and this would change its kind; try again when it is free",
                step->resource->name);
}

static bool named_twice(const char *name, struct failure *failure)
{
    return fail(failure, FAILURE_INVALID,
                "%s would be both a pool's member and a resource of its own; rename one", name);
}

static bool check_plan(const struct plan *plan, struct failure *failure)
{
    const struct planned_change *end = plan->steps + plan->count;
    for (const struct planned_change *step = plan->steps; step < end; step++) {
        const struct resource *pool = pool_of(step->resource);
        if (pool && !pool->is_marked)
            return named_twice(step->resource->name, failure);
        if (!check_kind(step, failure))
            return false;
    }

    uint64_t stamp = ++plan->arbiter->stamp;
    for (const struct planned_change *step = plan->steps; step < end; step++)
        if (step->definition)
            step->resource->state->matched.stamp = stamp;
    for (const struct planned_change *step = plan->steps; step < end; step++)
        for (size_t i = 0; step->pool && i < step->pool->member_count; i++) {
            const struct resource *member = step->pool->members[i];
            if (member->is_marked ? member->state->matched.stamp == stamp
                                  : member->state->definition != NULL)
                return named_twice(member->name, failure);
        }
    return true;
}

/* ---- A hold keeps its variables ---- */

static bool keep_variables_at(const struct resource *resource, uint64_t stamp)
{
    EACH_HOLDER (share, resource) {
        struct request_extra *extra = request_make_extra(share->request);
        if (!extra)
            return false;
        if (extra->variables_stamp == stamp)
            continue;
        struct buffer record = {0};
        request_record_variables(share->request, &record);
        if (record.failed) {
            buffer_free(&record);
            return false;
        }
        buffer_free(&extra->variables);
        extra->variables = record;
        extra->variables_stamp = stamp;
    }
    return true;
}

static bool keep_variables(const struct plan *plan)
{
    uint64_t stamp = ++plan->arbiter->stamp;
    for (const struct planned_change *step = plan->steps; step < plan->steps + plan->count;
         step++) {
        const struct resource_state *state = step->resource->state;
        if (state->definition && state->definition->vars.count &&
            !keep_variables_at(step->resource, stamp))
            return false;
        for (size_t i = 0; state->members && i < state->members->member_count; i++)
            if (!keep_variables_at(state->members->members[i], stamp))
                return false;
    }
    return true;
}

/* ---- Taking effect ---- */

static void collect_members(const struct pool *pool, struct list *waiters)
{
    for (size_t i = 0; pool && i < pool->member_count; i++)
        queue_collect(pool->members[i], waiters);
}

static void collect_all(const struct arbiter *arbiter, struct list *waiters)
{
    LIST_EACH (client, &arbiter->clients, struct client, among_clients)
        LIST_EACH (request, &client->requests, struct request, among_requests)
            if (waiter_of(request))
                list_append(waiters, &waiter_of(request)->among_changed);
}

static void clear(struct arbiter *arbiter, struct resource_state *state)
{
    accounts_suspend(arbiter, state->resource);
    state->credit = (struct credit){0};
    if (state->members)
        pool_free(arbiter, pool_uninstall(state->resource));
    if (!state->is_instance) {
        prefixes_count(arbiter, state->definition, -1);
        free(state->definition);
    }
    state->definition = NULL;
    state->is_instance = false;
    state->kind = KIND_LOCK;
    state->rules = default_rules;
}

void define_remove(struct arbiter *arbiter, struct resource *resource)
{
    clear(arbiter, resource->state);
    turn_follow_definition(arbiter, resource->state);
    list_remove(&arbiter->defined, &resource->state->among_defined);
    arbiter->definition_count--;
    resource_drop(arbiter, resource);
}

static void install(struct arbiter *arbiter, struct planned_change *step)
{
    struct resource_state *state = step->resource->state;
    resource_follow(arbiter, state, step->definition);
    prefixes_count(arbiter, step->definition, 1);
    turn_follow_definition(arbiter, state);
    if (step->pool)
        pool_install(step->resource, step->pool);
    for (size_t i = 0; step->pool && i < step->pool->member_count; i++)
        if (step->pool->members[i]->holders.first)
            member_note_use(arbiter, step->pool->members[i]);
    accounts_resume(arbiter, step->resource);
    if (!list_is_linked(&state->among_defined)) {
        list_append(&arbiter->defined, &resource_keep(step->resource)->state->among_defined);
        arbiter->definition_count++;
    }
    step->definition = NULL;
    step->pool = NULL;
}

static void carry_out(const struct plan *plan, enum strictness strict)
{
    struct arbiter *arbiter = plan->arbiter;
    struct planned_change *end = plan->steps + plan->count;
    struct list waiters = {0};
    if (strict == STRICT_ON && !arbiter->is_strict)
        collect_all(arbiter, &waiters);
    for (struct planned_change *step = plan->steps; step < end; step++) {
        step->resource->is_marked = false;
        queue_collect(step->resource, &waiters);
        collect_members(step->resource->state->members, &waiters);
        collect_members(step->pool, &waiters);
    }
    LIST_EACH (waiter, &waiters, struct waiter, among_changed)
        waiter_suspend(arbiter, waiter);

    /* Instances go first, while the definitions that they follow are there. */
    for (struct planned_change *step = plan->steps; step < end; step++)
        if (step->resource->state->is_instance)
            clear(arbiter, step->resource->state);
    for (struct planned_change *step = plan->steps; step < end; step++)
        if (step->definition)
            clear(arbiter, step->resource->state);
        else if (step->resource->state->definition)
            define_remove(arbiter, step->resource);
    for (struct planned_change *step = plan->steps; step < end; step++) {
        if (step->definition) {
            install(arbiter, step);
        } else if (step->prefix) {
            resource_follow(arbiter, step->resource->state, step->prefix);
            accounts_resume(arbiter, step->resource);
        }
        holders_notify(step->resource);
    }
    if (strict != STRICT_UNCHANGED)
        arbiter->is_strict = strict == STRICT_ON;

    for (struct waiter *waiter; (waiter = LIST_POP(&waiters, struct waiter, among_changed));)
        waiter_resume(arbiter, waiter);
    arbiter->agenda.must_review_nested = true;
}

static bool define(struct arbiter *arbiter, const struct definition_change *change, bool is_dry_run,
                   struct failure *failure)
{
    size_t most = change->definition_count + change->undefine_count +
                  (change->prune ? arbiter->definition_count : 0);
    struct plan plan = {.arbiter = arbiter, .steps = memory_allocate(most * sizeof *plan.steps)};
    if (!plan.steps)
        return fail_memory(failure);

    bool is_sound = make_plan(&plan, change, failure) &&
                    (plan_instances(&plan) || fail_memory(failure)) && check_plan(&plan, failure) &&
                    (is_dry_run || keep_variables(&plan) || fail_memory(failure));
    if (is_sound && !is_dry_run)
        carry_out(&plan, change->strict);
    for (struct planned_change *step = plan.steps; step < plan.steps + plan.count; step++) {
        step->resource->is_marked = false;
        accounts_close_unneeded(arbiter, step->resource);
        pool_free(arbiter, step->pool);
        free(step->definition);
        resource_drop(arbiter, step->resource);
    }
    free(plan.steps);
    settle(arbiter);
    return is_sound;
}

bool arbiter_define(struct arbiter *arbiter, const struct definition_change *change,
                    struct failure *failure)
{
    arbiter_recall(arbiter, EVERY_ID);
    return define(arbiter, change, false, failure);
}

bool broker_may_define(struct arbiter *arbiter, const struct definition_change *change,
                       struct failure *failure)
{
    return define(arbiter, change, true, failure);
}

#include "core/state/inherited.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "core/state/need.h"
#include "core/state/pool.h"
#include "core/state/resource.h"
#include "core/state/session.h"
#include "core/state/symbol.h"

static uint32_t inherited_hash(const struct request *ancestor, const struct resource *origin)
{
    return (uint32_t)random_mix(ancestor->id) ^ origin->hash;
}

struct resource *inherited_find(const struct arbiter *arbiter, const struct request *ancestor,
                                const struct resource *origin)
{
    TABLE_EACH (inherited, &arbiter->inherited, inherited_hash(ancestor, origin), struct resource,
                link)
        if (inherited->state->ancestor == ancestor && inherited->state->origin == origin)
            return inherited;
    return NULL;
}

/* ---- Making inherited resources ---- */

static struct resource *make_inherited(struct arbiter *arbiter, struct request *ancestor,
                                       struct resource *origin)
{
    struct resource *inherited = resource_create(arbiter, origin->name, origin->name_length);
    if (!inherited || !request_make_extra(ancestor) || !resource_make_state(origin) ||
        !resource_make_state(inherited)) {
        free(inherited);
        return NULL;
    }
    struct resource_state *state = inherited->state;
    state->kind = origin->state->kind;
    state->rules = origin->state->rules;
    state->rules.is_overbooked = false;
    state->rules.per_user = 0; /* the ancestor has been charged for all of it */
    state->rules.clean = CLEAN_NEVER;
    if (state->rules.order == ORDER_SHARE)
        state->rules.order = ORDER_FAIR;
    state->ancestor = ancestor;
    state->origin = resource_keep(origin);
    inherited->hash = inherited_hash(ancestor, origin);
    table_insert(&arbiter->inherited, &inherited->link, inherited->hash);
    list_append(&ancestor->extra->inherited, &state->among_inherited);
    return inherited;
}

static void drop_inherited(struct arbiter *arbiter, struct resource *inherited)
{
    if (inherited->state->members)
        pool_free(arbiter, pool_uninstall(inherited));
    session_forget_set_up(arbiter, inherited);
    list_remove(&inherited->state->ancestor->extra->inherited, &inherited->state->among_inherited);
    resource_drop(arbiter, inherited);
}

/* An ancestor that shares a lock can pass on only its own seat and size. */
static struct resource *inherit_lock(struct arbiter *arbiter, const struct claim *share)
{
    struct resource *inherited =
        make_inherited(arbiter, share->request, origin_of(share->resource));
    if (!inherited)
        return NULL;
    const struct need *need = share->need;
    struct resource_state *state = inherited->state;
    if (!need_is_exclusive(need)) {
        state->ancestor_need = need;
        state->rules.units = need->size;
        state->rules.seats = SMALLER(state->rules.seats, 1);
        state->group = symbol_keep(need->group);
    }
    return inherited;
}

static const struct member_definition *listed_as(const struct resource *member)
{
    return pool_of(member) ? &resource_definition(member)->members[member->state->index] : NULL;
}

/* A member that has been dropped from its pool while it was held stays one to that hold. */
static bool is_former_member(const struct resource *lock, const struct resource *pool)
{
    size_t length = strlen(pool->name);
    return !resource_definition(lock) && strncmp(lock->name, pool->name, length) == 0 &&
           lock->name[length] == '/';
}

/* Such a member may be inherited by itself, but is not yet in any inherited pool. */
static bool is_uninherited_member(const struct arbiter *arbiter, const struct claim *share,
                                  const struct resource *pool)
{
    const struct resource *origin = origin_of(share->resource);
    const struct resource *inherited = inherited_find(arbiter, share->request, origin);
    return (pool_of(origin) == pool || is_former_member(origin, pool)) &&
           (!inherited || (!pool_of(inherited) && !inherited->state->queue.entry_count));
}

static bool add_members(struct arbiter *arbiter, struct pool *members, struct request *ancestor,
                        const struct resource *pool)
{
    EACH_SHARE (share, ancestor) {
        if (!is_uninherited_member(arbiter, share, pool))
            continue;
        struct resource *inherited = inherited_find(arbiter, ancestor, origin_of(share->resource))
                                         ?: inherit_lock(arbiter, share);
        if (!inherited ||
            !pool_add(arbiter, members, resource_keep(inherited),
                      listed_as(inherited->state->origin), inherited->state->rules.units))
            return false;
    }
    return pool_index(members);
}

static bool inherit_pool(struct arbiter *arbiter, struct request *ancestor, struct resource *pool)
{
    size_t member_count = 0, label_count = 0;
    EACH_SHARE (share, ancestor)
        if (is_uninherited_member(arbiter, share, pool)) {
            member_count++;
            const struct member_definition *listed = listed_as(origin_of(share->resource));
            label_count += listed ? listed->label_count : 0;
        }
    if (member_count == 0)
        return true;

    struct pool *members = pool_create(member_count, label_count);
    struct resource *inherited = NULL;
    if (members && add_members(arbiter, members, ancestor, pool))
        inherited = make_inherited(arbiter, ancestor, pool);
    if (inherited) {
        pool_install(inherited, members);
        return true;
    }
    pool_free(arbiter, members);
    return false;
}

static bool inherit_single(struct arbiter *arbiter, struct request *ancestor,
                           struct resource *origin)
{
    uint64_t units = 0;
    EACH_SHARE (share, ancestor) {
        if (origin_of(share->resource) != origin)
            continue;
        if (kind_of(origin) == KIND_LOCK)
            return inherit_lock(arbiter, share);
        units += share->need->count;
    }
    struct resource *inherited = units ? make_inherited(arbiter, ancestor, origin) : NULL;
    if (inherited)
        inherited->state->rules.units = units;
    return inherited || !units;
}

bool inherited_get(struct arbiter *arbiter, struct request *ancestor, struct resource *origin,
                   struct resource **inherited)
{
    struct resource *pool = kind_of(origin) == KIND_POOL ? origin : pool_of(origin);
    if (pool && !inherited_find(arbiter, ancestor, pool) && !inherit_pool(arbiter, ancestor, pool))
        return false;
    if (origin != pool && !inherited_find(arbiter, ancestor, origin) &&
        !inherit_single(arbiter, ancestor, origin))
        return false;
    *inherited = inherited_find(arbiter, ancestor, origin);
    return true;
}

/* ---- Taking back ---- */

static bool is_in_use(const struct resource *inherited)
{
    const struct resource_state *state = inherited->state;
    for (size_t i = 0; state->members && i < state->members->member_count; i++)
        if (is_in_use(state->members->members[i]))
            return true;
    return state->holder_count || state->queue.entry_count;
}

/* The inherited resource of a share, or of the pool that that is in. */
static struct resource *whole_inherited(const struct arbiter *arbiter, const struct claim *share)
{
    struct resource *inherited =
        inherited_find(arbiter, share->request, origin_of(share->resource));
    return inherited && pool_of(inherited) ? pool_of(inherited) : inherited;
}

bool inherited_take_back(struct arbiter *arbiter, struct request *ancestor, share_filter *goes,
                         struct failure *failure)
{
    EACH_SHARE (share, ancestor) {
        struct resource *inherited = goes(arbiter, share) ? whole_inherited(arbiter, share) : NULL;
        if (!inherited)
            continue;
        if (is_in_use(inherited))
            return fail(failure, FAILURE_BUSY,
                        "a nested request draws on %s; give it back when that has ended",
                        inherited->name);
        const struct pool *pool = inherited->state->members;
        for (size_t i = 0; pool && i < pool->member_count; i++)
            drop_inherited(arbiter, pool->members[i]);
        drop_inherited(arbiter, inherited);
    }
    return true;
}

/* The members stay inherited, and the next inherited resource of their pool takes them in. */
static void break_up(struct arbiter *arbiter, struct resource_state *inherited)
{
    for (size_t i = 0; i < inherited->members->member_count; i++)
        inherited->members->members[i]->state->pool = NULL;
    pool_free(arbiter, inherited->members);
    inherited->members = NULL;
    drop_inherited(arbiter, inherited->resource);
}

void inherited_hand_over(struct arbiter *arbiter, struct request *from, struct request *to)
{
    LIST_EACH (inherited, &from->extra->inherited, struct resource_state, among_inherited)
        if (inherited->members && !inherited->holder_count)
            break_up(arbiter, inherited);
    LIST_EACH (inherited, &from->extra->inherited, struct resource_state, among_inherited)
        if (inherited->kind != KIND_POOL && !pool_of(inherited->resource) &&
            inherited->resource->uses == 1)
            drop_inherited(arbiter, inherited->resource);
    for (struct resource_state *inherited;
         (inherited = LIST_POP(&from->extra->inherited, struct resource_state, among_inherited));) {
        inherited->ancestor = to;
        inherited->ancestor_need = NULL;
        list_append(&to->extra->inherited, &inherited->among_inherited);
    }
    EACH_SHARE (share, to) {
        struct resource *inherited = inherited_find(arbiter, to, origin_of(share->resource));
        if (inherited && kind_of(inherited) == KIND_LOCK && !need_is_exclusive(share->need))
            inherited->state->ancestor_need = share->need;
    }
}

void inherited_free_all(struct arbiter *arbiter, struct request *ancestor)
{
    LIST_EACH (inherited, &ancestor->extra->inherited, struct resource_state, among_inherited)
        drop_inherited(arbiter, inherited->resource);
}

static bool is_listed(const char *lines, const char *name)
{
    for (const char *at = lines; (at = strstr(at, name)); at++)
        if ((at == lines || at[-1] == '\n') && at[strlen(name)] == '\n')
            return true;
    return false;
}

bool is_outer_yielder(const struct request *hold, const struct request *request)
{
    if (!request->extra->spec.outer_yielders || !hold->extra)
        return false;
    char id[sizeof "18446744073709551615"];
    snprintf(id, sizeof id, "%" PRIu64, hold->extra->spec.front_id);
    return is_listed(request->extra->spec.outer_yielders, id);
}

/* A hold that needs more of a shared member than its ancestor has takes a seat of its own there. */
static bool has_seat_between(const struct request *request, const struct resource *inherited)
{
    EACH_HOLDER (share, inherited->state->origin)
        if (is_nested_under(request, share->request) &&
            share->request != inherited_from(inherited) &&
            is_nested_under(share->request, inherited_from(inherited)))
            return true;
    return false;
}

bool is_in_outer_hold(const struct request *request, const struct resource *member)
{
    if (request->extra && request->extra->spec.outer_members)
        return is_listed(request->extra->spec.outer_members, member->name);
    if (!parent_of(request) || (!inherited_from(member) && !request->extra->draws_on_pool))
        return false;
    EACH_HOLDER (share, member)
        if (is_nested_under(request, share->request))
            return true;
    if (!inherited_from(member))
        return false;
    EACH_CLAIM (claim, request)
        if (claim->resource == member->state->origin)
            return true;
    return has_seat_between(request, member);
}

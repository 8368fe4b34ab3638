#include "core/fit/conflict.h"

#include "core/state/holders.h"
#include "core/state/need.h"
#include "core/state/resource.h"
#include "core/state/session.h"

/* What is held of a lock or counter. All the holders of a lock share it, so the need of any one
 * stands for them all. */
struct occupancy {
    uint64_t seats_taken, used;
    const struct need *sample;
};

bool fit_counts(struct trial *trial, const struct request *hold)
{
    return hold && !trial->without_holds && (!trial->stays || trial->stays(trial, hold));
}

/* The first share that counts of a resident and its jobs, which stands for their units; or NULL. */
static const struct claim *charged_share(struct trial *trial, const struct resource *lock,
                                         const struct symbol *resident)
{
    EACH_HOLDER (share, lock)
        if (share->need->resident == resident && fit_counts(trial, share->request))
            return share;
    return NULL;
}

static HOT struct occupancy load_on(struct trial *trial, const struct resource *resource)
{
    const struct claim *first = LIST_HEAD_OF(&resource->holders, struct claim, holder);
    const struct resource_state *state = resource->state;
    struct occupancy load = {0};
    if (!first || trial->without_holds)
        return load;
    if (!trial->stays) /* with no resource_state there are no seats or units to count against */
        return (struct occupancy){state ? seats_taken(state) : 1, state ? state->used : 0,
                                  first->need};

    EACH_HOLDER (share, resource) {
        trial->arbiter->work++;
        if (!fit_counts(trial, share->request))
            continue;
        const struct symbol *resident = share->need->resident;
        load.sample = share->need;
        load.seats_taken += !share->request->is_resident;
        if (!resident || charged_share(trial, resource, resident) == share)
            load.used += share_amount(share);
    }
    return load;
}

/* ---- Backfill ---- */

/* Whether the request may use what is reserved for a waiter, since it will be gone in time. While
 * the start is unknown no limit ends in time, and only a higher priority may delay the waiter. */
static bool may_backfill(const struct trial *trial, const struct waiter *reserving)
{
    const struct request *request = trial->request;
    int64_t now_us = trial->arbiter->now_us, start_us = reserving->latest_start_us;
    if (trial->without_backfill || start_us <= now_us)
        return false;
    if (request->gives_way == GIVES_WAY_TO_PRIORITY && !trial->without_yielding)
        return true;
    if (!request->extra || !request->extra->max_us)
        return false;
    return start_us == FOREVER ? request->priority > reserving->request->priority
                               : now_us + request->extra->max_us <= start_us;
}

/* ---- Counters ---- */

/* Each reservation that stands before the request needs, at its latest start, its own units and
 * those of the reservations before it. What is held only until then does not count against that.
 * One whose start is unknown is open to whatever may backfill an earlier one that it waits behind.
 */
static bool leaves_reserved_units(const struct trial *trial, const struct resource_state *counter,
                                  uint64_t taken)
{
    size_t position = 0;
    bool ends_before_one = false;
    EACH_RESERVATION (entry, counter->resource) {
        const struct waiter *reserving = entry->waiter;
        if (reserving->request == trial->request)
            break;
        bool is_planned = position++ < MOST_PLANNED_RESERVATIONS && !trial->without_backfill &&
                          !fit_is_imagined(trial) &&
                          reserving->latest_start_us > trial->arbiter->now_us;
        taken += entry->claim->need->count;
        bool is_known = reserving->latest_start_us != FOREVER;
        bool is_open = may_backfill(trial, reserving) || (ends_before_one && !is_known);
        if (!is_open && taken > counter->rules.units + (is_planned ? entry->freed_units : 0))
            return false;
        ends_before_one |= is_open && is_known;
    }
    return true;
}

static bool counter_admits(struct trial *trial, const struct resource_state *counter,
                           const struct need *need)
{
    uint64_t units = counter->rules.units;
    if (counter->rules.is_overbooked)
        return need->count <= units;
    uint64_t taken = load_on(trial, counter->resource).used + need->count;
    return taken <= units &&
           (trial->without_reservations || taken + counter->queue.reserved_count <= units ||
            leaves_reserved_units(trial, counter, taken));
}

/* ---- Locks and members ---- */

static bool is_member_to_set_up(const struct resource *lock, const struct need *need)
{
    return need->group && !need->only_reads && pool_of(origin_of((struct resource *)lock));
}

static const struct resource_state *set_up_for(const struct trial *trial,
                                               const struct resource *lock, const struct need *need)
{
    return session_find_set_up(trial->arbiter, (struct resource *)lock, need->group);
}

static bool would_set_up(const struct trial *trial, const struct resource *lock,
                         const struct need *need)
{
    return trial->request->can_set_up && need->group && !need->only_reads &&
           (!set_up_for(trial, lock, need) ||
            (trial->starts_anew && is_member_to_set_up(lock, need)));
}

/* Whether a waiter may need the lock's present set-up or resident gone, though it is of the same
 * group, because it will have other members beside this one. */
static bool may_start_anew(const struct trial *trial, const struct claim *reserving,
                           const struct resource *lock, const struct need *need)
{
    if (need->resident)
        return need->resident == reserving->need->resident;
    const struct resource_state *set_up =
        reserving->request->can_set_up && is_member_to_set_up(lock, need)
            ? set_up_for(trial, lock, need)
            : NULL;
    return set_up && (set_up->set_up_size > 1 || session_count_members(reserving->request) > 1);
}

/* Adds the reservations that stand before the request; false if it cannot share with one. A group
 * that has had to wait for its set-up enters all the same, unless the start is known. No new set-up
 * begins there, since one after another could keep the reserving waiter out for ever. For the same
 * reason nobody backfills a member that may then have to be cleaned. */
static bool add_reservations(const struct trial *trial, const struct resource *lock,
                             const struct need *need, struct occupancy *load)
{
    if (trial->without_reservations || !lock->state->queue.reserved_members.first ||
        fit_is_mending(trial->request, lock))
        return true;
    EACH_RESERVED_MEMBER (reserved, lock) {
        const struct claim *reserving_claim = reserved->entry->claim;
        const struct waiter *reserving = reserved->entry->waiter;
        if (reserving->request == trial->request && need_covers(reserving_claim->need, need))
            break;
        if (reserving->request == trial->request || /* it reserved this for another of its claims */
            (!lock->state->rules.clean && may_backfill(trial, reserving)) ||
            (lock->state->queue.is_just_set_up && reserving->latest_start_us == FOREVER))
            continue;
        if (!needs_share(need, reserving_claim->need) || would_set_up(trial, lock, need) ||
            may_start_anew(trial, reserving_claim, lock, need))
            return false;
        load->seats_taken++;
        load->used += reserving_claim->need->size;
    }
    return true;
}

/* No set-up begins on a member while jobs are using another. */
static bool set_up_admits(const struct trial *trial, const struct resource *lock,
                          const struct need *need, bool is_held)
{
    if ((!trial->joined_set_up && !trial->starts_anew) || !is_member_to_set_up(lock, need))
        return true;
    const struct resource_state *set_up = set_up_for(trial, lock, need);
    return trial->starts_anew ? !set_up || !is_held
                              : set_up && set_up->set_up_first == trial->joined_set_up;
}

/* A lock has one resident of a group at a time, which admits no job while it is being started. */
static bool resident_admits(struct trial *trial, const struct resource *lock,
                            const struct need *need)
{
    bool has_joined = false;
    EACH_HOLDER (share, lock) {
        const struct request *hold = share->request;
        if (share->need->resident != need->resident)
            continue;
        has_joined |= hold == trial->joined_resident && share->need->size == need->size;
        bool is_in_way = share->need->size != need->size ||
                         (hold->must_set_up && !hold->is_lingering && !trial->request->token) ||
                         (hold->is_resident && trial->starts_anew);
        if (is_in_way && fit_counts(trial, hold))
            return false;
    }
    return has_joined || !trial->joined_resident;
}

/* An ancestor passes on only what it has, and a resident's units only to that resident's jobs. */
static bool ancestor_admits(const struct need *ancestor_need, const struct need *need)
{
    return needs_share(need, ancestor_need) &&
           (!ancestor_need->resident || ancestor_need->resident == need->resident);
}

static bool lock_admits(struct trial *trial, const struct resource *lock, const struct need *need)
{
    struct occupancy load = load_on(trial, lock);
    if (load.sample && !needs_share(need, load.sample))
        return false;
    const struct resource_state *state = lock->state;
    if (!state)
        return !need->resident || !trial->joined_resident;
    if (state->ancestor_need && !ancestor_admits(state->ancestor_need, need))
        return false;
    if (need->resident ? !resident_admits(trial, lock, need)
                       : !set_up_admits(trial, lock, need, load.sample))
        return false;

    if (!add_reservations(trial, lock, need, &load))
        return false;
    bool has_seat =
        !state->rules.seats || load.seats_taken < state->rules.seats || trial->request->is_resident;
    uint64_t added = need->resident && charged_share(trial, lock, need->resident) ? 0 : need->size;
    return has_seat && (!need->size || load.used + added <= state->rules.units);
}

/* Dirt passes as a hold does, so it counts only in the world as it is. */
static bool state_admits(const struct trial *trial, const struct resource *resource)
{
    if (!resource->state || trial->without_drains || request_repairs(trial->request))
        return true;
    if (resource_is_drained(resource))
        return false;
    return request_cleans(trial->request)
               ? member_is_dirty(resource)
               : !member_is_dirty(resource) || (fit_is_imagined(trial) && !trial->with_dirt);
}

/* A nested hold that has yet to be reclaimed may have anything of its outer hold's. It will end as
 * other holds do, so it counts only in the world as it is. */
static bool may_be_in_use_unseen(const struct trial *trial, const struct resource *resource)
{
    const struct request *ancestor = inherited_from(resource);
    return ancestor && ancestor->awaits_children && !fit_is_imagined(trial);
}

bool fit_is_mending(const struct request *request, const struct resource *resource)
{
    return request_cleans(request) || (request_repairs(request) && (member_is_dirty(resource) ||
                                                                    resource_is_drained(resource)));
}

bool fit_admits(struct trial *trial, const struct resource *resource, const struct need *need)
{
    if (!state_admits(trial, resource) || may_be_in_use_unseen(trial, resource))
        return false;
    if (trial->avoids_set_up && fit_is_being_set_up(trial, resource))
        return false;
    if (trial->allows && !trial->allows(trial, resource, need))
        return false;
    return kind_of(resource) == KIND_COUNTER ? counter_admits(trial, resource->state, need)
                                             : lock_admits(trial, resource, need);
}

HOT bool fit_is_being_set_up(struct trial *trial, const struct resource *resource)
{
    return resource->state && fit_counts(trial, resource->state->preparer);
}

#include "core/aside.h"

#include "core/match.h"

struct resource *const *aside_locks(const struct place *place, size_t *count)
{
    enum resource_kind kind = kind_of(place->claim->resource);
    *count = kind == KIND_POOL ? place->claim->need->count : kind == KIND_LOCK;
    return kind == KIND_POOL ? place->pins : &place->claim->resource;
}

static void pin(struct resource *lock, struct place *place)
{
    INVARIANT(!lock->detail->queue.pin);
    lock->detail->queue.pin = place;
    if (pool_of(lock))
        pool_of(lock)->detail->queue.set_aside++;
}

static void unpin(struct arbiter *arbiter, struct resource *lock)
{
    lock->detail->queue.pin = NULL;
    if (pool_of(lock))
        pool_of(lock)->detail->queue.set_aside--;
    queue_touch(arbiter, lock);
}

/* The list that the place stands on while it has members set aside for a group, or NULL. */
static struct list *pinning_groups(const struct place *place)
{
    const struct claim *claim = place->claim;
    struct resource *pool = is_pool_claim(claim) ? claim->resource : pool_of(claim->resource);
    return pool && claim->need->group ? &pool->detail->queue.pinning_groups : NULL;
}

void aside_make(struct waiter *waiter)
{
    waiter->is_setting_aside = true;
    EACH_PLACE (place, waiter) {
        const struct claim *claim = place->claim;
        list_append(&queue_at(place)->setters, &place->among_setters);
        if (pinning_groups(place))
            list_append(pinning_groups(place), &place->among_pinning_groups);
        if (kind_of(claim->resource) == KIND_COUNTER)
            queue_at(place)->set_aside += claim->need->count;
        else if (!is_pool_claim(claim))
            pin(claim->resource, place);
        for (size_t i = 0; is_pool_claim(claim) && i < claim->selection->count; i++)
            pin(place->pins[i] = claim->selection->members[i].resource, place);
    }
}

void aside_lift(struct arbiter *arbiter, struct waiter *waiter)
{
    waiter->is_setting_aside = false;
    EACH_PLACE (place, waiter) {
        list_remove(&queue_at(place)->setters, &place->among_setters);
        if (pinning_groups(place))
            list_remove(pinning_groups(place), &place->among_pinning_groups);
        if (kind_of(place->claim->resource) == KIND_COUNTER) {
            queue_at(place)->set_aside -= place->claim->need->count;
            queue_touch(arbiter, place->claim->resource);
        }
        size_t count;
        struct resource *const *locks = aside_locks(place, &count);
        for (size_t i = 0; i < count; i++)
            unpin(arbiter, locks[i]);
    }
}

struct resource *aside_trade(struct arbiter *arbiter, struct resource *member)
{
    if (!pool_of(member) || member->detail->queue.pin)
        return NULL;
    LIST_EACH (place, &pool_of(member)->detail->queue.setters, struct place, among_setters) {
        const struct need *need = place->claim->need;
        struct trial now = {.arbiter = arbiter, .request = place->waiter->request};
        if (!match_suits(place->claim, member) || !fit_admits(&now, member, need))
            continue;
        for (size_t i = need->count; i-- > 0;) {
            struct resource *busy = place->pins[i];
            if (fit_admits(&now, busy, need))
                continue;
            unpin(arbiter, busy);
            pin(place->pins[i] = member, place);
            return busy;
        }
    }
    return NULL;
}

#include "core/fit/match.h"

#include "core/state/inherited.h"
#include "core/state/need.h"
#include "core/state/pool.h"

struct matching {
    struct trial *trial;
    struct match_scope scope;
    struct skipping taken;    /* its stamp is on the members that are taken */
    struct skipping searched; /* its stamp is on the claims that the present search has been to */
};

static bool is_taken(const struct skipping *taken, const struct resource *member)
{
    return member->state->matched.stamp == taken->stamp;
}

/* Whether the present search has no way on through the member. */
static bool is_searched(const struct skipping *searched, const struct resource *member)
{
    if (!is_taken(&CONTAINER(searched, struct matching, searched)->taken, member))
        return false;
    const struct claim *rival = member->state->matched.claim;
    return !rival || rival->selection->search == searched->stamp;
}

bool match_suits(const struct claim *claim, const struct resource *member)
{
    const struct need *need = claim->need;
    return pool_suits(member, need) && !is_in_outer_hold(claim->request, member) &&
           (!need->same ||
            member_agrees(member, need->same->text, waiter_of(claim->request)->reserved_label));
}

static struct resource *next_member(const struct trial *trial, const struct claim *claim,
                                    struct cursor *cursor)
{
    bool even_taken =
        fit_is_imagined(trial) || request_repairs(claim->request) || claim->need->resident;
    return request_cleans(claim->request) && !even_taken
               ? pool_next_dirty(cursor, claim->need)
               : pool_next(cursor, claim->need, even_taken);
}

static struct resource *next_spare(struct cursor *cursor, const struct need *need)
{
    for (struct resource *spare; (spare = cursor->spare);) {
        cursor->spare = spare->state->matched.next_spare;
        if (pool_suits(spare, need))
            return spare;
    }
    return NULL;
}

struct resource *match_next_candidate(struct trial *trial, const struct claim *claim,
                                      struct cursor *cursor)
{
    struct resource *member;
    while ((member = next_member(trial, claim, cursor) ?: next_spare(cursor, claim->need)))
        if (fit_admits(trial, member, claim->need) && !is_in_outer_hold(claim->request, member))
            break;
    trial->arbiter->work += cursor->step_count * (1 + claim->need->label_count);
    cursor->step_count = 0;
    return member;
}

static struct cursor walk(const struct matching *matching, const struct claim *claim,
                          const struct skipping *skipping)
{
    const struct resource_state *whole = claim->resource->state;
    bool has_key = matching->scope.pools != POOLS_REGARDLESS_OF_KEY && claim->selection->key;
    struct cursor cursor =
        has_key ? pool_walk_within(whole->members, claim->need, matching->scope.label)
                : pool_walk(whole->members, claim->need);
    cursor.spare = has_key && matching->scope.with_spares ? whole->matched.next_spare : NULL;
    cursor.skipping = skipping;
    return cursor;
}

static void take(const struct matching *matching, struct resource *member, struct claim *claim,
                 size_t slot)
{
    member->state->matched.stamp = matching->taken.stamp;
    member->state->matched.claim = claim;
    member->state->matched.slot = slot;
    if (claim)
        claim->selection->members[slot] =
            (struct claim){.request = claim->request, .resource = member, .need = claim->need};
}

/* Fills one slot of a claim: with a free member, or with a member whose claim can take another
 * instead. A member that is taken stays taken, so the walk for free members never has to go back.
 */
static bool fill(struct matching *matching, struct claim *claim, size_t slot, struct cursor *taken)
{
    struct resource *member;
    while ((member = match_next_candidate(matching->trial, claim, &claim->selection->unexplored)))
        if (!is_taken(&matching->taken, member)) {
            take(matching, member, claim, slot);
            return true;
        }

    claim->selection->search = matching->searched.stamp;
    while ((member = match_next_candidate(matching->trial, claim, taken))) {
        INVARIANT(is_taken(&matching->taken, member)); /* see fill_all() */
        struct claim *rival = member->state->matched.claim;
        if (!rival || rival->selection->search == matching->searched.stamp)
            continue;
        struct cursor rival_taken = walk(matching, rival, &matching->searched);
        if (fill(matching, rival, member->state->matched.slot, &rival_taken)) {
            take(matching, member, claim, slot);
            return true;
        }
    }
    return false;
}

/* `earlier` is the claim that was filled last, or NULL. If it asks the same, no member that it has
 * walked past is of use to this one. Under `same`, a trial may tell such claims apart. */
static bool fill_all(struct matching *matching, struct claim *claim, const struct claim *earlier)
{
    struct selection *selection = claim->selection;
    struct cursor taken = selection->unexplored = walk(matching, claim, &matching->searched);
    selection->unexplored.skipping = &matching->taken;
    if (earlier && earlier->resource == claim->resource && !claim->need->same &&
        needs_ask_the_same_members(earlier->need, claim->need))
        selection->unexplored = earlier->selection->unexplored;
    for (selection->count = 0; selection->count < selection->wanted; selection->count++) {
        matching->searched.stamp = ++matching->trial->arbiter->stamp;
        if (!fill(matching, claim, selection->count, &taken))
            return false;
    }
    return true;
}

/* Saves a walk over a large pool that has too few members to offer. */
static bool is_hopeless(const struct trial *trial, const struct claim *claim)
{
    const struct resource_state *whole = claim->resource->state;
    if (fit_is_imagined(trial) || request_repairs(claim->request) || claim->need->resident)
        return false;
    size_t idle_count = whole->members->member_count - whole->used;
    return whole->is_drained || idle_count + whole->members->open_count < claim->selection->wanted;
}

static bool is_in_scope(struct match_scope scope, const struct claim *claim)
{
    return is_pool_claim(claim) &&
           scope.pools != (claim->selection->key ? POOLS_WITHOUT_KEY : POOLS_WITH_KEY);
}

struct claim *match_within(struct trial *trial, struct claim *claims, size_t count,
                           struct match_scope scope)
{
    struct matching matching = {trial, scope, .taken = {++trial->arbiter->stamp, is_taken},
                                .searched.skips = is_searched};
    struct claim *end = claims + count, *earlier = NULL;
    for (struct claim *claim = claims; claim < end; claim++)
        if (pool_of(claim->resource))
            take(&matching, claim->resource, NULL, 0);

    /* Claims with labels have less choice, so they choose first. */
    for (int has_labels = 1; has_labels >= 0; has_labels--)
        for (struct claim *claim = claims; claim < end; claim++) {
            if (!is_in_scope(scope, claim) || (claim->need->label_count > 0) != has_labels)
                continue;
            bool is_filled = !is_hopeless(trial, claim) && fill_all(&matching, claim, earlier);
            if (!is_filled && !scope.is_partial)
                return claim;
            earlier = is_filled ? claim : NULL;
        }
    return NULL;
}

struct claim *match_members(struct trial *trial, struct claim *claims, size_t count)
{
    return match_within(trial, claims, count, (struct match_scope){0});
}

void match_partly(struct trial *trial, struct claim *claims, size_t count)
{
    match_within(trial, claims, count, (struct match_scope){.is_partial = true});
}

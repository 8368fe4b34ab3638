#include "core/schedule/grant.h"

#include <stdlib.h>

#include "core/fit/cap.h"
#include "core/overbook/turn_schedule.h"
#include "core/schedule/backfill.h"
#include "core/schedule/member.h"
#include "core/schedule/overdue.h"
#include "core/schedule/passing.h"
#include "core/schedule/resident.h"
#include "core/state/client.h"
#include "core/state/holders.h"
#include "core/state/inherited.h"
#include "core/state/resource.h"
#include "core/state/session.h"
#include "core/state/timers.h"

/* ---- The grant ---- */

static HOT void take(struct arbiter *arbiter, struct claim *share)
{
    struct resource *resource = share->resource;
    holders_add(arbiter, share);
    if (pool_of(resource))
        member_note_use(arbiter, resource);
    if (is_yielder(share->request))
        queue_touch(arbiter, resource);
    if (is_yielder(share->request) && is_capped(resource))
        overdue_offer_cap(arbiter, account_of_user(arbiter, share));
    if (arbiter->overdue_count && resource->state && resource->state->limited_count)
        backfill_note_change(arbiter, resource, false);
    /* This hold may have taken what a waiter counted on, so that another must yield instead. */
    if (!is_yielder(share->request) && resource->state && whole_of(resource)->state->yielder_count)
        queue_touch(arbiter, resource);
    if (is_overbooked(resource))
        turn_join(arbiter, share);
}

static int compare_places_in_pool(const void *a, const void *b)
{
    size_t left = ((const struct claim *)a)->resource->state->index;
    size_t right = ((const struct claim *)b)->resource->state->index;
    return (left > right) - (left < right);
}

/* A claim on all members has no choice, so its order should not show which it would prefer. With a
 * group, the order is that of the set-up. */
static void sort_if_all(const struct claim *claim)
{
    if (claim->need->is_all && !claim->need->group)
        qsort(claim->selection->members, claim->selection->count, sizeof(struct claim),
              compare_places_in_pool);
}

static void take_all(struct arbiter *arbiter, struct request *hold)
{
    EACH_CLAIM (claim, hold) {
        if (is_pool_claim(claim)) {
            sort_if_all(claim);
            claim->resource->state->holder_count++;
            for (size_t i = 0; i < claim->selection->count; i++) {
                resource_keep(claim->selection->members[i].resource);
                take(arbiter, &claim->selection->members[i]);
            }
        } else if (claim->resource) {
            take(arbiter, claim);
        }
    }
}

/* Every outer hold that this hold inherits from, directly or not, records this hold's token. */
static void note_token(const struct arbiter *arbiter, const struct request *hold)
{
    EACH_CLAIM (claim, hold) {
        struct request *outer = claim->resource ? inherited_from(claim->resource) : NULL;
        for (; outer; outer = parent_of(outer))
            if (outer->extra->descendant_token < hold->token &&
                inherited_find(arbiter, outer, origin_of(claim->resource)))
                outer->extra->descendant_token = hold->token;
    }
}

/* Reservations count on a hold's limit, so what it passes on must come back by then too. A limit
 * that is only a definition's `max` starts afresh for each hold, unless that one is a backfill. */
static void end_with_parents(struct request *hold)
{
    EACH_CLAIM (claim, hold) {
        const struct request *ancestor = claim->resource ? inherited_from(claim->resource) : NULL;
        if (!ancestor ||
            !(ancestor->extra->spec.max_us || ancestor->is_backfill || ancestor->ends_with_parent))
            continue;
        hold->ends_with_parent = true;
        if (hold_last_moment_us(ancestor) < hold_last_moment_us(hold))
            hold->extra->max_us = LARGER(hold_last_moment_us(ancestor) - hold->since_us, 1);
    }
}

HOT void hold_take(struct arbiter *arbiter, struct request *hold)
{
    if (parent_of(hold)) {
        end_with_parents(hold);
        note_token(arbiter, hold);
    }
    take_all(arbiter, hold);
    if (hold->has_resident && hold->extra)
        resident_note_hold(arbiter, hold);
    else if (hold->must_set_up)
        session_begin_set_up(arbiter, hold);
}

/* A hold that only draws on outer holds carries their token, so that it does not fence them out.
 * If an earlier hold has drawn on them under a greater token, that one has fenced them out already,
 * and this hold needs the greater token too. */
static uint64_t token_for(const struct request *request, uint64_t fresh)
{
    uint64_t inherited = 0;
    EACH_CLAIM (claim, request) {
        const struct request *ancestor = inherited_from(claim->resource);
        if (!ancestor)
            return fresh;
        inherited = LARGER(inherited, LARGER(ancestor->token, ancestor->extra->descendant_token));
    }
    return inherited;
}

static bool needs_set_up(const struct arbiter *arbiter, const struct request *request)
{
    return request->has_resident ? resident_needs_start(request)
                                 : session_needs_set_up(arbiter, request);
}

void hold_grant(struct arbiter *arbiter, struct request *request, uint64_t token)
{
    request->token = token_for(request, token);
    request->since_us = arbiter->now_us;
    request->must_set_up = request->can_set_up && needs_set_up(arbiter, request);
    hold_take(arbiter, request);
    if (request->ttl_us || request->extra)
        hold_renew(arbiter, request);
    if (!request->is_resident && arbiter->waiter_count && !request->is_tentative)
        passing_count(arbiter, request);
    arbiter->agenda.change_count++;
    if (parent_of(request) || request->client->waiter_count)
        arbiter->agenda.must_review_nested = true;
    emit_in_place(arbiter, &(struct effect){.kind = EFFECT_GRANTED, .request = request});
}

/* A set-up on an inherited lock may count for the outer holds' locks too; see session.c. */
void hold_offer_set_up(struct arbiter *arbiter, const struct claim *share)
{
    queue_touch(arbiter, share->resource);
    const struct request *outer = inherited_from(share->resource);
    if (!outer)
        return;
    struct resource *origin = origin_of(share->resource);
    while ((outer = parent_of(outer)))
        queue_touch(arbiter, inherited_find(arbiter, outer, origin));
    queue_touch(arbiter, origin);
}

/* ---- Time ---- */

void hold_renew(struct arbiter *arbiter, struct request *hold)
{
    int64_t last_us = hold_last_moment_us(hold);
    if (hold->is_unattached)
        return;
    if (!hold->ttl_us)
        timers_set_deadline(arbiter, hold, hold->warned == CAUSE_MAX ? FOREVER : last_us);
    else if (hold->warned != CAUSE_REVOKED && last_us > arbiter->now_us)
        timers_set_deadline(arbiter, hold, SMALLER(arbiter->now_us + hold->ttl_us, last_us));
}

void hold_attach(struct arbiter *arbiter, struct request *hold, struct client *client)
{
    client_move(arbiter, hold, client);
    hold->is_unattached = false;
    if (!hold->ttl_us)
        hold_renew(arbiter, hold);
}

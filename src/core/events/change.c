/* What clients do to a request that is there: renew, attach, release, revoke and the like. */
#include "core/events/recall.h"
#include "core/events/settle.h"
#include "core/overbook/turn_schedule.h"
#include "core/rank/backlog.h"
#include "core/rank/parking.h"
#include "core/schedule/end.h"
#include "core/schedule/grant.h"
#include "core/schedule/member.h"
#include "core/schedule/reservation.h"
#include "core/schedule/resident.h"
#include "core/schedule/waiter.h"
#include "core/state/holders.h"
#include "core/state/request.h"
#include "core/state/resource.h"
#include "core/state/session.h"

bool arbiter_renew(struct arbiter *arbiter, uint64_t id, int64_t ttl_us, struct failure *failure)
{
    struct request *hold = recall_hold(arbiter, id, failure);
    if (!hold)
        return false;
    if (ttl_us < 0 || ttl_us > LONGEST_DURATION_US)
        return fail(failure, FAILURE_LIMIT, "a lease is limited to 100 years, and not below 0");
    if (!hold->ttl_us || hold->warned == CAUSE_REVOKED)
        return true;
    if (ttl_us)
        hold->ttl_us = ttl_us;
    hold_renew(arbiter, hold);
    return true;
}

bool arbiter_attach(struct arbiter *arbiter, uint64_t id, struct client *client,
                    struct failure *failure)
{
    struct request *hold = recall_hold(arbiter, id, failure);
    if (!hold)
        return false;
    hold_attach(arbiter, hold, client);
    settle(arbiter);
    return true;
}

static void cancel(struct arbiter *arbiter, struct waiter *waiter, const char *how)
{
    struct failure failure;
    fail(&failure, FAILURE_NO_HOLD, "the request was %s while it waited", how);
    waiter_refuse(arbiter, waiter, CAUSE_CANCELLED, &failure);
}

bool arbiter_release(struct arbiter *arbiter, uint64_t id, enum cause cause,
                     struct failure *failure)
{
    struct request *request = recall_request(arbiter, id, failure);
    if (!request)
        return false;
    if (request->token)
        hold_end(arbiter, request, cause);
    else
        cancel(arbiter, waiter_of(request), "released");
    settle(arbiter);
    return true;
}

bool arbiter_fail_step(struct arbiter *arbiter, uint64_t id, struct failure *failure)
{
    struct request *hold = recall_hold(arbiter, id, failure);
    if (!hold)
        return false;
    members_note_failure(arbiter, hold);
    tell_broker(arbiter, hold, &(struct effect){.kind = EFFECT_DIRT, .request = hold});
    settle(arbiter);
    return true;
}

/* Nested requests are revoked too, or they would keep what they have inherited. */
static void revoke_with_nested(struct arbiter *arbiter, struct request *request, bool force)
{
    bool has_ended = request->is_lingering; /* and so goes with its last child */
    if (request->extra) {
        LIST_EACH (child, &request->extra->children, struct request_extra, among_children)
            revoke_with_nested(arbiter, child->request, force);
    }
    if (has_ended)
        return;
    if (!request->token)
        cancel(arbiter, waiter_of(request), "revoked");
    else if (force)
        hold_end(arbiter, request, CAUSE_REVOKED);
    else
        holders_warn(arbiter, request, CAUSE_REVOKED);
}

bool arbiter_revoke(struct arbiter *arbiter, uint64_t id, bool force, struct failure *failure)
{
    /* A hold that has ended stands for the nested holds that keep it. */
    struct request *request = request_by_id(arbiter, id);
    if (!request || !request->is_lingering)
        request = recall_request(arbiter, id, failure);
    if (!request)
        return false;
    revoke_with_nested(arbiter, request, force);
    settle(arbiter);
    return true;
}

/* ---- Holds that are not used ---- */

enum {
    LONGEST_IDLE_NOTICE_US = 5 * 60 * 1000000,
    LONGEST_IDLE_LEASE_US = 60 * 1000000,
};

static int64_t idle_limit_us(const struct request *hold)
{
    int64_t least_us = FOREVER;
    EACH_SHARE (share, hold) {
        const struct definition *definition = resource_definition(share->resource);
        if (definition && definition->idle_us)
            least_us = SMALLER(least_us, definition->idle_us);
    }
    return least_us;
}

static void tell_idle(struct arbiter *arbiter, const struct request *hold, int64_t left_us)
{
    if (hold->token && !hold->is_lingering)
        emit(arbiter,
             (struct effect){.kind = EFFECT_IDLE, .request = hold, .answer = (uint64_t)left_us});
    LIST_EACH (child, &hold->extra->children, struct request_extra, among_children)
        tell_idle(arbiter, child->request, left_us);
}

/* A revoked lease lasts until its time has passed, which for a forgotten one may be days. */
bool arbiter_report_idle(struct arbiter *arbiter, uint64_t id, int64_t idle_us,
                         struct failure *failure)
{
    struct request *hold = request_find_hold(arbiter, id, failure);
    if (!hold)
        return false;
    if (!request_make_extra(hold))
        return fail_memory(failure);
    int64_t former_us = hold->extra->idle_us, limit_us = idle_limit_us(hold);
    hold->extra->idle_us = idle_us;
    if (limit_us == FOREVER)
        return true;

    int64_t notice_us = limit_us - SMALLER(limit_us / 2, LONGEST_IDLE_NOTICE_US);
    if ((former_us < notice_us && idle_us >= notice_us) ||
        (former_us < limit_us && idle_us >= limit_us))
        tell_idle(arbiter, hold, LARGER(limit_us - idle_us, 0));
    bool must_end = hold->ttl_us && hold->warned == CAUSE_REVOKED &&
                    idle_us >= limit_us + SMALLER(limit_us, LONGEST_IDLE_LEASE_US);
    if (idle_us >= limit_us)
        revoke_with_nested(arbiter, hold, must_end);
    settle(arbiter);
    return true;
}

/* ---- Priority, set-up and turns ---- */

static bool set_priority(struct arbiter *arbiter, uint64_t id, double priority, bool is_admin,
                         struct failure *failure)
{
    struct request *request = recall_request(arbiter, id, failure);
    if (!request || !request_check_priority(priority, failure))
        return false;
    struct waiter *waiter = waiter_of(request);
    bool is_passable = waiter && tree_is_linked(&waiter->entries->among_passable);
    bool was_admin = request->is_admin;
    request->is_admin = is_admin;
    if (!request_set_priority(request, priority)) {
        request->is_admin = was_admin;
        return fail_memory(failure);
    }

    tell_broker(arbiter, request, NULL);
    if (is_passable) {
        queue_remove_passable(waiter);
        queue_add_passable(waiter);
    }
    if (waiter && waiter->parked)
        queue_park(arbiter, waiter->parked);
    else if (waiter)
        reservation_touch(arbiter, waiter);
    if (waiter || request->gives_way) {
        EACH_CLAIM (claim, request)
            queue_touch(arbiter, claim->resource);
    }
    settle(arbiter);
    return true;
}

bool arbiter_set_priority(struct arbiter *arbiter, uint64_t id, double priority,
                          struct failure *failure)
{
    return set_priority(arbiter, id, priority, false, failure);
}

bool arbiter_set_priority_as_admin(struct arbiter *arbiter, uint64_t id, double priority,
                                   struct failure *failure)
{
    return set_priority(arbiter, id, priority, true, failure);
}

bool arbiter_set_backlog(struct arbiter *arbiter, uint64_t id, uint64_t count,
                         struct failure *failure)
{
    struct request *request = recall_request(arbiter, id, failure);
    if (!request || !waiter_of(request))
        return request != NULL;
    backlog_set_count(arbiter, waiter_of(request), count);
    EACH_CLAIM (claim, request)
        queue_touch(arbiter, claim->resource); /* so that starts are estimated anew */
    settle(arbiter);
    return true;
}

bool arbiter_ready(struct arbiter *arbiter, uint64_t id, struct failure *failure)
{
    struct request *hold = recall_hold(arbiter, id, failure);
    if (!hold)
        return false;
    if (request_cleans(hold) && hold->must_set_up)
        members_note_cleaned(arbiter, hold);
    bool has_started_resident = hold->must_set_up && hold->has_resident;
    hold->must_set_up = hold->can_set_up = false;
    tell_broker(arbiter, hold, NULL);
    session_finish_set_up(arbiter, hold);
    if (has_started_resident)
        resident_note_ready(arbiter, hold);
    EACH_SHARE (share, hold) {
        struct resource_state *state = share->resource->state;
        if (!state || (state->preparer != hold && !(has_started_resident && share->need->resident)))
            continue;
        state->preparer = NULL;
        state->queue.is_just_set_up = !hold->is_backfill;
        session_let_group_in(arbiter, state);
        hold_offer_set_up(arbiter, share);
    }
    settle(arbiter);
    return true;
}

bool arbiter_turn(struct arbiter *arbiter, uint64_t id, struct failure *failure)
{
    bool is_asked = turn_ask(arbiter, id, failure);
    settle(arbiter);
    return is_asked;
}

bool arbiter_done(struct arbiter *arbiter, uint64_t id, bool used, struct failure *failure)
{
    bool is_reported = turn_report(arbiter, id, used, failure);
    settle(arbiter);
    return is_reported;
}

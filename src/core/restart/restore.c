/* The grace period, and putting back the holds of an earlier run. */
#include "core/events/recall.h"
#include "core/events/settle.h"
#include "core/fit/conflict.h"
#include "core/nesting/inherit.h"
#include "core/overbook/turn_schedule.h"
#include "core/restart/stand_in.h"
#include "core/schedule/end.h"
#include "core/schedule/grant.h"
#include "core/schedule/resident.h"
#include "core/schedule/retire.h"
#include "core/state/account.h"
#include "core/state/client.h"
#include "core/state/inherited.h"
#include "core/state/need.h"
#include "core/state/request.h"
#include "core/state/timers.h"

/* A trial of a hold that is coming back, or of one of its outer holds. */
struct reclaim_trial {
    struct trial trial;
    const struct request *returning;
};

/* The outer holds of a returning hold cannot be ended to make room for it. */
static bool outranks(struct trial *trial, const struct request *hold)
{
    const struct request *returning = CONTAINER(trial, struct reclaim_trial, trial)->returning;
    return hold->token > trial->request->token ||
           (hold->token < trial->request->token && is_nested_under(returning, hold));
}

static bool has_no_part_in(struct trial *trial, const struct request *hold)
{
    return hold->token != trial->request->token;
}

/* Holds that the store vouches for stood side by side, however much has been shrunk since. */
static bool has_room(struct trial *trial, const struct claim *claim, bool is_stored)
{
    const struct resource *resource = claim->resource;
    bool is_alone = true;
    EACH_HOLDER (share, resource) {
        if (!trial->stays(trial, share->request))
            continue;
        if (kind_of(resource) == KIND_LOCK && !needs_share(claim->need, share->need))
            return false;
        is_alone = false;
        break;
    }
    if (is_alone || is_stored)
        return true;

    /* Most reclaims fit beside all that is there, which takes no walk over the holders. */
    struct trial beside_all = *trial;
    beside_all.stays = NULL;
    return fit_admits(&beside_all, resource, claim->need) ||
           fit_admits(trial, resource, claim->need);
}

/* Whether it, or a hold nested in it, stands by more than its holder's word. */
static bool is_certain(const struct request *hold)
{
    if (hold->extra) {
        LIST_EACH (child, &hold->extra->children, struct request_extra, among_children)
            if (is_certain(child->request))
                return true;
    }
    return hold->token && !hold->is_lingering && !hold->is_reclaimed;
}

/* A later grant proves that a hold had ended only if the two could never share. Too few units or
 * seats prove nothing, since a definition may have taken some away. So that ends only reclaimed
 * holds, whose holders are there to hear of it. */
static bool may_lose_to(const struct claim *share, const struct claim *returning)
{
    bool conflicts =
        kind_of(share->resource) == KIND_LOCK && !needs_share(returning->need, share->need);
    return conflicts || !is_certain(share->request);
}

static bool outranks_or_is_certain(struct trial *trial, const struct request *hold)
{
    return outranks(trial, hold) || (has_no_part_in(trial, hold) && is_certain(hold));
}

static bool is_newest(const struct claim *share)
{
    EACH_HOLDER (other, share->resource)
        if (other->request->token > share->request->token)
            return false;
    return true;
}

/* Only the newest reclaim may overfill a resource. Any other may be of a hold that had ended, and
 * whose room a later hold has taken. */
static bool may_come_back(struct trial *trial, const struct claim *share, bool is_stored)
{
    trial->stays = is_stored || is_newest(share) ? outranks : outranks_or_is_certain;
    return has_room(trial, share, is_stored);
}

static struct request *lowest_token(struct trial *trial, const struct claim *returning)
{
    struct request *lowest = NULL;
    EACH_HOLDER (share, returning->resource)
        if (!outranks(trial, share->request) && has_no_part_in(trial, share->request) &&
            (!lowest || share->request->token < lowest->token) && may_lose_to(share, returning))
            lowest = share->request;
    return lowest;
}

/* An ancestor's share stays held until all the holds that draw on it have ended, so those end
 * first. */
static void outrank(struct arbiter *arbiter, struct request *loser, const struct resource *origin)
{
    for (const struct resource *inherited;
         (inherited = inherited_find(arbiter, loser, origin)) && inherited->holders.first;)
        loser = LIST_HEAD_OF(&inherited->holders, struct claim, holder)->request;
    loser->awaits_children = false;
    if (loser->is_lingering)
        retire_ancestors(arbiter, loser);
    else
        hold_end(arbiter, loser, CAUSE_OUTRANKED);
}

static struct reclaim_trial reclaim_trial_of(struct arbiter *arbiter, struct request *hold,
                                             const struct request *returning)
{
    return (struct reclaim_trial){
        {arbiter, hold, .without_drains = true, .without_reservations = true, .stays = outranks},
        returning};
}

/* The next of the holds that stand by the word of `hold` alone: itself, and ended ones around it.
 */
static struct request *next_ended_outer(const struct request *hold)
{
    struct request *outer = parent_of(hold);
    while (outer && !outer->is_lingering)
        outer = parent_of(outer);
    return outer;
}

/* Ends the holds with smaller tokens that conflict with this one, unless a greater one does. */
static bool make_room(struct arbiter *arbiter, struct request *hold, bool is_stored,
                      bool with_stand_ins, struct failure *failure)
{
    for (struct request *at = hold; at; at = with_stand_ins ? next_ended_outer(at) : NULL) {
        struct reclaim_trial reclaim_trial = reclaim_trial_of(arbiter, at, hold);
        EACH_SHARE (share, at)
            if (!may_come_back(&reclaim_trial.trial, share, is_stored))
                return fail(failure, FAILURE_NO_HOLD,
                            "%s has been granted to a later request since", share->resource->name);
    }
    for (struct request *at = hold; at; at = with_stand_ins ? next_ended_outer(at) : NULL) {
        struct reclaim_trial reclaim_trial = reclaim_trial_of(arbiter, at, hold);
        reclaim_trial.trial.stays = has_no_part_in;
        EACH_SHARE (share, at)
            for (struct request *loser; share->resource &&
                                        !has_room(&reclaim_trial.trial, share, is_stored) &&
                                        (loser = lowest_token(&reclaim_trial.trial, share));)
                outrank(arbiter, loser, origin_of(share->resource));
    }
    return true;
}

/* ---- Nested holds that come with no lineage, as those of 0.1.0 do ---- */

static struct request *settled_parent(const struct arbiter *arbiter, const struct request *hold)
{
    uint64_t id = hold->extra ? hold->extra->spec.parent : 0;
    struct request *parent = id && id != hold->id ? request_by_id(arbiter, id) : NULL;
    return parent && parent->token && !parent->is_orphan ? parent : NULL;
}

/* The innermost hold that `share` must have been drawn on: an earlier hold whose token it carries,
 * or beside which it has no room. `root` is the outermost known hold around it. */
static struct request *guess_ancestor(struct arbiter *arbiter, const struct claim *share,
                                      const struct resource *resource, const struct request *root)
{
    struct trial trial = {arbiter, share->request, .without_drains = true,
                          .without_reservations = true};
    bool has_room_beside = fit_admits(&trial, resource, share->need);
    EACH_HOLDER (held, resource) {
        struct request *holder = held->request;
        bool is_earlier = holder->token <= share->request->token &&
                          (arbiter->broker || holder->id < root->extra->spec.parent);
        if (!is_earlier || is_nested_under(holder, root) ||
            (has_room_beside && holder->token != share->request->token))
            continue;
        const struct resource *inherited = inherited_find(arbiter, holder, share->resource);
        return (inherited ? guess_ancestor(arbiter, share, inherited, root) : NULL) ?: holder;
    }
    return NULL;
}

/* Where an outer hold has ended, the chain of parents is broken, and this mends it by a guess. The
 * hold is not yet among its parent's children. Returns false when memory is short. */
static bool nest_without_lineage(struct arbiter *arbiter, struct request *hold,
                                 struct request *parent)
{
    struct request *root = parent ? parent : hold, *ancestor = NULL;
    while (parent_of(root))
        root = parent_of(root);
    if (root->extra && root->extra->spec.parent) {
        EACH_CLAIM (share, hold)
            ancestor = ancestor ? ancestor : guess_ancestor(arbiter, share, share->resource, root);
    }
    if (ancestor && parent) {
        if (!request_make_extra(ancestor))
            return false;
        root->extra->parent = ancestor;
        list_append(&ancestor->extra->children, &root->extra->among_children);
    }
    parent = parent ? parent : ancestor;
    return !parent || inherit_restored(arbiter, hold, parent);
}

/* An orphan whose parent has not come back holds its shares outright. It also does so when memory
 * is short: it then overlaps with its own parent, but with no stranger. */
static void place_orphan(struct arbiter *arbiter, struct request *hold)
{
    list_remove(&arbiter->orphans, &hold->extra->among_children);
    bool has_memory = nest_without_lineage(arbiter, hold, settled_parent(arbiter, hold));
    if (parent_of(hold))
        list_append(&parent_of(hold)->extra->children, &hold->extra->among_children);
    hold->is_orphan = false;

    /* Definitions may have changed meanwhile. Short of memory, the hold goes uncharged. */
    (void)account_open_all(arbiter, hold);
    hold_take(arbiter, hold);
    if (has_memory && !make_room(arbiter, hold, true, false, NULL))
        hold_end(arbiter, hold, CAUSE_OUTRANKED);
    else
        turn_presume_working(hold);
}

/* Every hold around an orphan is older than the orphan, and has to be put back first. */
static void keep_orphan(struct arbiter *arbiter, struct request *hold)
{
    struct list younger = {0};
    struct list_link *link;
    while ((link = list_pop_last(&arbiter->orphans)) &&
           CONTAINER(link, struct request_extra, among_children)->request->id > hold->id)
        list_append(&younger, link);
    if (link)
        list_append(&arbiter->orphans, link);
    list_append(&arbiter->orphans, &hold->extra->among_children);
    while ((link = list_pop_last(&younger)))
        list_append(&arbiter->orphans, link);
}

/* ---- The grace period ---- */

static void resume(struct arbiter *arbiter, __attribute__((unused)) struct alarm *alarm)
{
    arbiter->is_paused = false;
    for (struct request_extra *first;
         (first = LIST_HEAD_OF(&arbiter->orphans, struct request_extra, among_children));)
        place_orphan(arbiter, first->request);
    LIST_EACH (waiter, &arbiter->late, struct waiter, among_late)
        timers_set_deadline(arbiter, waiter->request, arbiter->now_us);
    residents_resume(arbiter);
    arbiter->agenda.must_review_nested = true;
}

void arbiter_pause(struct arbiter *arbiter, int64_t until_us)
{
    arbiter->is_paused = true;
    arbiter->end_of_pause.ring = resume;
    timers_set_alarm(arbiter, &arbiter->end_of_pause, until_us);
    arbiter_advance(arbiter, arbiter->now_us);
}

static bool check_shares(const struct request *hold, struct failure *failure)
{
    const struct claim *wrong = NULL;
    EACH_CLAIM (claim, hold) {
        enum resource_kind kind = kind_of(claim->resource);
        if (kind == KIND_POOL || claim->need->is_all ||
            (kind == KIND_LOCK && (claim->need->count > 1 || claim->resource->is_marked)))
            wrong = claim;
        claim->resource->is_marked = true;
    }
    EACH_CLAIM (claim, hold)
        claim->resource->is_marked = false;
    return !wrong || fail(failure, FAILURE_NO_HOLD, "no hold can have had that share of %s",
                          wrong->resource->name);
}

/* Finds the hold's place among the holds that were around it, or makes it an orphan. */
static bool find_place(struct arbiter *arbiter, struct request *hold, struct request *stand_in,
                       const char *lineage, struct failure *failure)
{
    bool is_nested = hold->extra && hold->extra->spec.parent;
    if (is_nested && lineage && !stand_ins_provide(arbiter, hold, lineage, failure))
        return false;
    if (parent_of(hold))
        return true;
    if (stand_in)
        return !parent_of(stand_in) || inherit_restored(arbiter, hold, parent_of(stand_in)) ||
               fail_memory(failure);
    struct request *parent = settled_parent(arbiter, hold);
    hold->is_orphan = is_nested && (!parent || parent->is_lingering) && is_paused(arbiter);
    return !is_nested || hold->is_orphan || nest_without_lineage(arbiter, hold, parent) ||
           fail_memory(failure);
}

static bool put_back(struct arbiter *arbiter, struct request *hold, struct request *stand_in,
                     const struct past_hold *past, struct failure *failure)
{
    if (!check_shares(hold, failure))
        return false;
    if (stand_in && !stand_in_is_covered(stand_in, hold))
        return fail(failure, FAILURE_NO_HOLD, "the hold lacks what its nested holds draw on it");
    bool needs_extra = stand_in || past->descendant_token || past->variables.length ||
                       (past->max_us && past->max_us <= LONGEST_DURATION_US);
    if (!request_provide(arbiter, hold) || (needs_extra && !request_make_extra(hold)))
        return fail_memory(failure);
    if (past->max_us && hold->extra)
        hold->extra->max_us = past->max_us <= LONGEST_DURATION_US ? past->max_us : 0;
    if (past->variables.length) {
        buffer_add(&hold->extra->variables, past->variables.bytes, past->variables.length);
        if (hold->extra->variables.failed)
            return fail_memory(failure);
    }
    if (past->descendant_token)
        hold->extra->descendant_token = past->descendant_token;
    bool has_place = find_place(arbiter, hold, stand_in, past->lineage, failure);
    if (has_place && stand_in && parent_of(hold) != parent_of(stand_in))
        has_place = fail(failure, FAILURE_NO_HOLD, "that id is of another hold");
    if (!has_place)
        return false;

    /* A nested hold takes its shares before it ends others, or the stand-ins would let go. */
    request_file(arbiter, hold);
    if (hold->is_orphan) {
        keep_orphan(arbiter, hold);
        return true;
    }
    bool takes_first = stand_in || parent_of(hold);
    if (takes_first)
        hold_take(arbiter, hold);
    if (stand_in)
        stand_in_retire(arbiter, stand_in, hold);
    if (!make_room(arbiter, hold, past->is_stored, true, failure))
        return false;
    if (!takes_first)
        hold_take(arbiter, hold);
    return true;
}

/* The stand-ins that were made for the hold go with it. */
static void discard(struct arbiter *arbiter, struct request *hold)
{
    struct request *parent = parent_of(hold);
    if (list_is_linked(&hold->among_requests)) {
        request_retire(arbiter, hold);
    } else {
        request_free(arbiter, hold);
        retire_ancestors(arbiter, parent);
    }
}

static bool come_back(struct arbiter *arbiter, struct request *hold, struct client *client,
                      const struct past_hold *past, struct failure *failure)
{
    if (hold->token != past->token || hold->client->user != client->user)
        return fail(failure, FAILURE_NO_HOLD, "that id is of another hold");
    hold_attach(arbiter, hold, client);
    settle(arbiter);
    return true;
}

bool arbiter_restore(struct arbiter *arbiter, struct client *client,
                     const struct request_spec *spec, const struct past_hold *past,
                     struct failure *failure)
{
    if (!past->id || !past->token || past->held_us < 0 || past->held_us > LONGEST_DURATION_US)
        return fail(failure, FAILURE_INVALID, "a hold has an id, a token and an age");
    arbiter_recall(arbiter, EVERY_ID);
    struct request *hold = request_by_id(arbiter, past->id);
    struct request *stand_in = hold;
    if (hold && !(hold->is_lingering && hold->token == past->token))
        return come_back(arbiter, hold, client, past, failure);
    if (!past->is_stored && !client_may_ask(arbiter, client, failure))
        return false;
    hold = request_create(arbiter, client, spec, failure);
    if (!hold)
        return false;

    hold->id = past->id;
    hold->token = past->token;
    hold->since_us -= past->held_us;
    hold->warned = (uint8_t)past->warned;
    hold->is_reclaimed = !past->is_stored;
    hold->can_set_up = hold->must_set_up = past->must_set_up;
    if (!put_back(arbiter, hold, stand_in, past, failure)) {
        discard(arbiter, hold);
        return false;
    }

    turn_presume_working(hold);
    tell_broker(arbiter, hold, NULL);
    tell_accountant(arbiter, hold);
    bool has_end = past->left_us <= LONGEST_DURATION_US;
    hold->is_unattached = has_end && !hold->ttl_us;
    if (has_end || hold->ttl_us)
        timers_set_deadline(arbiter, hold,
                            arbiter->now_us + (has_end ? past->left_us : hold->ttl_us));
    else
        hold_renew(arbiter, hold);
    arbiter->agenda.must_review_nested = true;
    settle(arbiter);
    return true;
}

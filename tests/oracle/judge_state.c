/* Judges the state that a call leaves behind. */
#include <inttypes.h>

#include "model.h"

enum {
    DEADLOCK_TICKS = 1000000 / TICK_US,
};

static struct request_view view_of(struct model *model, const struct entry *entry)
{
    const struct request *request = arbiter_find(model->arbiter, entry->id);
    REQUIRE(model, request, "#%" PRIu64 " has vanished", entry->id);
    return request_view(request);
}

/* The other waiters that say they are reserving. judge_waiter() checks their right to. */
static entry_set reserving(struct model *model, const struct entry *except)
{
    entry_set set = 0;
    EACH_ENTRY (waiter, model, WAITER)
        if (waiter != except && view_of(model, waiter).is_reserving)
            set |= only(model, waiter);
    return set;
}

/* `choices` has a bit for each set of members that may be reserved. This adds one claim's. */
static unsigned widen_choices(unsigned choices, member_set suitable, int need)
{
    unsigned wider = choices;
    for (member_set before = 0; before < 1U << MEMBERS; before++)
        for (member_set more = suitable; more && choices >> before & 1;
             more = (more - 1) & suitable)
            if (__builtin_popcount(more) <= need)
                wider |= 1U << (before | more);
    return wider;
}

/* Whether `keepers` could keep `wish` out of a resource with no more than they asked for. */
static bool could_keep_out(struct model *model, entry_set keepers, const struct wish *wish,
                           int resource, struct obstacles in_way)
{
    unsigned choices = 1;
    for (; keepers; keepers &= keepers - 1) {
        const struct wish *theirs = &model->entries[__builtin_ctzll(keepers)].wish;
        for (const struct model_claim *claim = theirs->claims;
             claim < theirs->claims + theirs->claim_count; claim++) {
            if (claim->resource != resource)
                continue;
            if (model->resources[resource].per_user && theirs->user == wish->user)
                return true;
            if (model->resources[resource].kind == KIND_COUNTER)
                in_way.kept_units += needed(model, claim);
            else
                choices =
                    widen_choices(choices, suitable_members(model, claim), needed(model, claim));
        }
    }
    for (in_way.closed = 0; in_way.closed < 1U << MEMBERS; in_way.closed++)
        if (choices >> in_way.closed & 1 && !fits_on(model, wish, resource, in_way))
            return true;
    return false;
}

/* Whether the wish is sure to be let into the reservations of all the `keepers`. Where groups wait,
 * only the first of each is tried. */
static bool may_backfill(struct model *model, entry_set keepers, const struct wish *wish)
{
    entry_set open = 0;
    for (int i = 0; i < wish->claim_count; i++)
        if (wish->claims[i].group || model->resources[wish->claims[i].resource].per_user ||
            model->resources[wish->claims[i].resource].clean)
            return false;
    EACH_ENTRY (keeper, model, WAITER) {
        int64_t start_us = view_of(model, keeper).latest_start_us, now_us = model->tick * TICK_US;
        bool ends_in_time = wish->max_ticks && start_us != FOREVER &&
                            now_us + wish->max_ticks * TICK_US <= start_us;
        if (ends_in_time || (wish->gives_way == GIVES_WAY_TO_PRIORITY && start_us > now_us))
            open |= only(model, keeper);
    }
    return (keepers & ~open) == 0;
}

static bool is_sure_to_fit(struct model *model, entry_set keepers, const struct wish *wish,
                           struct obstacles in_way)
{
    for (int i = 0; i < wish->claim_count; i++)
        if (could_keep_out(model, keepers, wish, wish->claims[i].resource, in_way))
            return false;
    return true;
}

static bool could_be_granted(struct model *model, struct entry *waiter, entry_set holds)
{
    struct obstacles in_way = {holds, .counts_drained = true, .counts_dirty = true};
    if (model->tick < model->paused_until_tick || draws_on_parent(waiter) ||
        awaits_set_up(model, &waiter->wish) || !fits(model, &waiter->wish, in_way))
        return false;
    entry_set keepers = reserving(model, waiter);
    if (waiter->wish.cleans || (holds == (entries_in(model, HOLD) | entries_in(model, LINGERING)) &&
                                may_backfill(model, keepers, &waiter->wish)))
        keepers = 0;
    bool is_sure = !waiter->wish.has_same && is_sure_to_fit(model, keepers, &waiter->wish, in_way);
    for (int host = 0; waiter->wish.has_same && host < HOSTS; host++) {
        struct wish narrowed = agreeing_on(&waiter->wish, host);
        is_sure |= is_sure_to_fit(model, keepers, &narrowed, in_way);
    }
    model->tally->kept_back += !is_sure;
    return is_sure;
}

static entry_set all_holds(struct model *model)
{
    return entries_in(model, HOLD) | entries_in(model, LINGERING);
}

void judge_left_waiting(struct model *model, struct entry *waiter)
{
    REQUIRE(model, !could_be_granted(model, waiter, all_holds(model)),
            "idle: #%" PRIu64 " fits beside all that is held or reserved", waiter->id);
}

static void judge_waiter(struct model *model, struct entry *waiter)
{
    struct request_view view = view_of(model, waiter);
    uint64_t id = waiter->id;
    note_patience(model, waiter);
    REQUIRE(model, !view.token && !waiter->ending, "#%" PRIu64 " should be no waiter", id);
    REQUIRE(model, has_stale_inheritance(model, waiter) || is_possible(model, &waiter->wish),
            "#%" PRIu64 " can never be granted", id);
    REQUIRE(model, model->tick < LARGER(waiter->deadline_tick, model->paused_until_tick),
            "#%" PRIu64 " waits past its time", id);
    REQUIRE(model, !view.is_reserving || waiter->may_be_overdue,
            "#%" PRIu64 " reserves, though only %d have overtaken it", id, waiter->overtaken);
    judge_left_waiting(model, waiter);
    judge_latest_start(model, waiter, !reserving(model, waiter));
}

static bool asks_the_same(const struct model_claim *a, const struct model_claim *b)
{
    return a->resource == b->resource && a->member == b->member && a->count == b->count &&
           a->size == b->size && !a->group == !b->group && a->labels == b->labels &&
           a->expression == b->expression;
}

static bool may_rank_before(const struct model *model, const struct entry *a, const struct entry *b,
                            int resource)
{
    if (model->resources[resource].order != ORDER_FAIR)
        return true;
    return a->wish.priority == b->wish.priority ? a->earliest_step < b->asked_step
                                                : a->wish.priority > b->wish.priority;
}

/* Each waiter is served before holds are warned for the next. So this is whether the waiter lacks
 * something for which it stands behind another, who waits only for holds that are ending. */
static bool stands_behind_served(struct model *model, const struct entry *waiter,
                                 struct obstacles staying)
{
    struct obstacles now = {all_holds(model), .counts_drained = true, .counts_dirty = true};
    for (int i = 0; i < waiter->wish.claim_count; i++) {
        const struct model_claim *claim = &waiter->wish.claims[i];
        if (fits_on(model, &waiter->wish, claim->resource, now))
            continue;
        EACH_ENTRY (rival, model, WAITER)
            for (int j = 0; j < rival->wish.claim_count; j++)
                if (rival != waiter && asks_the_same(&rival->wish.claims[j], claim) &&
                    may_rank_before(model, rival, waiter, claim->resource) &&
                    fits(model, &rival->wish, staying))
                    return true;
    }
    return false;
}

static void judge_hold(struct model *model, struct entry *hold)
{
    REQUIRE(model, view_of(model, hold).token == hold->token, "#%" PRIu64 " has another token",
            hold->id);
    REQUIRE(model, !hold->ending && model->tick < hold->deadline_tick,
            "#%" PRIu64 " should have ended", hold->id);
    REQUIRE(model, hold->is_warned || !hold->is_revoked, "#%" PRIu64 " got no warning", hold->id);
    if (hold->is_warned || hold->wish.gives_way == GIVES_WAY_NEVER || hold->parent ||
        (hold->wish.is_resident && served_with(model, hold, false)))
        return;

    /* A warning for an outer hold counts for all that is nested in it. Nobody need be warned
     * while a waiter can count on a member that is dirty or being cleaned, or on one that it can
     * share once a set-up has ended. */
    struct obstacles staying = {.counts_drained = true, .without_set_ups = true};
    EACH_ENTRY (other, model, HOLD)
        staying.holds |= other->is_warned || other->wish.cleans || draws_on_parent(other)
                             ? 0
                             : only(model, other);
    EACH_ENTRY (waiter, model, WAITER)
        if (hold->wish.gives_way == GIVES_WAY_TO_ANYONE ||
            waiter->wish.priority > hold->wish.priority)
            REQUIRE(model,
                    outer_holds(model, waiter) & only(model, hold) ||
                        fits(model, &waiter->wish, staying) ||
                        !could_be_granted(model, waiter, all_holds(model) & ~only(model, hold)) ||
                        stands_behind_served(model, waiter, staying),
                    "#%" PRIu64 " is not warned that #%" PRIu64 " wants it", hold->id, waiter->id);
}

/* The model does not follow which of a hold's members are being set up, nor what lingers. */
static void judge_member(struct model *model, int resource, int member)
{
    const struct model_member *modelled = &model->resources[resource].member[member];
    const char *name = resource_name(resource, member);
    enum member_state state = resource_view(arbiter_find_resource(model->arbiter, name)).state;
    enum member_state expected = MEMBER_FREE;
    EACH_ENTRY (hold, model, HOLD)
        if (hold->shares[resource][member].count && expected != MEMBER_SETTING_UP)
            expected = hold->must_set_up && state == MEMBER_SETTING_UP ? state : MEMBER_HELD;
    expected = modelled->is_drained ? MEMBER_DRAINED : modelled->is_dirty ? MEMBER_DIRTY : expected;
    REQUIRE(model, state == expected, "%s is %s, and not %s", name, member_state_name(state),
            member_state_name(expected));
}

/* The model does not follow what is inherited, so a nested hold may be listed or not. */
static void judge_observer(struct model *model, int resource)
{
    struct model_observer *observer = &model->observers[resource];
    const char *name = resource_name(resource, ANY_MEMBER);
    struct holder_list list;
    subscription_list(&observer->subscription, &list);
    uint64_t digest = 0, last_token = 0;
    for (size_t i = 0; i < list.listed_count; i++) {
        REQUIRE(model, request_token(list.listed[i]) >= last_token, "%s is out of order", name);
        last_token = request_token(list.listed[i]);
        digest += request_id(list.listed[i]) * request_id(list.listed[i]);
    }
    REQUIRE(model, observer->is_notified || digest == observer->digest,
            "the holders of %s have changed unannounced", name);
    observer->is_notified = false;
    observer->digest = digest;

    EACH_ENTRY (hold, model, HOLD) {
        int times = 0;
        bool has_share = false;
        for (size_t i = 0; i < list.listed_count; i++)
            times += request_id(list.listed[i]) == hold->id;
        for (int member = 0; member < MEMBERS; member++)
            has_share |= hold->shares[resource][member].count &&
                         has_member(model->resources[resource].members, member);
        REQUIRE(model, times == has_share || (!times && hold->parent),
                "#%" PRIu64 " is listed %d times at %s", hold->id, times, name);
    }
}

void judge_state(struct model *model)
{
    for (int resource = 0; resource < RESOURCES; resource++)
        if (model->observers[resource].subscription.resource)
            judge_observer(model, resource);
    for (int resource = 0; resource < RESOURCES; resource++)
        for (int member = 0; member < MEMBERS && model->resources[resource].clean; member++)
            if (has_member(model->resources[resource].members, member))
                judge_member(model, resource, member);

    int earliest_tick = NEVER;
    EACH_ENTRY (waiter, model, WAITER) {
        judge_waiter(model, waiter);
        earliest_tick =
            SMALLER(earliest_tick, LARGER(waiter->deadline_tick, model->paused_until_tick));
    }
    EACH_ENTRY (hold, model, HOLD) {
        judge_hold(model, hold);
        earliest_tick = SMALLER(earliest_tick, hold->deadline_tick);
    }
    REQUIRE(model,
            earliest_tick == NEVER ||
                arbiter_deadline_us(model->arbiter) <= earliest_tick * TICK_US,
            "the arbiter would sleep through tick %d", earliest_tick);

    struct arbiter_view view = arbiter_view(model->arbiter);
    uint64_t waiters = __builtin_popcountll(entries_in(model, WAITER));
    REQUIRE(model,
            view.waiter_count == waiters &&
                view.hold_count <= (uint64_t)__builtin_popcountll(all_holds(model)),
            "the arbiter counts %" PRIu64 " holds and %" PRIu64 " waiters", view.hold_count,
            view.waiter_count);
}

void judge_tick(struct model *model)
{
    EACH_ENTRY (hold, model, HOLD)
        if (hold->wish.is_resident)
            judge_linger(model, hold);
    entry_set stuck = model->tick < model->paused_until_tick ? 0 : surely_stuck(model);
    EACH_ENTRY (waiter, model, WAITER) {
        waiter->stuck_ticks = stuck & only(model, waiter) ? waiter->stuck_ticks + 1 : 0;
        REQUIRE(model, waiter->stuck_ticks <= DEADLOCK_TICKS + 1,
                "missed deadlock: #%" PRIu64 " would wait for good", waiter->id);
        model->tally->longest_wait_ticks =
            LARGER(model->tally->longest_wait_ticks, model->tick - waiter->asked_tick);
    }
}

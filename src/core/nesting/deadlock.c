#include "core/nesting/deadlock.h"

#include "core/fit/cap.h"
#include "core/schedule/waiter.h"
#include "core/state/client.h"
#include "core/state/pool.h"
#include "core/state/resource.h"

/* ---- Outer holds ---- */

static bool draws_on(const struct request *request, const struct request *ancestor)
{
    for (; request != ancestor; request = parent_of(request))
        EACH_CLAIM (claim, request)
            if (claim->resource && inherited_from(claim->resource) == ancestor)
                return true;
    return false;
}

static void visit_parents(const struct request *request, outer_visitor *visit, void *context)
{
    for (struct request *outer = parent_of(request); outer; outer = parent_of(outer))
        if (!outer->is_lingering || draws_on(request, outer))
            visit(outer, context);
}

static void visit_all_parents(const struct request *request, outer_visitor *visit, void *context)
{
    visit_parents(request, visit, context);
    if (!request->under_client || !request->client->has_named_parent)
        return;
    LIST_EACH (hold, &request->client->requests, struct request, among_requests)
        if (hold->token)
            visit_parents(hold, visit, context);
}

void deadlock_visit_outer(const struct waiter *waiter, outer_visitor *visit, void *context)
{
    const struct request *request = waiter->request;
    visit_all_parents(request, visit, context);
    if (!request->under_client)
        return;
    LIST_EACH (hold, &request->client->requests, struct request, among_requests)
        if (hold->token)
            visit(hold, context);
}

static void stick(struct request *hold, void *change)
{
    hold->extra->stuck_count += (size_t) * (int *)change;
}

/* A client may have very many holds, so one count on the client stands for them all. */
void deadlock_stick(const struct waiter *waiter, int change)
{
    visit_all_parents(waiter->request, stick, &change);
    if (waiter->request->under_client)
        waiter->request->client->stuck_count += (size_t)change;
}

/* Whether a hold ends even if a request under it waits for good. A holder that is itself blocked in
 * such a wait cannot heed a warning. */
static bool is_sure_to_end(const struct request *hold)
{
    bool is_deaf = hold->gives_way == GIVES_WAY_TO_PRIORITY && hold->client->stuck_count;
    return (hold->warned && hold->gives_way && !is_deaf) ||
           (hold->ttl_us && hold->warned == CAUSE_REVOKED);
}

static bool is_stuck(__attribute__((unused)) struct trial *trial, const struct request *hold)
{
    if (is_sure_to_end(hold) && !hold->is_lingering)
        return false;
    return (hold->extra && hold->extra->stuck_count) ||
           (hold->client->stuck_count && !hold->is_lingering);
}

static const struct claim *stuck_share(const struct resource *resource)
{
    EACH_HOLDER (share, resource)
        if (is_stuck(NULL, share->request))
            return share;
    return NULL;
}

bool deadlock_allows(const struct trial *trial, const struct resource *resource,
                     __attribute__((unused)) const struct need *need)
{
    return !resource->state || !member_is_dirty(resource) || request_repairs(trial->request) ||
           !stuck_share(resource);
}

struct trial deadlock_trial(struct arbiter *arbiter, const struct waiter *waiter)
{
    return (struct trial){arbiter,
                          waiter->request,
                          .without_drains = true,
                          .without_reservations = true,
                          .stays = is_stuck,
                          .allows = deadlock_allows};
}

/* ---- Naming the cycle ---- */

/* A waiter waits for `share`, which is stuck on `next`. */
struct edge {
    const struct claim *wanted, *share;
    struct waiter *next;
};

static const struct claim *own_stuck_share(const struct resource *resource,
                                           const struct request *waiter)
{
    EACH_HOLDER (share, resource)
        if (is_stuck(NULL, share->request) && share->request->extra &&
            share->request->extra->charged_user == waiter->extra->charged_user)
            return share;
    return NULL;
}

/* Over a cap, a claim waits for its own user's holds, on whichever members they are. */
static const struct claim *stuck_share_under_cap(const struct claim *claim)
{
    const struct resource *whole = whole_of(claim->resource);
    const struct pool *pool = whole->state->members;
    const struct claim *share = own_stuck_share(whole, claim->request);
    for (size_t i = 0; pool && i < pool->member_count && !share; i++)
        share = own_stuck_share(pool->members[i], claim->request);
    return share;
}

/* For a pool, this prefers a member with the claim's labels. A member without them is in the way
 * only through the request's other claims. */
static const struct claim *stuck_share_for(const struct claim *claim)
{
    if (!is_pool_claim(claim))
        return stuck_share(claim->resource);
    const struct pool *pool = claim->resource->state->members;
    const struct claim *found = NULL;
    for (size_t i = 0; i < pool->member_count; i++) {
        const struct claim *share = stuck_share(pool->members[i]);
        if (share && pool_suits(pool->members[i], claim->need))
            return share;
        found = found ? found : share;
    }
    return found;
}

/* Under `same`, what is stuck in one pool can keep a claim on another from being met. */
static const struct claim *stuck_share_through_same(const struct claim *wanted)
{
    const struct claim *share = NULL;
    EACH_CLAIM (claim, wanted->request)
        if (!share && wanted->need->same && is_pool_claim(claim))
            share = stuck_share_for(claim);
    return share;
}

static void note_stuck_on(struct request *hold, void *waiter)
{
    hold->extra->stuck_on = waiter;
}

/* Tells each stuck hold, or its client, the first waiter that it is stuck on. */
static void note_stuck_holds(struct arbiter *arbiter)
{
    for (const struct list_link *at = arbiter->nested.first; (at = at->previous);) {
        struct waiter *waiter = CONTAINER(at, struct waiter, among_nested);
        arbiter->work += 2;
        if (waiter->round == 0)
            visit_all_parents(waiter->request, note_stuck_on, waiter);
        if (waiter->round == 0 && waiter->request->under_client)
            waiter->request->client->stuck_on = waiter;
        if (at == arbiter->nested.first)
            break;
    }
}

static struct waiter *stuck_on(const struct request *hold)
{
    struct waiter *as_parent =
        hold->extra && hold->extra->stuck_count ? hold->extra->stuck_on : NULL;
    struct waiter *of_client = hold->client->stuck_count ? hold->client->stuck_on : NULL;
    if (!as_parent || !of_client)
        return as_parent ?: of_client;
    bool is_parent_first = as_parent->request->id < of_client->request->id || hold->is_lingering;
    return is_parent_first ? as_parent : of_client;
}

static struct edge edge_from(struct arbiter *arbiter, struct waiter *waiter)
{
    struct trial trial = deadlock_trial(arbiter, waiter);
    struct edge edge = {.wanted = fit_obstacle(&trial), .next = waiter};
    if (waiter->request->is_capped && cap_obstacle(&trial))
        edge.share = stuck_share_under_cap(edge.wanted);
    else
        edge.share = stuck_share_for(edge.wanted) ?: stuck_share_through_same(edge.wanted);
    if (edge.share)
        edge.next = stuck_on(edge.share->request);
    return edge;
}

/* The victim is the youngest waiter on the cycle, which has waited the least and has closed it. */
static struct waiter *choose_victim(struct arbiter *arbiter, struct waiter *stuck)
{
    uint64_t stamp = ++arbiter->stamp;
    for (; stuck->seen != stamp; stuck = edge_from(arbiter, stuck).next)
        stuck->seen = stamp;
    struct waiter *victim = stuck;
    for (struct waiter *at = stuck; (at = edge_from(arbiter, at).next) != stuck;)
        if (seniority_before(victim->own_seniority, at->own_seniority))
            victim = at;
    return victim;
}

static void name_cycle(struct arbiter *arbiter, struct waiter *victim, struct failure *failure)
{
    fail(failure, FAILURE_DEADLOCK, "deadlock: this request");
    struct waiter *at = victim;
    do {
        struct edge edge = edge_from(arbiter, at);
        fail_more(failure, " waits for %s", edge.wanted->resource->name);
        if (edge.share && edge.share->resource != edge.wanted->resource)
            fail_more(failure, " (%s)", edge.share->resource->name);
        at = edge.next;
        fail_more(failure, at == victim ? ", which its own outer hold has" : ", held by ");
        if (at != victim) {
            INVARIANT(edge.share);
            client_describe(edge.share->request, failure);
            fail_more(failure, ", who");
        }
    } while (at != victim);
    fail_more(failure, "; ask for everything in one request");
}

/* ---- Looking for an order ---- */

/* One search for an order. Each waiter that finishes leaves fewer holds stuck. */
struct unwinding {
    struct arbiter *arbiter;
    uint64_t stamp; /* on the need queues in which a waiter has been found to fit */
    size_t round;
};

/* Whether the request fits if each of its claims does, and each fits if another in its need queue
 * does. */
static bool has_separate_claims(const struct request *request)
{
    size_t member_claims = 0;
    EACH_CLAIM (claim, request) {
        if (named_group(claim->need) || (is_pool_claim(claim) && inherited_from(claim->resource)))
            return false;
        member_claims += is_pool_claim(claim) || pool_of(claim->resource);
    }
    return member_claims <= 1 && !request->is_capped && !request->extra->draws_on_pool &&
           !request->extra->spec.outer_members;
}

static bool fits_beside_stuck(struct unwinding *unwinding, const struct waiter *waiter)
{
    struct trial trial = deadlock_trial(unwinding->arbiter, waiter);
    if (!has_separate_claims(waiter->request))
        return !fit_obstacle(&trial);
    EACH_QUEUE_ENTRY (entry, waiter) {
        if (entry->need_queue->fit_stamp != unwinding->stamp && !fit_alone(&trial, entry->claim))
            return false;
        entry->need_queue->fit_stamp = unwinding->stamp;
    }
    return true;
}

static bool finish(struct unwinding *unwinding, struct waiter *waiter)
{
    unwinding->arbiter->work += 8;
    if (!fits_beside_stuck(unwinding, waiter))
        return false;
    waiter->round = ++unwinding->round;
    deadlock_stick(waiter, -1);
    return true;
}

/* The search starts from the order of arrival each time, so that the same waiters get the same
 * rounds. Each sweep reverses the waiters that are left, so that a long chain unwinds in two sweeps
 * whichever way it runs. */
static struct waiter *unwind(struct arbiter *arbiter, struct list *in_order)
{
    struct list stuck = {0};
    LIST_EACH (waiter, &arbiter->nested, struct waiter, among_nested) {
        waiter->round = 0;
        deadlock_stick(waiter, 1);
        list_append(&stuck, &waiter->among_changed);
    }
    struct unwinding unwinding = {arbiter, .stamp = ++arbiter->stamp};
    for (size_t before = SIZE_MAX; unwinding.round != before;) {
        before = unwinding.round;
        struct list rest = {0};
        for (struct waiter *next; (next = LIST_POP(&stuck, struct waiter, among_changed));)
            list_append(finish(&unwinding, next) ? in_order : &rest, &next->among_changed);
        while (rest.first)
            list_append(&stuck, list_pop_last(&rest));
    }
    struct waiter *first = LIST_HEAD_OF(&stuck, struct waiter, among_changed);
    list_clear(&stuck);
    return first;
}

bool deadlock_check(struct arbiter *arbiter, struct list *in_order)
{
    struct waiter *stuck = unwind(arbiter, in_order);
    if (!stuck)
        return true;

    list_clear(in_order);
    struct failure failure;
    note_stuck_holds(arbiter);
    struct waiter *victim = choose_victim(arbiter, stuck);
    name_cycle(arbiter, victim, &failure);
    LIST_EACH (waiter, &arbiter->nested, struct waiter, among_nested)
        if (waiter->round == 0)
            deadlock_stick(waiter, -1);
    waiter_refuse(arbiter, victim, CAUSE_DEADLOCK, &failure);
    return false;
}

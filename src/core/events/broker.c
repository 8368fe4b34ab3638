/* The calls of a broker, which gets resources elsewhere for this arbiter's waiters. */
#include "core/broker.h"

#include <inttypes.h>
#include <string.h>

#include "core/events/settle.h"
#include "core/fit/same.h"
#include "core/nesting/deadlock.h"
#include "core/schedule/retire.h"
#include "core/schedule/waiter.h"
#include "core/state/holders.h"
#include "core/state/inherited.h"
#include "core/state/pool.h"
#include "core/state/request.h"
#include "core/state/resource.h"
#include "core/state/session.h"
#include "core/state/symbol.h"

void broker_install(struct arbiter *arbiter, broker_notice *notice, void *context)
{
    arbiter->broker = notice;
    arbiter->broker_context = context;
}

/* ---- Looking ---- */

const struct request *broker_find(const struct arbiter *arbiter, uint64_t id)
{
    return request_by_id(arbiter, id);
}

const struct request *broker_parent(const struct request *request)
{
    return parent_of(request);
}

bool broker_has_raised(const struct request *hold, const struct request *outer)
{
    return !outer->is_lingering && hold->token > outer->token &&
           outer->extra->descendant_token >= hold->token;
}

static bool claims_pool_of(const struct request *waiter, const struct resource *member)
{
    EACH_CLAIM (claim, waiter)
        if (claim->resource == pool_of(member))
            return true;
    return false;
}

void broker_list_outer_members(const struct request *waiter, struct buffer *out)
{
    if (waiter->token || !parent_of(waiter) || !waiter->extra->draws_on_pool)
        return;
    size_t count = 0;
    for (const struct request *outer = waiter; (outer = parent_of(outer));)
        EACH_SHARE (share, outer)
            if ((share->need->group || share->need->size) && !inherited_from(share->resource) &&
                claims_pool_of(waiter, share->resource) && count++ < MOST_OUTER_MEMBERS)
                buffer_printf(out, "%s\n", share->resource->name);
}

struct yielder_list {
    struct buffer *out;
    size_t count;
};

static void list_if_yielding(struct request *hold, void *context)
{
    struct yielder_list *list = context;
    if (hold->gives_way && list->count++ < MOST_OUTER_YIELDERS)
        buffer_printf(list->out, "%" PRIu64 "\n", hold->id);
}

/* A client may have very many holds, so they are visited only if one could be in the way. */
void broker_list_outer_yielders(const struct request *waiter, struct buffer *out)
{
    bool meets_yielders = false;
    if (!waiter_of(waiter))
        return;
    EACH_CLAIM (claim, waiter)
        meets_yielders |= has_yielders(claim->resource);
    if (meets_yielders)
        deadlock_visit_outer(waiter_of(waiter), list_if_yielding, &(struct yielder_list){out, 0});
}

/* Picks the brokered ones out of a visit to all of a request's claims or shares. */
struct sieve {
    struct claim *claim, *share, *end;
    bool is_hold;
    size_t count;
    claim_visitor *visit;
    void *context;
};

static const struct claim *next_visited(struct sieve *sieve)
{
    for (;; sieve->share++) {
        while (sieve->share == sieve->end) {
            struct claim *claim = sieve->claim++;
            sieve->end = claim + 1;
            sieve->share = sieve->is_hold ? shares_of(claim, &sieve->end) : claim;
        }
        if (sieve->share->resource)
            return sieve->share++;
    }
}

static void sift(void *context, const struct claim_spec *spec)
{
    struct sieve *sieve = context;
    if (inherited_from(next_visited(sieve)->resource))
        return;
    sieve->count++;
    if (sieve->visit)
        sieve->visit(sieve->context, spec);
}

size_t broker_visit(const struct request *request, claim_visitor *visit, void *context)
{
    struct sieve sieve = {.claim = (struct claim *)request->claims,
                          .is_hold = request->token != 0,
                          .visit = visit,
                          .context = context};
    (sieve.is_hold ? request_visit_shares : request_visit_claims)(request, sift, &sieve);
    return sieve.count;
}

static const struct claim *awaited_set_up(struct trial *now)
{
    EACH_CLAIM (claim, now->request)
        for (struct claim *end, *share = shares_of(claim, &end);
             inherited_from(claim->resource) && share < end; share++)
            if (fit_is_being_set_up(now, share->resource))
                return fit_wait_for_set_up(now, claim, share->resource);
    return NULL;
}

/* The first claim on an inherited resource that cannot be met, or NULL; then each has its members.
 */
static const struct claim *inherited_obstacle(struct arbiter *arbiter, struct request *request)
{
    struct trial now = {.arbiter = arbiter, .request = request};
    EACH_CLAIM (claim, request)
        if (inherited_from(claim->resource) && !fit_alone(&now, claim))
            return claim;

    /* The members of other pools are the broker's to find, so this match is to leave them out. */
    EACH_CLAIM (claim, request)
        if (is_pool_claim(claim) && !inherited_from(claim->resource))
            claim->selection->wanted = 0;
    const struct claim *unmet =
        same_match(&now, request->claims, request->claim_count) ?: awaited_set_up(&now);
    EACH_CLAIM (claim, request)
        if (is_pool_claim(claim))
            claim->selection->wanted = claim->need->count;
    return unmet;
}

bool broker_inherited_fits(struct arbiter *arbiter, const struct request *waiter)
{
    return !parent_of(waiter) || !inherited_obstacle(arbiter, (struct request *)waiter);
}

static bool has_key(struct resource *resource, const char *key)
{
    if (kind_of(resource) == KIND_POOL)
        return pool_find_key(resource->state->members, key);
    return pool_of(resource) && member_next_with_key(resource, key, NULL);
}

bool broker_check_same(const struct request *waiter, home_finder *home_of, void *context,
                       struct failure *failure)
{
    const char *key = same_key_of(waiter);
    const struct claim *chooser = NULL;
    EACH_CLAIM (claim, waiter)
        if (!chooser && key && is_pool_claim(claim) && has_key(claim->resource, key))
            chooser = claim;
    if (!chooser)
        return true;
    EACH_CLAIM (claim, waiter) {
        if (!has_key(claim->resource, key))
            continue;
        const char *a = chooser->resource->name, *b = whole_of(claim->resource)->name;
        if (!inherited_from(claim->resource) != !inherited_from(chooser->resource))
            return fail(failure, FAILURE_IMPOSSIBLE,
                        "in a cluster, --same %s cannot join members of an outer hold with further "
                        "ones; ask for all of them in the outer request",
                        key);
        if (!inherited_from(claim->resource) &&
            strcmp(home_of(context, a), home_of(context, b)) != 0)
            return fail(failure, FAILURE_IMPOSSIBLE,
                        "--same %s cannot span homes: %s is at %s, and %s is at %s; define both "
                        "with one home",
                        key, a, home_of(context, a), b, home_of(context, b));
    }
    return true;
}

bool broker_is_overtime(const struct request *waiter)
{
    return waiter->is_overtime && waiter->deadline.due_us == FOREVER;
}

bool broker_can_set_up(const struct request *waiter)
{
    return waiter->can_set_up;
}

bool broker_is_nested(const struct request *waiter)
{
    return list_is_linked(&waiter_of(waiter)->among_nested);
}

struct relay {
    request_visitor *visit;
    void *context;
};

static void relay_outer(struct request *hold, void *context)
{
    const struct relay *relay = context;
    relay->visit(relay->context, hold);
}

void broker_visit_outer(const struct request *waiter, request_visitor *visit, void *context)
{
    deadlock_visit_outer(waiter_of(waiter), relay_outer, &(struct relay){visit, context});
}

uint64_t broker_client_key(const struct request *request)
{
    const struct request *first =
        LIST_HEAD_OF(&request->client->requests, struct request, among_requests);
    return request->is_lingering ? request->id : request->client->shared_key ?: first->id;
}

uint64_t broker_shared_key(const struct client *client)
{
    return client->shared_key;
}

void broker_visit_shared(const struct arbiter *arbiter, bool (*wants)(void *context, uint64_t key),
                         request_visitor *visit, void *context)
{
    LIST_EACH (client, &arbiter->clients, struct client, among_clients) {
        if (!client->shared_key || !wants(context, client->shared_key))
            continue;
        LIST_EACH (request, &client->requests, struct request, among_requests)
            if (request->token)
                visit(context, request);
    }
}

/* ---- Events ---- */

static bool select_members(struct arbiter *arbiter, struct claim *claim,
                           const struct admission *admission, uint64_t taken)
{
    struct selection *selection = claim->selection;
    selection->count = 0;
    for (size_t i = 0; i < admission->share_count && selection->count < selection->wanted; i++) {
        const char *name = admission->shares[i].name;
        struct resource *member = resource_find(arbiter, name, strlen(name));
        if (!member || pool_of(member) != claim->resource || member->state->matched.stamp == taken)
            continue;
        if (is_in_outer_hold(claim->request, member))
            return false;
        member->state->matched.stamp = taken;
        selection->members[selection->count++] =
            (struct claim){.request = claim->request, .resource = member, .need = claim->need};
    }
    return selection->count == selection->wanted;
}

/* The claim on a pool that the shares do not meet, or NULL. */
static const struct claim *select_all(struct arbiter *arbiter, struct request *request,
                                      const struct admission *admission)
{
    uint64_t taken = ++arbiter->stamp;
    EACH_CLAIM (claim, request)
        if (pool_of(claim->resource))
            claim->resource->state->matched.stamp = taken;
    EACH_CLAIM (claim, request)
        if (is_pool_claim(claim) && !inherited_from(claim->resource) &&
            !select_members(arbiter, claim, admission, taken))
            return claim;
    return NULL;
}

/* This arbiter's record of set-ups knows nothing of what other nodes have done with a lock, so it
 * is made to agree with the broker. The broker speaks only to a request that can set up. */
static void copy_set_up(struct arbiter *arbiter, struct request *request, bool must_set_up)
{
    bool is_set_up = request->can_set_up && !must_set_up;
    EACH_SHARE (share, request) {
        struct resource *lock = share->resource;
        if (!claim_has_set_up(share) || inherited_from(lock) || !lock->state)
            continue;
        if (must_set_up || !lock->holders.first)
            session_forget_set_up(arbiter, lock);
        if (is_set_up) {
            symbol_drop(arbiter, lock->state->group);
            lock->state->group = symbol_keep(share->need->group);
            lock->state->preparer = request;
        }
    }
    if (!is_set_up)
        return;
    session_finish_set_up(arbiter, request);
    EACH_SHARE (share, request)
        session_leave(share);
}

void broker_admit(struct arbiter *arbiter, uint64_t id, const struct admission *admission)
{
    struct request *request = request_by_id(arbiter, id);
    INVARIANT(request && waiter_of(request) && broker_inherited_fits(arbiter, request));
    const struct claim *unmet = select_all(arbiter, request, admission);
    if (unmet) {
        struct failure failure;
        fail(&failure, FAILURE_IMPOSSIBLE,
             "in a cluster, a nested request cannot add to the members of %s if its outer holds "
             "share more than %d; ask for all of them in the outer request",
             unmet->resource->name, MOST_OUTER_MEMBERS);
        broker_refuse(arbiter, id, CAUSE_IMPOSSIBLE, &failure);
        return;
    }
    copy_set_up(arbiter, request, admission->must_set_up);
    waiter_grant_token(arbiter, waiter_of(request), admission->token);
    settle(arbiter);
}

void broker_refuse(struct arbiter *arbiter, uint64_t id, enum cause cause,
                   const struct failure *failure)
{
    struct request *request = request_by_id(arbiter, id);
    if (!request || !waiter_of(request))
        return;
    struct failure busy;
    if (!failure)
        waiter_explain_busy(inherited_obstacle(arbiter, request) ?: request->claims, &busy);
    waiter_refuse(arbiter, waiter_of(request), cause, failure ? failure : &busy);
    settle(arbiter);
}

void broker_warn(struct arbiter *arbiter, uint64_t id)
{
    struct request *hold = request_find_hold(arbiter, id, NULL);
    if (hold)
        holders_warn(arbiter, hold, CAUSE_WANTED);
    settle(arbiter);
}

void broker_vouch(struct arbiter *arbiter, uint64_t id)
{
    struct request *hold = request_by_id(arbiter, id);
    if (hold)
        hold->is_reclaimed = false;
}

void broker_await_children(struct arbiter *arbiter, uint64_t id, bool is_on)
{
    struct request *hold = request_by_id(arbiter, id);
    if (!hold || !hold->token || hold->awaits_children == is_on)
        return;
    hold->awaits_children = is_on;
    if (hold->extra) {
        LIST_EACH (inherited, &hold->extra->inherited, struct resource_state, among_inherited)
            queue_touch(arbiter, inherited->resource);
    }
    retire_ancestors(arbiter, hold);
    settle(arbiter);
}

void broker_share_client(struct arbiter *arbiter, struct client *client, uint64_t key)
{
    if (client->shared_key == key)
        return;
    client->shared_key = key;
    LIST_EACH (request, &client->requests, struct request, among_requests)
        if (waiter_of(request) && !broker_is_nested(request)) {
            waiter_note_nesting(arbiter, waiter_of(request));
            tell_broker(arbiter, request, NULL);
        }
    settle(arbiter);
}

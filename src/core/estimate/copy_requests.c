/* Copies holds and waiters, with their clients. */
#include <string.h>

#include "base/memory.h"
#include "core/estimate/copier.h"
#include "core/fit/resolve.h"
#include "core/nesting/inherit.h"
#include "core/rank/backlog.h"
#include "core/schedule/grant.h"
#include "core/schedule/retire.h"
#include "core/schedule/waiter.h"
#include "core/state/claim.h"
#include "core/state/client.h"
#include "core/state/inherited.h"
#include "core/state/request.h"
#include "core/state/resource.h"
#include "core/state/symbol.h"

/* ---- Clients ---- */

static bool lower_address(const struct tree_node *a, const struct tree_node *b)
{
    return (uintptr_t)CONTAINER(a, struct copied_client, node)->original <
           (uintptr_t)CONTAINER(b, struct copied_client, node)->original;
}

static struct client *connect_as(struct arbiter *copy, const struct client *client)
{
    return arbiter_connect(
        copy, &(struct identity){.user = client->user->name, .host = client->host}, NULL);
}

static struct client *client_for(struct copier *copier, const struct client *client)
{
    struct copied_client probe = {.original = client};
    struct copied_client *found = CONTAINER(
        tree_seek(&copier->by_original, &probe.node, lower_address), struct copied_client, node);
    if (found && found->original == client)
        return found->copy;
    probe.copy = connect_as(copier->copy, client);
    found = &copier->clients[copier->client_count++];
    *found = probe;
    tree_insert(&copier->by_original, &found->node, lower_address);
    return found->copy;
}

/* ---- Requests ---- */

static struct claim_spec *add_claim(struct copier *copier, const struct claim *claim,
                                    uint64_t count)
{
    struct claim_spec spec = {.name = claim->resource->name,
                              .group = symbol_text(named_group(claim->need)),
                              .count = count,
                              .size = claim->need->size};
    buffer_add(&copier->claims, &spec, sizeof spec);
    return copier->claims.failed
               ? NULL
               : (void *)(copier->claims.bytes + copier->claims.length - sizeof spec);
}

/* With the claims that have been added. */
static struct request_spec spec_for(const struct copier *copier, const struct request *request)
{
    struct request_spec spec = request_options(request);
    spec.claims = (void *)copier->claims.bytes;
    spec.claim_count = copier->claims.length / sizeof spec.claims[0];
    spec.parent = parent_of(request) ? parent_of(request)->id : 0;
    spec.ttl_us = spec.ttl_us ? LONGEST_DURATION_US : 0;
    spec.nonce = 0;
    spec.backlog_count = 0; /* see copy_backlog() */
    spec.is_admin = true;   /* its priority has been lowered already, if it had to be */
    return spec;
}

static bool put_hold_in(struct arbiter *copy, const struct request *from, struct request *to)
{
    to->id = from->id;
    to->token = from->token;
    to->since_us = from->since_us;
    to->warned = from->warned;
    to->must_set_up = from->must_set_up;
    to->ends_with_parent = from->ends_with_parent;
    to->is_backfill = from->is_backfill;
    to->yields_to_reservations = from->yields_to_reservations;
    if (from->extra) {
        const struct symbol *user = from->extra->charged_user;
        if (!request_make_extra(to) ||
            (user && !(to->extra->charged_user = symbol_get(copy, user->text))))
            return false;
        to->extra->had_first_call = from->extra->had_first_call;
        to->extra->went_past = from->extra->went_past;
    }
    struct request *parent = to->extra ? request_by_id(copy, to->extra->spec.parent) : NULL;
    if (!request_provide(copy, to) || (parent && !inherit_restored(copy, to, parent)))
        return false;
    if (to->extra) /* a definition's `max` may have changed since the grant */
        to->extra->max_us = from->extra ? from->extra->max_us : 0;
    request_file(copy, to);
    hold_take(copy, to);
    hold_renew(copy, to);
    return true;
}

static bool copy_hold(struct copier *copier, const struct request *hold)
{
    struct arbiter *copy = copier->copy;
    if (request_by_id(copy, hold->id) || hold->is_orphan)
        return true;
    if (parent_of(hold) && !copy_hold(copier, parent_of(hold)))
        return false;
    buffer_truncate(&copier->claims, 0);
    EACH_SHARE (share, hold)
        if (scope_has_share(share))
            add_claim(copier, share,
                      kind_of(share->resource) == KIND_COUNTER ? share->need->count : 1);

    /* A hold that has ended may have nothing left, but no request can be made without a claim. */
    bool is_empty = copier->claims.length == 0;
    if (is_empty)
        buffer_add(&copier->claims, &(struct claim_spec){.name = "none"},
                   sizeof(struct claim_spec));
    struct request_spec spec = spec_for(copier, hold);
    struct client *client = client_for(copier, hold->client);
    struct request *made =
        client && !copier->claims.failed ? request_create(copy, client, &spec, NULL) : NULL;
    if (made && is_empty)
        claim_unbind(copy, made->claims);
    if (!made || put_hold_in(copy, hold, made))
        return made != NULL;
    request_free(copy, made);
    return false;
}

static int compare_grants(const void *left, const void *right)
{
    const struct request *a = *(const struct request *const *)left;
    const struct request *b = *(const struct request *const *)right;
    return granted_before(a, b) ? -1 : granted_before(b, a);
}

/* In the order of their grants, since the newest holder is the first to be asked to yield. */
static bool copy_holds(struct copier *copier)
{
    const struct scope *scope = copier->scope;
    const struct request **holds = memory_allocate(scope->request_count * sizeof(struct request *));
    if (!holds)
        return false;
    size_t count = 0;
    EACH_SCOPED (scoped, scope)
        if (scoped->request->token)
            holds[count++] = scoped->request;
    qsort(holds, count, sizeof(struct request *), compare_grants);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = copy_hold(copier, holds[i]);
    free(holds);
    return ok;
}

static bool add_waiters_claims(struct copier *copier, const struct request *request)
{
    buffer_truncate(&copier->claims, 0);
    buffer_truncate(&copier->labels, 0);
    size_t label_count = 1;
    EACH_CLAIM (claim, request)
        label_count += claim->need->label_count;
    const char **labels = (void *)buffer_reserve(&copier->labels, label_count * sizeof labels[0]);
    EACH_CLAIM (claim, request) {
        const struct need *need = claim->need;
        struct claim_spec *spec = add_claim(copier, claim, need->is_all ? CLAIM_ALL : need->count);
        if (!spec || !labels)
            return false;
        for (spec->labels = labels; spec->label_count < need->label_count; spec->label_count++)
            *labels++ = need->labels[spec->label_count]->text;
    }
    return true;
}

static bool draw_as_original(struct arbiter *copy, const struct claim *from, struct claim *to)
{
    const struct request *ancestor = inherited_from(from->resource);
    if (ancestor) {
        struct resource *inherited = NULL;
        struct request *copied = request_by_id(copy, ancestor->id);
        if (!copied || !inherited_get(copy, copied, to->resource, &inherited) || !inherited)
            return false;
        resource_drop(copy, to->resource);
        to->resource = resource_keep(inherited);
    }
    return claim_resolve(copy, to, NULL);
}

/* Asking anew would split the claims over the outer holds as those are now, not as they were. */
static bool copy_nested_waiter(struct arbiter *copy, const struct request *from, struct request *to)
{
    to->id = from->id;
    to->extra->parent = request_by_id(copy, parent_of(from)->id);
    to->extra->draws_on_pool = from->extra->draws_on_pool;
    bool ok = to->extra->parent && request_make_extra(to->extra->parent);
    for (size_t i = 0; ok && i < from->claim_count; i++)
        ok = draw_as_original(copy, &from->claims[i], &to->claims[i]);
    if (!ok || !request_provide(copy, to)) {
        request_free(copy, to);
        return false;
    }
    request_file(copy, to);
    if (waiter_start(copy, to))
        return true;
    request_retire(copy, to);
    return false;
}

static bool copy_waiter(struct copier *copier, const struct request *request, struct client *client)
{
    struct arbiter *copy = copier->copy;
    if (!client || !add_waiters_claims(copier, request))
        return false;
    struct past_wait past = request_past_wait(request);
    struct request_spec spec = spec_for(copier, request);
    spec.past_wait = &past;
    if (parent_of(request)) {
        struct request *made = request_create(copy, client, &spec, NULL);
        return made && copy_nested_waiter(copy, request, made);
    }
    copy->next_number = request->id;
    struct failure failure = {0};
    return arbiter_ask(copy, client, &spec, &failure) || failure.kind != FAILURE_MEMORY;
}

void copy_waiter_ahead(struct copier *copier, const struct request *request)
{
    copy_waiter(copier, request, connect_as(copier->copy, request->client));
}

static bool is_still_alike(const struct copier *copier, const struct request *ahead)
{
    const struct request *request = request_by_id(copier->original, ahead->id);
    return request && waiter_of(request) && scope_has_request(copier->scope, request) &&
           waiter_in(copier->copy, waiter_of(request)) && request->priority == ahead->priority &&
           request->extra->max_us == ahead->extra->max_us &&
           strcmp(request->client->user->name, ahead->client->user->name) == 0;
}

static void drop_changed_waiters(struct copier *copier)
{
    for (size_t i = 0; i < copier->done_count; i++) {
        const struct request *ahead = request_by_id(copier->copy, copier->ahead[i]);
        if (ahead && !is_still_alike(copier, ahead))
            arbiter_release(copier->copy, ahead->id, CAUSE_RELEASED, NULL);
    }
}

/* A waiter that was copied ahead has a client to itself. That will do unless the original's client
 * has other requests too. */
static bool finish_waiter(struct copier *copier, const struct request *request)
{
    struct request *ahead = request_by_id(copier->copy, request->id);
    if (ahead && request->client->request_count == 1)
        return true;
    struct client *client = client_for(copier, request->client);
    if (ahead && client)
        client_move(copier->copy, ahead, client);
    return ahead ? client != NULL : copy_waiter(copier, request, client);
}

static bool copy_backlog(struct arbiter *copy, const struct request *request)
{
    const struct backlog *from = waiter_of(request) ? backlog_led_by(waiter_of(request)) : NULL;
    const struct waiter *to = from ? waiter_in(copy, waiter_of(request)) : NULL;
    return !to || (to->backlog && backlog_copy(to->backlog, from));
}

bool copy_next_of_backlog(struct copier *copier, const struct request *granted, uint64_t left_count)
{
    struct client *client = connect_as(copier->copy, granted->client);
    if (!client || !add_waiters_claims(copier, granted))
        return false;
    struct request_spec spec = spec_for(copier, granted);
    spec.backlog_count = left_count;
    return arbiter_ask(copier->copy, client, &spec, NULL);
}

bool copy_requests(struct copier *copier)
{
    struct arbiter *copy = copier->copy;
    const struct scope *scope = copier->scope;
    drop_changed_waiters(copier);
    bool ok = copy_holds(copier);
    EACH_SCOPED (scoped, scope)
        ok = ok && (scoped->request->token || finish_waiter(copier, scoped->request));
    EACH_SCOPED (scoped, scope)
        ok = ok && copy_backlog(copy, scoped->request);
    EACH_SCOPED (scoped, scope)
        if (scoped->request->is_lingering)
            arbiter_release(copy, scoped->request->id, CAUSE_RELEASED, NULL);
    return ok;
}

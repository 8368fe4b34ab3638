#include "core/state/request.h"

#include "base/memory.h"
#include "core/state/account.h"
#include "core/state/claim.h"
#include "core/state/client.h"
#include "core/state/inherited.h"
#include "core/state/resource.h"
#include "core/state/symbol.h"

/* Ids rise by one, so they spread over the buckets as they are. */
static uint64_t rehash_id(__attribute__((unused)) const struct table *table,
                          const struct table_link *link)
{
    return CONTAINER(link, struct request, by_id)->id;
}

static uint64_t nonce_hash(const struct table *table, uint64_t nonce)
{
    return random_mix(nonce ^ table->seed);
}

static uint64_t rehash_nonce(const struct table *table, const struct table_link *link)
{
    return nonce_hash(table, CONTAINER(link, struct request, by_nonce)->nonce);
}

void requests_init(struct arbiter *arbiter)
{
    table_init(&arbiter->requests, rehash_id, 0);
    table_init(&arbiter->nonces, rehash_nonce, arbiter->options.seed);
}

uint64_t nonce_digest(const char *user, const char *nonce, size_t length)
{
    struct table keyed = {0};
    keyed.seed = user ? table_hash_text(&keyed, user, strlen(user)) : 0;
    return table_hash_text(&keyed, nonce, length) ?: 1;
}

/* ---- Making ---- */

static size_t size_of_request(size_t claim_count)
{
    return sizeof(struct request) + claim_count * sizeof(struct claim);
}

HOT bool request_check_priority(double priority, struct failure *failure)
{
    return (priority >= 0 && priority <= 1) ||
           fail(failure, FAILURE_INVALID, "the priority is %g; it must be from 0 to 1", priority);
}

static bool has_sound_durations(const struct request_spec *spec)
{
    EACH_TAG (tag, &REQUEST_FIELDS) {
        const struct field_row *field = &REQUEST_ROWS[tag];
        if (field->kind == FIELD_DURATION && field_get(field, spec) > field->most &&
            field_is_given(&REQUEST_FIELDS, tag, spec))
            return false;
    }
    return true;
}

HOT bool request_check(const struct request_spec *spec, struct failure *failure)
{
    if (spec->claim_count == 0)
        return fail(failure, FAILURE_INVALID, "a request needs at least one claim");
    if (!has_sound_durations(spec))
        return fail(failure, FAILURE_LIMIT, "a duration is limited to 100 years, and not below 0");
    if (spec->linger_us && !spec->has_resident)
        return fail(failure, FAILURE_INVALID, "only a resident lingers");
    if (spec->cleans && (spec->parent || spec->repairs))
        return fail(failure, FAILURE_INVALID, "a request to clean is neither nested nor a repair");
    return request_check_priority(spec->priority, failure) &&
           (!spec->backlog || name_check("backlog", spec->backlog, failure)) &&
           (!spec->owner || name_check("owner", spec->owner, failure));
}

/* The options that `struct request` itself keeps. Any other goes into its request_extra. */
#define PLAIN_OPTIONS                                                                            \
    (TAG_BIT(REQUEST_WAIT) | TAG_BIT(REQUEST_TTL) | TAG_BIT(REQUEST_PRIORITY) |                  \
     TAG_BIT(REQUEST_OWNER) | TAG_BIT(REQUEST_NONCE) | TAG_BIT(REQUEST_UNDER_CLIENT) |           \
     TAG_BIT(REQUEST_GIVES_WAY) | TAG_BIT(REQUEST_CAN_SET_UP) | TAG_BIT(REQUEST_DRAIN_ON_FAIL) | \
     TAG_BIT(REQUEST_IS_ADMIN))

struct request_spec request_options(const struct request *request)
{
    struct request_spec spec = request->extra ? request->extra->spec : DEFAULT_REQUEST;
    spec.wait_us = FOREVER;
    spec.ttl_us = request->ttl_us;
    spec.priority = request->priority;
    spec.owner = symbol_text(request->owner);
    spec.nonce = request->nonce;
    spec.under_client = request->under_client;
    spec.gives_way = request->gives_way;
    spec.can_set_up = request->can_set_up;
    spec.drain_on_fail = request->drain_on_fail;
    spec.is_admin = request->is_admin;
    return spec;
}

static bool fill_extra(struct request *request, const struct request_spec *spec)
{
    struct request_extra *extra = request_make_extra(request);
    if (!extra)
        return false;
    extra->context = spec->context;
    extra->spec.front_id = spec->front_id;
    if (spec->past_wait)
        extra->past_wait = *spec->past_wait;
    fields_copy(&REQUEST_FIELDS, &extra->spec, spec, ~PLAIN_OPTIONS);
    return fields_keep(&REQUEST_FIELDS, &extra->spec, &extra->spec_texts);
}

static bool fill(struct arbiter *arbiter, struct request *request, const struct request_spec *spec,
                 struct failure *failure)
{
    while (request->claim_count < spec->claim_count) {
        const struct claim_spec *claim_spec = &spec->claims[request->claim_count];
        struct claim *claim = &request->claims[request->claim_count++];
        *claim = (struct claim){.request = request};
        if (!claim_bind(arbiter, claim, claim_spec, failure))
            return false;
    }
    if ((spec->context || spec->past_wait || !request_gives_only(spec, PLAIN_OPTIONS)) &&
        !fill_extra(request, spec))
        return fail_memory(failure);
    request->owner = spec->owner ? symbol_get(arbiter, spec->owner) : NULL;
    return request->owner || !spec->owner || fail_memory(failure);
}

HOT struct request *request_create(struct arbiter *arbiter, struct client *client,
                                   const struct request_spec *spec, struct failure *failure)
{
    if (!request_check(spec, failure))
        return NULL;
    struct request *request =
        free_lists_take(&arbiter->free_lists, size_of_request(spec->claim_count));
    if (!request) {
        fail_memory(failure);
        return NULL;
    }
    *request = (struct request){
        .deadline.due_us = FOREVER,
        .nonce = spec->nonce,
        .client = client,
        .since_us = arbiter->now_us,
        .ttl_us = spec->ttl_us,
        .priority = spec->priority,
        .gives_way = (uint8_t)spec->gives_way,
        .under_client = spec->under_client,
        .can_set_up = spec->can_set_up || spec->cleans,
        .drain_on_fail = spec->drain_on_fail,
        .is_admin = spec->is_admin,
    };
    request->has_resident = spec->has_resident;
    if (spec->linger_us) {
        request->is_resident = request->yields_to_reservations = true;
        request->gives_way = GIVES_WAY_TO_ANYONE;
        request->priority = 0;
    }
    client->uses++;
    if (fill(arbiter, request, spec, failure))
        return request;
    request_free(arbiter, request);
    return NULL;
}

bool request_set_priority(struct request *request, double priority)
{
    if (request->is_resident) /* it gives way to anyone, so its priority stays 0 */
        return true;
    double top = 1;
    EACH_CLAIM (claim, request)
        if (claim->resource && claim->resource->state && !request->is_admin)
            top = SMALLER(top, origin_of(claim->resource)->state->rules.top_priority);
    if (priority > top && !request_make_extra(request))
        return false;
    request->priority = SMALLER(priority, top);
    if (request->extra)
        request->extra->lowered_from = priority > top ? priority : 0;
    return true;
}

static bool follow_rules(struct arbiter *arbiter, struct request *request,
                         struct resource *resource)
{
    const struct rules *rules = &resource->state->rules;
    if (rules->max_us && !request->is_resident) {
        struct request_extra *extra = request_make_extra(request);
        if (!extra)
            return false;
        extra->max_us = extra->max_us ? SMALLER(extra->max_us, rules->max_us) : rules->max_us;
    }
    /* A hold that is put back keeps the priority that it had. */
    if (request->priority > rules->top_priority && !request->token && !request->is_admin &&
        !request_set_priority(request, request_asked_priority(request)))
        return false;
    return !keeps_accounts(resource) || account_open(arbiter, request, whole_of(resource));
}

HOT bool request_provide(struct arbiter *arbiter, struct request *request)
{
    if (arbiter->idle_account_count > MOST_IDLE_ACCOUNTS)
        accounts_prune(arbiter);
    if (request->extra)
        request->extra->max_us = request->extra->spec.max_us;
    EACH_CLAIM (claim, request) {
        if (!claim->resource)
            continue;
        if ((request->can_set_up || request->drain_on_fail || request->has_resident) &&
            !resource_make_state(claim->resource))
            return false;
        if (claim->resource->state && !follow_rules(arbiter, request, claim->resource))
            return false;
    }
    return true;
}

/* ---- Finding ---- */

HOT void request_file(struct arbiter *arbiter, struct request *request)
{
    table_insert(&arbiter->requests, &request->by_id, request->id);
    if (request->nonce)
        table_insert(&arbiter->nonces, &request->by_nonce,
                     nonce_hash(&arbiter->nonces, request->nonce));
    if (parent_of(request))
        list_append(&parent_of(request)->extra->children, &request->extra->among_children);
    client_add(request);
}

HOT void request_unfile(struct arbiter *arbiter, struct request *request)
{
    client_remove(request);
    if (request->nonce)
        table_remove(&arbiter->nonces, &request->by_nonce,
                     nonce_hash(&arbiter->nonces, request->nonce));
}

HOT struct request *request_by_id(const struct arbiter *arbiter, uint64_t id)
{
    TABLE_EACH (request, &arbiter->requests, id, struct request, by_id)
        if (request->id == id)
            return request;
    return NULL;
}

HOT struct request *request_find(const struct arbiter *arbiter, uint64_t id,
                                 struct failure *failure)
{
    struct request *request = request_by_id(arbiter, id);
    if (request && !request->is_lingering)
        return request;
    fail(failure, FAILURE_NO_HOLD, "there is no such hold; it may have ended");
    return NULL;
}

struct request *request_find_hold(const struct arbiter *arbiter, uint64_t id,
                                  struct failure *failure)
{
    struct request *request = request_find(arbiter, id, failure);
    if (!request || request->token)
        return request;
    fail(failure, FAILURE_NO_HOLD, "that request is still waiting");
    return NULL;
}

struct request *request_by_nonce(const struct arbiter *arbiter, const char *user, uint64_t nonce)
{
    const struct table *nonces = &arbiter->nonces;
    TABLE_EACH (request, nonces, nonce_hash(nonces, nonce), struct request, by_nonce)
        if (request->nonce == nonce && strcmp(request->client->user->name, user) == 0)
            return request;
    return NULL;
}

const struct request *arbiter_find_nonce(const struct arbiter *arbiter, const char *user,
                                         uint64_t nonce)
{
    return nonce ? request_by_nonce(arbiter, user, nonce) : NULL;
}

/* ---- Freeing ---- */

HOT void request_free(struct arbiter *arbiter, struct request *request)
{
    if (request->extra) {
        inherited_free_all(arbiter, request);
        buffer_free(&request->extra->spec_texts);
        buffer_free(&request->extra->variables);
        symbol_drop(arbiter, request->extra->charged_user);
        free(request->extra->offer);
        free(request->extra);
    }
    EACH_CLAIM (claim, request)
        claim_free(arbiter, claim);
    symbol_drop(arbiter, request->owner);
    client_drop(arbiter, request->client);
    free_lists_put(&arbiter->free_lists, request, size_of_request(request->claim_count));
}

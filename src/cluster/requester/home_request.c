#include "cluster/requester/home_request.h"

#include "base/memory.h"

struct span cluster_request_list(struct node *node, const struct request *request)
{
    struct buffer *scratch = &node->requester.scratch;
    buffer_truncate(scratch, 0);
    broker_visit(request, put_claim, scratch);
    return node_had_memory(node, !scratch->failed) ? span_of(scratch) : (struct span){"", 0};
}

static struct home_request *home_request_to(struct home_request *home_requests, size_t count,
                                            node_id home)
{
    for (size_t i = 0; i < count; i++)
        if (home_requests[i].home == home)
            return &home_requests[i];
    return NULL;
}

static bool add_to_home_request(struct cluster_request *cluster_request, node_id home,
                                struct span claim)
{
    struct home_request *home_request =
        home_request_to(cluster_request->home_requests, cluster_request->home_request_count, home);
    if (!home_request) {
        struct home_request *home_requests =
            memory_resize(cluster_request->home_requests,
                          (cluster_request->home_request_count + 1) * sizeof *home_requests);
        if (!home_requests)
            return false;
        cluster_request->home_requests = home_requests;
        home_request = &home_requests[cluster_request->home_request_count++];
        *home_request = (struct home_request){.home = home};
    }
    buffer_add(&home_request->claims, claim.bytes, claim.length);
    return !home_request->claims.failed;
}

struct home_request *cluster_request_own(const struct node *node,
                                         const struct cluster_request *cluster_request)
{
    return home_request_to(cluster_request->home_requests, cluster_request->home_request_count,
                           node->self);
}

void cluster_request_split(struct node *node, struct cluster_request *cluster_request,
                           struct span list, enum home_request_state state)
{
    struct home_request *former = cluster_request->home_requests;
    size_t former_count = cluster_request->home_request_count;
    cluster_request->home_requests = NULL;
    cluster_request->home_request_count = 0;
    uint32_t patience = UINT32_MAX;
    for (struct reader reader = {.rest = list}; reader_has_more(&reader);) {
        struct span claim;
        const char *name = take_claim_name(&reader, &claim);
        node_had_memory(
            node, add_to_home_request(cluster_request, epoch_home(node->epoch, name)->id, claim));
        const struct definition *definition = catalog_find(&node->epoch->catalog, name);
        patience = SMALLER(patience, definition_patience(definition));
    }
    bool waits_at_several = state != HOME_REQUEST_HELD && cluster_request->home_request_count > 1;
    cluster_request->terms.patience = waits_at_several ? patience : 0;

    EACH_HOME_REQUEST (home_request, cluster_request) {
        home_request->state = state;
        home_request->is_stale = true;
        home_request->attempt = ++cluster_request->last_attempt;
    }
    for (size_t i = 0; i < former_count; i++) {
        struct home_request *old = &former[i];
        struct home_request *home_request = home_request_to(
            cluster_request->home_requests, cluster_request->home_request_count, old->home);
        if (!home_request) {
            home_request_release(node, cluster_request, old);
        } else if (span_equals(span_of(&home_request->claims), span_of(&old->claims))) {
            struct home_request fresh = *home_request;
            *home_request = *old;
            *old = fresh;
        }
    }
    home_requests_free(former, former_count);
}

static uint64_t id_at_homes(const struct cluster_request *cluster_request)
{
    return is_sub_token(cluster_request) ? cluster_request->id | SUB_TOKEN_BIT
                                         : cluster_request->id;
}

void home_request_discard_copy(struct node *node, struct cluster_request *cluster_request)
{
    peers_send(node, cluster_request->witness.id,
               &(struct message){.kind = MESSAGE_DISCARD, .id = id_at_homes(cluster_request)});
    cluster_request->witness = (struct witness_state){.needed_us = FOREVER};
}

void home_request_ask(struct node *node, struct cluster_request *cluster_request,
                      struct home_request *home_request, bool waits_elsewhere)
{
    if (home_request->home == node->self)
        home_request_discard_copy(node, cluster_request);
    home_request->state = HOME_REQUEST_ASKED;
    home_request->attempt = ++cluster_request->last_attempt;
    home_request->is_stale = true;
    home_request->waits_elsewhere = waits_elsewhere;
    home_request->standing.obstacle = OBSTACLE_NONE;
}

void home_request_release(struct node *node, struct cluster_request *cluster_request,
                          struct home_request *home_request)
{
    if (home_request->home == node->self)
        home_request_discard_copy(node, cluster_request);
    enum cause end = cluster_request->has_failed ? CAUSE_FAILED : CAUSE_RELEASED;
    if (home_request->state != HOME_REQUEST_IDLE)
        peers_send(node, home_request->home,
                   &(struct message){.kind = MESSAGE_RELEASE,
                                     .id = id_at_homes(cluster_request),
                                     .cause = cluster_request->token ? end : CAUSE_CANCELLED});
    home_request->state = HOME_REQUEST_IDLE;
    home_request->standing = (struct home_standing){0};
}

/* ---- Stating ---- */

void cluster_request_make_stale(struct cluster_request *cluster_request)
{
    EACH_HOME_REQUEST (home_request, cluster_request)
        home_request->is_stale = true;
}

/* The options that only the front acts on, or that reach a home among the terms. */
#define FRONT_OPTIONS                                                          \
    (TAG_BIT(REQUEST_TTL) | TAG_BIT(REQUEST_NONCE) | TAG_BIT(REQUEST_PARENT) | \
     TAG_BIT(REQUEST_UNDER_CLIENT) | TAG_BIT(REQUEST_CAN_SET_UP) | TAG_BIT(REQUEST_FINGERPRINT))

static void put_who(struct buffer *who, const struct identity *identity)
{
    put_text(who, identity->user);
    put_text(who, identity->host);
    put_text(who, identity->command);
    put_number(who, (uint64_t)identity->pid);
}

static void put_options_for_homes(struct node *node, struct buffer *out,
                                  const struct request_view *view)
{
    struct request_spec spec = view->spec;
    fields_copy(&REQUEST_FIELDS, &spec, &DEFAULT_REQUEST, FRONT_OPTIONS);
    spec.max_us = view->max_us == FOREVER ? 0 : view->max_us; /* the least of all its limits */
    if (view->is_lingering)                                   /* it has no holder to warn */
        spec.gives_way = GIVES_WAY_NEVER;

    struct buffer members = {0}, yielders = {0};
    if (view->spec.parent || view->spec.under_client) {
        const struct request *request = broker_find(node->front, view->id);
        broker_list_outer_members(request, &members);
        broker_list_outer_yielders(request, &yielders);
    }
    spec.outer_members = members.length ? buffer_text(&members) : NULL;
    spec.outer_yielders = yielders.length ? buffer_text(&yielders) : NULL;
    put_options(out, &spec);
    node_had_memory(node, !members.failed && !yielders.failed);
    buffer_free(&members);
    buffer_free(&yielders);
}

void cluster_request_describe(struct node *node, struct cluster_request *cluster_request,
                              const struct request_view *view, uint64_t flags)
{
    struct buffer *options = &node->requester.scratch;
    buffer_truncate(options, 0);
    put_options_for_homes(node, options, view);

    struct home_terms *terms = &cluster_request->terms;
    uint64_t nonce = view->is_lingering ? 0 : view->spec.nonce;
    if (terms->flags != flags || terms->nonce != nonce ||
        !span_equals(span_of(options), span_of(&cluster_request->options))) {
        terms->flags = flags;
        terms->nonce = nonce;
        node_had_memory(node,
                        !options->failed && span_copy(&cluster_request->options, span_of(options)));
        cluster_request_make_stale(cluster_request);
    }
    if (!cluster_request->who.length)
        put_who(&cluster_request->who, &view->identity);
    node_had_memory(node, !cluster_request->who.failed);
}

static void add_who(struct message *message, const struct cluster_request *cluster_request)
{
    struct reader who = {.rest = span_of(&cluster_request->who)};
    message->identity.user = take_optional_text(&who);
    message->identity.host = take_optional_text(&who);
    message->identity.command = take_optional_text(&who);
    message->identity.pid = (int64_t)take_number(&who);
}

static struct message statement_of(const struct node *node,
                                   const struct cluster_request *cluster_request,
                                   const struct home_request *home_request)
{
    struct message message = {
        .kind = home_request->state == HOME_REQUEST_HELD ? MESSAGE_HOLD : MESSAGE_ASK,
        .id = id_at_homes(cluster_request),
        .attempt = home_request->attempt,
        .token = cluster_request->token,
        .terms = cluster_request->terms,
        .options = span_of(&cluster_request->options),
        .claims = span_of(&home_request->claims),
        .wants = span_of(&cluster_request->wants),
        .blocks = span_of(&cluster_request->blocks),
    };
    add_who(&message, cluster_request);
    message.terms.flags |= (home_request->waits_elsewhere ? TERMS_WAITS_ELSEWHERE : 0) |
                           (home_request->cannot_reserve ? TERMS_CANNOT_RESERVE : 0);
    message.terms.start_in_us = time_until_us(cluster_request->start_us, node->now_us);
    message.terms.waited_us = node->now_us - cluster_request->since_us;
    return message;
}

void home_request_copy(struct node *node, const struct cluster_request *cluster_request,
                       const struct home_request *own)
{
    struct message message = statement_of(node, cluster_request, own);
    message.kind = MESSAGE_COPY;
    if (own->state == HOME_REQUEST_OFFERED) {
        message.token = own->token;
        message.claims = span_of(&own->shares);
        message.terms =
            (struct home_terms){.flags = TERMS_CONFIRMS | (own->must_set_up ? TERMS_SETS_UP : 0),
                                .nonce = cluster_request->terms.nonce};
        message.wants = message.blocks = (struct span){"", 0};
    }
    peers_send(node, cluster_request->witness.id, &message);
}

void home_request_state(struct node *node, const struct cluster_request *cluster_request,
                        struct home_request *home_request)
{
    home_request->is_stale = false;
    if (home_request->state == HOME_REQUEST_IDLE)
        return;
    struct message message = statement_of(node, cluster_request, home_request);
    peers_send(node, home_request->home, &message);
    if (home_request->home == node->self && home_request->state == HOME_REQUEST_HELD)
        home_request_copy(node, cluster_request, home_request);
}

void cluster_request_state(struct node *node, struct cluster_request *cluster_request)
{
    EACH_HOME_REQUEST (home_request, cluster_request)
        if (home_request->is_stale)
            home_request_state(node, cluster_request, home_request);
}

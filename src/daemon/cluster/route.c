#include "daemon/cluster/route.h"

#include "base/memory.h"
#include "daemon/cluster/chronicle.h"
#include "daemon/cluster/overview.h"
#include "daemon/cluster/tunnel.h"
#include "daemon/cluster/why.h"
#include "daemon/commands.h"
#include "daemon/request_words.h"

enum {
    /* How long a command waits for a node that can run it. Over the network it is less than a
     * client takes to give its daemon up for silent, so that it hears why. */
    LOCAL_PATIENCE_US = 5 * US_PER_S,
    NETWORK_PATIENCE_US = US_PER_S,
};

enum where {
    HERE,
    WITH_REQUEST, /* at the node that has the request whose id comes first */
    BY_CLAIMS,
    AT_OLDEST, /* for what needs one place, which should not move when a node joins */
    EVERYWHERE,
};

struct route {
    const char *command;
    enum where where;
    enum expects expects;
    bool is_always_safe; /* it promises nothing, so a node that is not valid may run it */
    bool may_block;
    bool makes_holder;
    command_handler *share; /* for EVERYWHERE: what a guest runs in place of the command */
    share_merger *merge;
};

/* Any other command concerns only its connection or its node. */
static const struct route ROUTES[] = {
    {"ACQUIRE", BY_CLAIMS, EXPECTS_TO_STAY, .may_block = true, .makes_holder = true},
    {"DROP", WITH_REQUEST, EXPECTS_NOTHING, .is_always_safe = true},
    {"RELEASE", WITH_REQUEST, EXPECTS_REPLY, .is_always_safe = true},
    {"RENEW", WITH_REQUEST, .expects = EXPECTS_REPLY},
    {"FAIL", WITH_REQUEST, EXPECTS_REPLY, .is_always_safe = true},
    {"READY", WITH_REQUEST, .expects = EXPECTS_REPLY},
    {"PRIORITY", WITH_REQUEST, .expects = EXPECTS_REPLY},
    {"HOLD", WITH_REQUEST, .expects = EXPECTS_REPLY},
    {"REVOKE", WITH_REQUEST, .expects = EXPECTS_REPLY},
    {"WATCH", WITH_REQUEST, EXPECTS_REPLY, .may_block = true},
    {"ATTACH", WITH_REQUEST, EXPECTS_TO_STAY, .makes_holder = true},
    {"RECLAIM", WITH_REQUEST, EXPECTS_TO_STAY, .makes_holder = true},
    {"TURN", WITH_REQUEST, EXPECTS_TO_STAY, .may_block = true},
    {"DONE", WITH_REQUEST, EXPECTS_TO_STAY, .may_block = true},
    {"MEET", AT_OLDEST, EXPECTS_TO_STAY, .may_block = true},
    {"DEFINE", .where = HERE},
    {"UNDEFINE", .where = HERE},
    {"DRAIN", .where = HERE},
    {"UNDRAIN", .where = HERE},
    {"CAPACITY", .where = HERE},
    {"EXPORT", .where = HERE},
    {"WHY", EVERYWHERE, .share = why_share, .merge = why_merge},
    {"STATUS", EVERYWHERE, .share = overview_share, .merge = overview_merge},
    {"LOG", EVERYWHERE, .share = chronicle_share, .merge = chronicle_merge},
};

/* A command that is at another node, or is parked until some node can run it. */
struct errand {
    const struct route *route;
    size_t length;
    char command[];
};

/* ---- Where ---- */

/* Walking spoils the words, so it is done on a copy. Short of memory, there are none. */
static struct resp_words copy_words(struct cluster *cluster, struct span command)
{
    if (cluster->scratch.capacity > MIB)
        buffer_free(&cluster->scratch);
    if (!span_copy(&cluster->scratch, command))
        return (struct resp_words){0};
    return resp_words_of(cluster->scratch.bytes, command.length);
}

static const struct route *find_route(struct resp_word name)
{
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++)
        if (resp_word_is(name, ROUTES[i].command))
            return &ROUTES[i];
    return NULL;
}

static bool is_overbooked(const struct arbiter *front, const char *name)
{
    const struct resource *resource = arbiter_find_resource(front, name);
    const struct definition *definition = resource ? resource_view(resource).definition : NULL;
    return definition && definition->overbook;
}

/* A request stays with its client's node, unless it must be in the same front as another:
 * - as its parent, or as the holds that it is nested under;
 * - as all holders of an overbooked counter, among whom each turn is planned;
 * - as an earlier sending of itself, if that may be a long lease which nobody knows the id of. */
static node_id place_spec(struct connection *connection, const struct request_words *request)
{
    const struct server *server = connection->server;
    struct cluster *cluster = server->cluster;
    const struct request_spec *spec = &request->spec;
    const struct member *owner = spec->parent ? node_owner(cluster->node, spec->parent) : NULL;
    node_id self = node_self(cluster->node), oldest = node_member(cluster->node, 0)->id;
    if (owner)
        return owner->id;
    for (size_t i = 0; i < spec->claim_count; i++)
        if (is_overbooked(server->arbiter, spec->claims[i].name))
            return oldest;

    bool may_be_resent =
        !spec->under_client && request->nonce.text && spec->ttl_us > server->settings->grace_us;
    node_id best = may_be_resent ? oldest : spec->under_client ? connection->last_place : self;
    if (!connection->guest && cluster_reaches(cluster, best))
        return best;
    if (may_be_resent && best != self)
        connection->has_stray = cluster->has_strays = true;
    return self;
}

static node_id place_request(struct connection *connection, struct resp_words words)
{
    struct failure failure;
    struct call call = {connection->server, NULL, "", words, &failure};
    struct request_words request;
    node_id place = request_words_parse(&request, &call, false)
                        ? place_spec(connection, &request)
                        : node_self(connection->server->cluster->node);
    request_words_free(&request);
    return place;
}

/* An id that names nothing here is left for the command to refuse. */
static node_id place_id(const struct cluster *cluster, struct resp_word word)
{
    uint64_t id = word.text ? hold_id_parse(cluster->server->tag, word.text) : 0;
    const struct member *owner = id ? node_owner(cluster->node, id) : NULL;
    return owner ? owner->id : id ? 0 : node_self(cluster->node);
}

/* 0 if this node has not yet heard of the one that it would be. */
static node_id place(struct connection *connection, const struct route *route,
                     struct resp_words words)
{
    const struct cluster *cluster = connection->server->cluster;
    if (route->where == WITH_REQUEST)
        return place_id(cluster, resp_next_word(&words));
    if (route->where == BY_CLAIMS)
        return place_request(connection, words);
    return route->where == AT_OLDEST ? node_member(cluster->node, 0)->id : node_self(cluster->node);
}

/* Returns the node that can run the command now, or 0. A guest's command never goes further: its
 * sender knows of a death or a definition that this node is about to hear of. */
static node_id choose(struct connection *connection, const struct route *route,
                      struct resp_words words, struct failure *failure)
{
    struct cluster *cluster = connection->server->cluster;
    if (!cluster_is_member(cluster))
        return cluster_check_valid(cluster, failure);
    node_id to = place(connection, route, words);
    if (route->makes_holder)
        connection->last_place = to;
    if (to == node_self(cluster->node))
        return route->is_always_safe || cluster_check_valid(cluster, failure) ? to : 0;
    if (!to)
        return cluster_check_valid(cluster, failure) &&
               fail(failure, FAILURE_NO_HOLD, "no node of this cluster has made that id");
    if (!connection->guest && links_reach(cluster->links, to))
        return to;
    return fail(failure, FAILURE_UNAVAILABLE,
                "this is for node %s, which node %s cannot reach just now; try again",
                cluster_name_of(cluster, to), cluster->server->settings->node);
}

/* ---- Errands ---- */

static struct errand *end_errand(struct connection *connection)
{
    struct server *server = connection->server;
    struct errand *errand = connection->deferred.context;
    if (server->cluster)
        list_remove(&server->cluster->parked, &connection->deferred.queued);
    alarm_clear(&server->alarms, &connection->deferred.timeout);
    connection->deferred = (struct deferred){0};
    connection_wake(connection);
    return errand;
}

static void cancel_errand(struct connection *connection)
{
    free(end_errand(connection));
}

static void fail_errand(struct connection *connection, const struct failure *failure)
{
    struct errand *errand = end_errand(connection);
    if (errand->route->where != WITH_REQUEST || errand->route->expects != EXPECTS_NOTHING)
        connection_reply(connection, failure);
    free(errand);
}

static void dispatch(struct connection *connection, node_id to)
{
    struct cluster *cluster = connection->server->cluster;
    struct errand *errand = connection->deferred.context;
    struct failure failure;
    list_remove(&cluster->parked, &connection->deferred.queued);
    alarm_clear(&connection->server->alarms, &connection->deferred.timeout);
    if (to == node_self(cluster->node)) {
        end_errand(connection);
        commands_run(connection, resp_words_of(errand->command, errand->length));
        free(errand);
    } else if (!tunnel_send(connection, to, (struct span){errand->command, errand->length},
                            errand->route->expects)) {
        fail_memory(&failure);
        fail_errand(connection, &failure);
    } else if (errand->route->expects == EXPECTS_NOTHING) {
        cancel_errand(connection);
    }
}

static bool try_errand(struct connection *connection, struct failure *failure)
{
    const struct errand *errand = connection->deferred.context;
    struct resp_words words =
        copy_words(connection->server->cluster, (struct span){errand->command, errand->length});
    node_id to = resp_next_word(&words).text ? choose(connection, errand->route, words, failure)
                                             : fail_memory(failure);
    if (to)
        dispatch(connection, to);
    return to != 0;
}

static void time_out(struct alarm *alarm)
{
    struct connection *connection = CONTAINER(alarm, struct connection, deferred.timeout);
    struct failure failure;
    if (!try_errand(connection, &failure))
        fail_errand(connection, &failure);
}

static void park(struct connection *connection)
{
    struct server *server = connection->server;
    int64_t patience_us = connection->peer.is_local ? LOCAL_PATIENCE_US : NETWORK_PATIENCE_US;
    list_append(&server->cluster->parked, &connection->deferred.queued);
    alarm_set(&server->alarms, &connection->deferred.timeout, server->now_us + patience_us,
              time_out);
}

static void begin_errand(struct connection *connection, const struct route *route,
                         struct span command, node_id to)
{
    struct errand *errand = memory_allocate(sizeof *errand + command.length + 1);
    if (!errand) {
        connection->lingers = connection->is_closing = true;
        return;
    }
    *errand = (struct errand){route, command.length};
    memcpy(errand->command, command.bytes, command.length);
    connection_defer(connection, route->may_block ? HOLDUP_CLIENTS : HOLDUP_DAEMON, answer_ok);
    connection->deferred.context = errand;
    connection->deferred.cancel = cancel_errand;
    if (to)
        dispatch(connection, to);
    else
        park(connection);
}

/* Returns false if the command is to run as on one machine, as it does before the node has joined.
 */
static bool look_everywhere(struct connection *connection, const struct route *route,
                            struct span command, struct resp_words words)
{
    struct failure failure;
    struct call call = {connection->server, connection, route->command, words, &failure};
    if (connection->guest)
        connection_reply(connection, route->share(&call) ? NULL : &failure);
    else if (cluster_is_member(connection->server->cluster))
        gather_begin(connection, command, route->merge);
    else
        return false;
    return true;
}

void cluster_route(struct connection *connection, char *command, size_t length)
{
    struct cluster *cluster = connection->server->cluster;
    struct span whole = {command, length};
    struct resp_words words = copy_words(cluster, whole);
    if (cluster->scratch.failed) {
        connection->lingers = connection->is_closing = true;
        return;
    }
    const struct route *route = connection->peer.user ? find_route(resp_next_word(&words)) : NULL;
    if (route && route->where == EVERYWHERE) {
        if (look_everywhere(connection, route, whole, words))
            return;
        route = NULL;
    }
    node_id to = route ? choose(connection, route, words, NULL) : 0;
    if (!route || (to && to == node_self(cluster->node)))
        commands_run(connection, resp_words_of(command, length));
    else
        begin_errand(connection, route, whole, to);
}

void route_take_reply(struct connection *connection, node_id from, struct span reply)
{
    if (connection->deferred.cancel != cancel_errand) {
        gather_take(connection, from, reply);
        return;
    }
    cancel_errand(connection);
    buffer_add(&connection->output, reply.bytes, reply.length);
    connection_reply(connection, NULL);
}

void route_lose_reply(struct connection *connection, node_id from)
{
    if (connection->deferred.cancel == cancel_errand)
        park(connection);
    else
        gather_take(connection, from, (struct span){"", 0});
    connection->server->cluster->has_news = true;
}

/* A request that could not go to the oldest node may be waiting for its own first sending. Once it
 * can go there, its client is made to send it again. */
static void recall_strays(struct cluster *cluster)
{
    if (!cluster->has_strays || !cluster_is_member(cluster) ||
        !cluster_reaches(cluster, node_member(cluster->node, 0)->id))
        return;
    cluster->has_strays = false;
    LIST_EACH (connection, &cluster->server->connections, struct connection, in_server) {
        connection->has_stray = connection->has_stray && connection->open_request_count;
        if (connection->has_stray && connection->outcomes.length) {
            cluster->has_strays = true; /* a grant must not be lost with the connection */
        } else if (connection->has_stray) {
            connection->lingers = true;
            connection_hang_up(connection);
        }
    }
}

void route_follow_news(struct cluster *cluster)
{
    recall_strays(cluster);
    LIST_EACH (connection, &cluster->parked, struct connection, deferred.queued)
        if (!connection->is_closing)
            try_errand(connection, NULL);
}

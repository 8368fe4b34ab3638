#include "cluster/requester/round.h"

#include "base/memory.h"
#include "cluster/deadlock/probe.h"
#include "cluster/requester/home_request.h"
#include "cluster/requester/sub_token.h"
#include "cluster/requester/witness.h"

enum {
    /* A wait does not pass while a home is being replaced, but no outage stretches it by more. */
    LONGEST_OUTAGE_US = 15000000,
    LAPSE_US = 50000, /* doubled each time, in case it is the links that are slow */
    MOST_DOUBLINGS = 8,
    STALLED_US = 5000, /* after which a nested waiter says what it is in the way of */
    MOST_PASSERS = 64, /* that are remembered until their other homes have reported them */
};

static size_t count_home_requests(const struct cluster_request *cluster_request,
                                  enum home_request_state state)
{
    size_t count = 0;
    EACH_HOME_REQUEST (home_request, cluster_request)
        count += home_request->state == state;
    return count;
}

/* ---- The home to wait at ---- */

static enum obstacle obstacle_at(const struct node *node, const struct home_request *home_request)
{
    if (home_request->state != HOME_REQUEST_ASKED || home_request->waits_elsewhere)
        return OBSTACLE_NONE;
    const struct peer *home = peers_find(node, home_request->home);
    return home && home->conversation ? home_request->standing.obstacle : OBSTACLE_OUTAGE;
}

/* NULL if no home has named an obstacle. */
static struct home_request *greatest_obstacle(const struct node *node,
                                              const struct cluster_request *cluster_request)
{
    struct home_request *greatest = NULL;
    EACH_HOME_REQUEST (home_request, cluster_request)
        if (obstacle_at(node, home_request) >
            (greatest ? obstacle_at(node, greatest) : OBSTACLE_NONE))
            greatest = home_request;
    return greatest;
}

/* Others may be waiting for the offers in hand, so a home that is slow to answer counts as busy. */
static void let_offers_lapse(struct node *node, struct cluster_request *cluster_request)
{
    if (count_home_requests(cluster_request, HOME_REQUEST_OFFERED) == 0) {
        cluster_request->offered_us = FOREVER;
        return;
    }
    int64_t lapses_us = cluster_request->offered_us +
                        (LAPSE_US << SMALLER(cluster_request->lapse_count, MOST_DOUBLINGS));
    if (node->now_us < lapses_us) {
        cluster_request_remind(node, cluster_request, lapses_us);
        return;
    }
    cluster_request->lapse_count++;
    EACH_HOME_REQUEST (home_request, cluster_request)
        home_request->standing.obstacle = LARGER(home_request->standing.obstacle, OBSTACLE_OUTAGE);
}

/* A home that has not answered yet stays asked, since it may name a greater obstacle. */
static void choose_where_to_wait(struct node *node, struct cluster_request *cluster_request)
{
    bool begins_round = !greatest_obstacle(node, cluster_request);
    EACH_HOME_REQUEST (home_request, cluster_request)
        if (home_request->state == HOME_REQUEST_IDLE ||
            (begins_round && home_request->waits_elsewhere))
            home_request_ask(node, cluster_request, home_request, false);
    let_offers_lapse(node, cluster_request);

    const struct home_request *busy = greatest_obstacle(node, cluster_request);
    if (!busy)
        return;
    EACH_HOME_REQUEST (home_request, cluster_request)
        if (home_request != busy &&
            (home_request->state == HOME_REQUEST_OFFERED || obstacle_at(node, home_request)))
            home_request_ask(node, cluster_request, home_request, true);
    cluster_request->offered_us = FOREVER;
}

/* ---- Passes ---- */

/* A grant that spans homes is reported by each that it shares with the waiter, and counts once. */
static bool is_new_passer(struct node *node, struct buffer *passers, uint64_t id)
{
    for (size_t at = 0; at < passers->length; at += sizeof id)
        if (memcmp(passers->bytes + at, &id, sizeof id) == 0)
            return false;
    if (passers->length == MOST_PASSERS * sizeof id)
        buffer_consume(passers, sizeof id);
    buffer_add(passers, &id, sizeof id);
    return node_had_memory(node, !passers->failed);
}

void round_count_pass(struct node *node, struct cluster_request *cluster_request, node_id home,
                      const struct message *passed)
{
    if (passed->passer && !is_new_passer(node, &cluster_request->passers, passed->passer))
        return;
    uint32_t passes = ++cluster_request->terms.passes;
    EACH_HOME_REQUEST (home_request, cluster_request)
        home_request->is_stale |= home_request->home != home || passed->terms.passes < passes;
}

/* ---- The reservation ---- */

static const struct home_request *find_reservation(const struct cluster_request *cluster_request,
                                                   enum home_reservation reservation)
{
    EACH_HOME_REQUEST (home_request, cluster_request)
        if (home_request->standing.reservation == reservation && !home_request->cannot_reserve)
            return home_request;
    return NULL;
}

/* All claims or none: a request that has to wait in line at one home reserves nothing at the rest.
 * Its latest start is known once every home knows when it will have room. */
static void update_reservation(struct node *node, struct cluster_request *cluster_request,
                               bool needs_drained)
{
    if (!cluster_request->terms.overdue && find_reservation(cluster_request, RESERVATION_MADE)) {
        cluster_request->terms.overdue = node_tick(node);
        cluster_request_make_stale(cluster_request);
    }

    const struct home_request *behind = find_reservation(cluster_request, RESERVATION_BEHIND);
    bool spans = cluster_request->home_request_count > 1;
    int64_t start_us = 0;
    EACH_HOME_REQUEST (home_request, cluster_request) {
        bool cannot_reserve = spans && (needs_drained || (behind && behind != home_request));
        home_request->is_stale |= cannot_reserve != home_request->cannot_reserve;
        home_request->cannot_reserve = cannot_reserve;
        if (cannot_reserve)
            home_request->standing.reservation = RESERVATION_NONE;
        bool is_made = home_request->standing.reservation == RESERVATION_MADE;
        start_us = LARGER(start_us, is_made ? home_request->standing.start_us : FOREVER);
    }
    if (start_us < cluster_request->start_us) {
        cluster_request->start_us = start_us;
        cluster_request_make_stale(cluster_request);
    }
}

/* ---- What the homes are told ---- */

static void begin(struct node *node, struct cluster_request *cluster_request,
                  const struct request *waiter)
{
    struct span claims = cluster_request_list(node, waiter);
    cluster_request_split(node, cluster_request, claims, HOME_REQUEST_IDLE);
    keys_of_claims(&node->epoch->catalog, claims, &cluster_request->wants);
    node_had_memory(node, !cluster_request->wants.failed);
    int64_t wall_us = node->ports.wall_us(node->ports.context);
    cluster_request->terms.arrival_us = LARGER(wall_us, 0);
}

/* A resend may move the end of the wait either way. */
static void update_limit(const struct node *node, struct cluster_request *cluster_request,
                         const struct request *waiter, const struct request_view *view)
{
    int64_t stretch_us = failover_delay_us(&node->member) + LONGEST_OUTAGE_US;
    if (broker_is_overtime(waiter))
        cluster_request->gives_up_us =
            SMALLER(cluster_request->gives_up_us, node->now_us + stretch_us);
    else
        cluster_request->gives_up_us =
            view->expires_us == FOREVER ? FOREVER : view->expires_us + stretch_us;
}

static uint64_t flags_of(const struct cluster_request *cluster_request,
                         const struct request *waiter)
{
    return (broker_can_set_up(waiter) ? TERMS_SETS_UP : 0) |
           (broker_is_overtime(waiter) ? TERMS_TRYING : 0) |
           (cluster_request->home_request_count > 1 ? TERMS_SPANS : 0);
}

struct key_list {
    const struct catalog *catalog;
    struct buffer keys;
};

static void add_key(void *context, const struct claim_spec *share)
{
    struct key_list *list = context;
    keys_add(&list->keys, catalog_key(list->catalog, share->name));
}

static void add_keys(void *list, const struct request *hold)
{
    broker_visit(hold, add_key, list);
}

static void update_blocks(struct node *node, struct cluster_request *cluster_request,
                          const struct request *waiter)
{
    if (node->now_us < cluster_request->since_us + STALLED_US) {
        cluster_request_remind(node, cluster_request, cluster_request->since_us + STALLED_US);
        return;
    }
    struct key_list list = {.catalog = &node->epoch->catalog};
    span_copy(&list.keys, span_of(&node->probe.stuck_keys));
    broker_visit_outer(waiter, add_keys, &list);
    keys_sort(&list.keys);
    node_had_memory(node, !list.keys.failed);
    if (!span_equals(span_of(&list.keys), span_of(&cluster_request->blocks)))
        cluster_request_make_stale(cluster_request);
    buffer_free(&cluster_request->blocks);
    cluster_request->blocks = list.keys;
}

/* ---- The grant ---- */

static bool is_being_voted_on(const struct node *node,
                              const struct cluster_request *cluster_request)
{
    const struct epoch *epoch = node->epoch;
    if (!epoch->roster.proposer)
        return false;
    EACH_HOME_REQUEST (home_request, cluster_request)
        for (struct reader reader = {.rest = span_of(&home_request->claims)};
             reader_has_more(&reader);)
            if (catalogs_differ_on(&epoch->catalog, &epoch->proposal,
                                   take_claim_name(&reader, NULL)))
                return true;
    return false;
}

static void grant(struct node *node, struct cluster_request *cluster_request, bool drains_on_fail)
{
    struct admission admission = {0};
    bool is_displaced = false;
    struct buffer *all = &node->requester.scratch;
    buffer_truncate(all, 0);
    EACH_HOME_REQUEST (home_request, cluster_request) {
        admission.token = LARGER(admission.token, home_request->token);
        is_displaced |= home_request->is_displaced;
        admission.must_set_up |= home_request->must_set_up;
        buffer_add(all, home_request->shares.bytes, home_request->shares.length);

        /* A home drains what a dead node held, and not what that node was only offered. */
        bool must_confirm = home_request->must_confirm || drains_on_fail;
        buffer_free(&home_request->claims);
        *home_request = (struct home_request){
            home_request->home, HOME_REQUEST_HELD, .attempt = home_request->attempt,
            .claims = home_request->shares, .is_stale = must_confirm};
    }

    struct claims shares;
    if (!node_had_memory(node, !all->failed && claims_read(span_of(all), &shares)))
        return;
    admission.shares = shares.items;
    admission.share_count = cluster_request->share_count = shares.count;
    cluster_request->token = admission.token;
    cluster_request->since_us = node->now_us;
    cluster_request->terms = (struct home_terms){.flags = admission.must_set_up ? TERMS_SETS_UP : 0,
                                                 .nonce = cluster_request->terms.nonce};
    buffer_free(&cluster_request->passers);
    buffer_free(&cluster_request->wants);
    buffer_free(&cluster_request->blocks);
    broker_admit(node->front, cluster_request->id, &admission);
    free(shares.items);
    if (is_displaced)
        broker_warn(node->front, cluster_request->id);
}

static void give_up(struct node *node, const struct cluster_request *cluster_request)
{
    struct failure failure;
    fail(&failure, FAILURE_UNAVAILABLE, "node %s cannot reach %s", node->member.name,
         node_is_valid(node) ? "the home of what was asked for" : "etcd");
    broker_refuse(node->front, cluster_request->id, CAUSE_CANCELLED, &failure);
}

/* The name of an overbooked counter that the request claims, or NULL. */
static const char *find_overbooked(const struct node *node,
                                   const struct cluster_request *cluster_request)
{
    EACH_HOME_REQUEST (home_request, cluster_request)
        for (struct reader reader = {.rest = span_of(&home_request->claims)};
             reader_has_more(&reader);) {
            const char *name = take_claim_name(&reader, NULL);
            const struct definition *definition = catalog_find(&node->epoch->catalog, name);
            if (definition && definition->overbook)
                return name;
        }
    return NULL;
}

/* The oldest member plans an overbooked counter's turns, among the holds of its own front. */
static bool refuse_if_overbooked(struct node *node, struct cluster_request *cluster_request)
{
    if (cluster_request->placed_epoch == node_epoch(node) ||
        node->epoch->roster.live[0].id == node->self)
        return false;
    cluster_request->placed_epoch = node_epoch(node);
    const char *name = find_overbooked(node, cluster_request);
    if (!name)
        return false;
    struct failure failure;
    fail(&failure, FAILURE_IMPOSSIBLE,
         "%s is overbooked, and its turns are planned on node %s while this request is on %s; ask "
         "for it in an outermost request",
         name, node->epoch->roster.live[0].name, node->member.name);
    broker_refuse(node->front, cluster_request->id, CAUSE_IMPOSSIBLE, &failure);
    return true;
}

/* The clients of a dead oldest member may be in the middle of steps, which no live front can count
 * when it plans a turn. */
static bool may_meet_unknown_steps(const struct node *node,
                                   const struct cluster_request *cluster_request)
{
    return roster_has_lost_oldest(&node->epoch->roster) && find_overbooked(node, cluster_request);
}

/* A waiter that could not be granted, whatever the homes said, keeps no offer from anyone else. A
 * vote is short and may change nothing, so a waiter with no offer keeps its places through one. */
static bool is_held_back(struct node *node, struct cluster_request *cluster_request,
                         const struct request *waiter)
{
    bool inherited_fits = broker_inherited_fits(node->front, waiter);
    bool may_be_granted =
        inherited_fits && node_is_valid(node) && !may_meet_unknown_steps(node, cluster_request);
    if (may_be_granted && !is_being_voted_on(node, cluster_request))
        return false;
    sub_token_close(node, cluster_request);
    bool has_places = cluster_request->options.length > 0; /* it has been stated */
    if (!may_be_granted || !has_places ||
        count_home_requests(cluster_request, HOME_REQUEST_OFFERED)) {
        EACH_HOME_REQUEST (home_request, cluster_request)
            home_request_release(node, cluster_request, home_request);
    }
    cluster_request_block(node, cluster_request);
    if (!inherited_fits && broker_is_overtime(waiter))
        broker_refuse(node->front, cluster_request->id, CAUSE_TIMED_OUT, NULL);
    return true;
}

static const char *home_name(void *node, const char *resource)
{
    return epoch_home(((struct node *)node)->epoch, resource)->name;
}

static bool refuse_if_same_spans_homes(struct node *node, const struct request *waiter)
{
    struct failure failure;
    if (broker_check_same(waiter, home_name, node, &failure))
        return false;
    broker_refuse(node->front, request_id(waiter), CAUSE_IMPOSSIBLE, &failure);
    return true;
}

void round_tend(struct node *node, struct cluster_request *cluster_request,
                const struct request *waiter)
{
    struct request_view view = request_view(waiter);
    bool is_nested = broker_is_nested(waiter);
    if (is_nested)
        probe_watch(node, cluster_request);
    if (!cluster_request->home_request_count)
        begin(node, cluster_request, waiter);
    if (!cluster_request->home_request_count || refuse_if_overbooked(node, cluster_request) ||
        refuse_if_same_spans_homes(node, waiter))
        return;
    update_limit(node, cluster_request, waiter, &view);
    if (node->now_us >= cluster_request->gives_up_us) {
        give_up(node, cluster_request);
        return;
    }
    cluster_request_remind(node, cluster_request, cluster_request->gives_up_us);
    if (is_held_back(node, cluster_request, waiter))
        return;

    bool is_unasked = count_home_requests(cluster_request, HOME_REQUEST_IDLE) ==
                      cluster_request->home_request_count;
    if (is_unasked && !view.spec.parent && sub_token_join(node, cluster_request, waiter))
        return;
    if (count_home_requests(cluster_request, HOME_REQUEST_OFFERED) ==
        cluster_request->home_request_count) {
        if (witness_tend(node, cluster_request))
            grant(node, cluster_request, view.spec.drain_on_fail);
        return;
    }
    choose_where_to_wait(node, cluster_request);
    witness_tend(node, cluster_request); /* while the other homes answer */
    update_reservation(node, cluster_request, view.needs_drained);
    if (is_nested)
        update_blocks(node, cluster_request, waiter);
    cluster_request_describe(node, cluster_request, &view, flags_of(cluster_request, waiter));
    cluster_request_state(node, cluster_request);
}

#include "cluster/requester/requester.h"

#include "cluster/deadlock/probe.h"
#include "cluster/membership/edits.h"
#include "cluster/membership/records.h"
#include "cluster/requester/held_request.h"
#include "cluster/requester/home_request.h"
#include "cluster/requester/resend.h"
#include "cluster/requester/round.h"
#include "cluster/requester/sub_token.h"

/* ---- From the front ---- */

static bool is_holders_say(enum cause cause)
{
    return cause == CAUSE_RELEASED || cause == CAUSE_FAILED;
}

static struct cluster_request *outer_of(const struct node *node,
                                        const struct cluster_request *inner)
{
    const struct request *request = broker_find(node->front, inner->id);
    return request && request_parent(request) ? cluster_request_find(node, request_parent(request))
                                              : NULL;
}

/* The homes know what a nested hold inherits only as a part of its outer holds. */
static void note_failure(struct node *node, struct cluster_request *failed,
                         const struct request *hold)
{
    failed->has_failed = true;
    if (broker_visit(hold, NULL, NULL) == request_share_count(hold))
        return;
    for (struct cluster_request *outer = failed; (outer = outer_of(node, outer));) {
        outer->has_failed = true;
        cluster_request_make_due(node, outer);
    }
}

/* A hold that has ended is noticed again as it lets go. So are the ended holds around it, which
 * must wait for the same promise and edit. */
static void notice(void *context, const struct request *request, const struct effect *effect)
{
    struct node *node = context;
    struct requester *requester = &node->requester;
    struct cluster_request *cluster_request = cluster_request_find(node, request_id(request));
    if (!cluster_request && !(cluster_request = cluster_request_create(node, request_id(request))))
        return;
    cluster_request_make_due(node, cluster_request);
    if (effect && effect->kind == EFFECT_WAITING)
        cluster_request->may_be_resend = request_view(request).spec.nonce != 0;
    else if (effect)
        resend_confirm(node, cluster_request);

    if (effect && effect->kind == EFFECT_ENDED) {
        requester->promise =
            is_holders_say(effect->cause) ? 0 : agreement_promise(&node->agreement);
        requester->edit = 0;
        if (effect->cause != CAUSE_RELEASED)
            note_failure(node, cluster_request, request);
    } else if (effect && effect->kind == EFFECT_DIRT) {
        note_failure(node, cluster_request, request); /* of a step, so the hold goes on */
    } else if (effect && effect->kind == EFFECT_DRAINED) {
        requester->edit = edits_keep_drain(node, effect);
        for (struct cluster_request *at = cluster_request; at; at = outer_of(node, at))
            at->edit = requester->edit; /* the hold may go on, and end later */
    } else if (!effect && request_token(request) &&
               !arbiter_find(node->front, cluster_request->id)) {
        cluster_request->promise = LARGER(cluster_request->promise, requester->promise);
        cluster_request->edit = LARGER(cluster_request->edit, requester->edit);
    }
    if (cluster_request->is_saved)
        cluster_request->promise = records_queue(node, cluster_request->id);
    requester->has_news |= requester->blocked.first && request_view(request).spec.parent;
}

void requester_init(struct node *node)
{
    cluster_requests_init(&node->requester);
    sub_tokens_init(&node->requester, random_next(&node->random));
    broker_install(node->front, notice, node);
}

void requester_free(struct node *node)
{
    struct requester *requester = &node->requester;
    broker_install(node->front, NULL, NULL);
    LIST_EACH (cluster_request, &requester->cluster_requests, struct cluster_request, link)
        cluster_request_free(node, cluster_request);
    table_free(&requester->by_id);
    table_free(&requester->by_claim);
    buffer_free(&requester->checks);
    buffer_free(&requester->scratch);
}

static void tend(struct node *node, struct cluster_request *cluster_request);

/* At once, since a warning may be close behind the sub-token's offer. */
static void admit_followers(struct node *node, struct cluster_request *carrier)
{
    struct list followers = carrier->sub_token.riders;
    carrier->sub_token.riders = (struct list){0};
    carrier->sub_token.used_us = node->now_us;
    LIST_EACH (follower, &followers, struct cluster_request, among_riders)
        follower->carrier = NULL;
    for (struct cluster_request *follower;
         (follower = LIST_POP(&followers, struct cluster_request, among_riders));)
        tend(node, follower);
    if (carrier->sub_token.is_warned)
        sub_token_close(node, carrier);
}

/* The cluster request may be gone afterwards. */
static void tend(struct node *node, struct cluster_request *cluster_request)
{
    struct requester *requester = &node->requester;
    list_remove(&requester->due, &cluster_request->among_due);
    list_remove(&requester->blocked, &cluster_request->among_blocked);
    const struct request *request = broker_find(node->front, cluster_request->id);
    if (request && !request_token(request)) {
        round_tend(node, cluster_request, request);
        if (cluster_request->token)
            admit_followers(node, cluster_request);
        resend_tend(node, cluster_request);
    } else {
        probe_forget(node, cluster_request);
        held_request_tend(node, cluster_request, request);
    }
}

/* ---- Checks are answered once all that had ended before them has been passed on ---- */

struct check {
    node_id home;
    uint64_t id, number, promise;
};

void requester_on_check(struct node *node, struct peer *from, const struct message *message)
{
    struct check check = {from->id, message->id, message->attempt, node->agreement.promised};
    buffer_add(&node->requester.checks, &check, sizeof check);
    node_had_memory(node, !node->requester.checks.failed);
}

static void answer_checks(struct node *node)
{
    struct buffer *checks = &node->requester.checks;
    size_t done = 0;
    for (struct check check; done < checks->length; done += sizeof check) {
        memcpy(&check, checks->bytes + done, sizeof check);
        if (check.promise > node->agreement.confirmed)
            break;
        peers_send(
            node, check.home,
            &(struct message){.kind = MESSAGE_CHECKED, .id = check.id, .attempt = check.number});
    }
    if (done)
        buffer_consume(checks, done);
}

void requester_run(struct node *node)
{
    struct requester *requester = &node->requester;
    for (struct timer *due; (due = timers_take(&requester->timers, node->now_us));)
        cluster_request_make_due(node, CONTAINER(due, struct cluster_request, timer));
    while (node_is_member(node) && (requester->due.first || requester->has_news)) {
        if (requester->due.first) {
            tend(node, LIST_HEAD_OF(&requester->due, struct cluster_request, among_due));
            continue;
        }
        requester->has_news = false;
        LIST_EACH (cluster_request, &requester->blocked, struct cluster_request, among_blocked)
            cluster_request_make_due(node, cluster_request);
    }
    answer_checks(node);
}

int64_t requester_deadline_us(const struct node *node)
{
    return timers_next_us(&node->requester.timers);
}

/* ---- From the homes ---- */

/* The home request that a message is about, unless that has been given up since. */
static struct home_request *addressee(const struct node *node, const struct peer *from,
                                      const struct message *message,
                                      struct cluster_request **cluster_request)
{
    *cluster_request = cluster_request_find(node, message->id & ~SUB_TOKEN_BIT);
    if (*cluster_request) {
        EACH_HOME_REQUEST (home_request, *cluster_request)
            if (home_request->home == from->id && home_request->state != HOME_REQUEST_IDLE &&
                home_request->attempt == message->attempt)
                return home_request;
    }
    return NULL;
}

void requester_on_offer(struct node *node, struct peer *from, const struct message *message)
{
    struct cluster_request *cluster_request;
    struct home_request *home_request = addressee(node, from, message, &cluster_request);
    if (!home_request || home_request->state != HOME_REQUEST_ASKED || !message->token ||
        !message->claims.length ||
        !node_had_memory(node, span_copy(&home_request->shares, message->claims)))
        return;
    node_raise_clock(node, message->token);
    home_request->state = HOME_REQUEST_OFFERED;
    home_request->is_acknowledged = true;
    home_request->is_displaced = false;
    home_request->token = message->token;
    home_request->must_confirm = message->terms.flags & TERMS_CONFIRMS;
    home_request->standing.obstacle = OBSTACLE_NONE;
    home_request->standing.start_us = node->now_us;
    if (home_request->standing.reservation)
        home_request->standing.reservation = RESERVATION_MADE;
    home_request->must_set_up = message->terms.flags & TERMS_SETS_UP;
    cluster_request->offered_us = SMALLER(cluster_request->offered_us, node->now_us);
    tend(node, cluster_request);
}

void requester_on_queued(struct node *node, struct peer *from, const struct message *message)
{
    struct cluster_request *cluster_request;
    struct home_request *home_request = addressee(node, from, message, &cluster_request);
    if (!home_request || home_request->state != HOME_REQUEST_ASKED)
        return;
    home_request->is_acknowledged = true;
    home_request->standing = message->standing;
    home_request->standing.start_us = time_after_us(node->now_us, message->standing.start_us);
    tend(node, cluster_request);
}

/* A pass counts whichever attempt it was made in. */
void requester_on_passed(struct node *node, struct peer *from, const struct message *message)
{
    struct cluster_request *cluster_request = cluster_request_find(node, message->id);
    if (!cluster_request || cluster_request->token)
        return;
    round_count_pass(node, cluster_request, from->id, message);
    tend(node, cluster_request);
}

void requester_on_warn(struct node *node, struct peer *from, const struct message *message)
{
    struct cluster_request *cluster_request;
    struct home_request *home_request = addressee(node, from, message, &cluster_request);
    if (!home_request)
        return;
    if (home_request->state == HOME_REQUEST_OFFERED)
        cluster_request->sub_token.is_warned = true;
    else
        sub_token_close(node, cluster_request);
    if (home_request->state == HOME_REQUEST_HELD)
        home_request->is_stale = true;
    else
        home_request->must_confirm = true;
    tend(node, cluster_request);
}

void requester_on_displace(struct node *node, struct peer *from, const struct message *message)
{
    struct cluster_request *cluster_request;
    struct home_request *home_request = addressee(node, from, message, &cluster_request);
    if (home_request && home_request->state == HOME_REQUEST_HELD)
        broker_warn(node->front, cluster_request->id);
    else if (home_request)
        home_request->is_displaced = true;
}

static enum failure_kind failure_for(enum cause cause)
{
    return cause == CAUSE_TIMED_OUT    ? FAILURE_BUSY
           : cause == CAUSE_IMPOSSIBLE ? FAILURE_IMPOSSIBLE
                                       : FAILURE_UNAVAILABLE;
}

void requester_on_refuse(struct node *node, struct peer *from, const struct message *message)
{
    struct cluster_request *cluster_request;
    struct home_request *home_request = addressee(node, from, message, &cluster_request);
    if (!home_request)
        return;
    sub_token_close(node, cluster_request);
    cluster_request_make_due(node, cluster_request);
    if (home_request->state == HOME_REQUEST_HELD) {
        LIST_EACH (rider, &cluster_request->sub_token.riders, struct cluster_request, among_riders)
            arbiter_release(node->front, rider->id, CAUSE_OUTRANKED, NULL);
        arbiter_release(node->front, cluster_request->id, CAUSE_OUTRANKED, NULL);
        return;
    }
    struct failure failure;
    fail(&failure, failure_for(message->cause), "%s", message->text ? message->text : "refused");
    broker_refuse(node->front, cluster_request->id, message->cause ?: CAUSE_CANCELLED, &failure);
}

/* ---- Conversations and epochs ---- */

void requester_state_all(struct node *node, node_id home)
{
    LIST_EACH (cluster_request, &node->requester.cluster_requests, struct cluster_request, link)
        EACH_HOME_REQUEST (home_request, cluster_request)
            if (home_request->home == home)
                home_request_state(node, cluster_request, home_request);
}

/* Assumes that a warning was lost. The home will repeat any offer that still stands. */
static void doubt(struct node *node, struct cluster_request *cluster_request,
                  struct home_request *home_request)
{
    if (home_request->state == HOME_REQUEST_OFFERED) {
        home_request->state = HOME_REQUEST_ASKED;
        if (home_request->home == node->self)
            home_request_discard_copy(node, cluster_request);
    }
    home_request->standing = (struct home_standing){0};
    if (cluster_request->sub_token.is_open || !cluster_request->token)
        cluster_request_make_due(node, cluster_request);
    sub_token_close(node, cluster_request);
}

void requester_lose_touch(struct node *node, node_id home)
{
    LIST_EACH (cluster_request, &node->requester.cluster_requests, struct cluster_request, link)
        EACH_HOME_REQUEST (home_request, cluster_request)
            if (home_request->home == home)
                doubt(node, cluster_request, home_request);
}

void requester_vouch(struct node *node)
{
    LIST_EACH (cluster_request, &node->requester.cluster_requests, struct cluster_request, link) {
        cluster_request->terms.flags &= ~(uint64_t)TERMS_IS_RECLAIMED;
        broker_vouch(node->front, cluster_request->id);
    }
}

static void find_homes(struct node *node, struct cluster_request *cluster_request)
{
    struct buffer list = {0};
    const struct request *waiter =
        cluster_request->token ? NULL : broker_find(node->front, cluster_request->id);
    if (waiter) {
        broker_visit(waiter, put_claim, &list);
        keys_of_claims(&node->epoch->catalog, span_of(&list), &cluster_request->wants);
    } else if (cluster_request->token) {
        EACH_HOME_REQUEST (home_request, cluster_request)
            buffer_add(&list, home_request->claims.bytes, home_request->claims.length);
    }
    if (node_had_memory(node, !list.failed && !cluster_request->wants.failed))
        cluster_request_split(node, cluster_request, span_of(&list),
                              cluster_request->token ? HOME_REQUEST_HELD : HOME_REQUEST_ASKED);
    buffer_free(&list);
}

void requester_enter(struct node *node)
{
    node->agreement.lacks_witness &= peers_count_on_witness(node);
    LIST_EACH (cluster_request, &node->requester.cluster_requests, struct cluster_request, link) {
        EACH_HOME_REQUEST (home_request, cluster_request)
            doubt(node, cluster_request, home_request);
        if (cluster_request->home_request_count && !cluster_request->carrier)
            find_homes(node, cluster_request);
        if (!cluster_request->token) {
            sub_token_leave(node, cluster_request);
            cluster_request_make_due(node, cluster_request);
        }
    }
}

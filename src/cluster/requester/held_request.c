#include "cluster/requester/held_request.h"

#include "cluster/membership/edits.h"
#include "cluster/requester/home_request.h"
#include "cluster/requester/sub_token.h"

enum {
    IDLE_US = 1000000 /* after which a sub-token that nobody uses goes home */
};

/* For a hold that no round granted: it was adopted or reclaimed, or is wholly inherited. */
static void take_over(struct node *node, struct cluster_request *cluster_request,
                      const struct request *hold)
{
    struct request_view view = request_view(hold);
    cluster_request->token = view.token;
    cluster_request->since_us = view.since_us;
    cluster_request->terms.flags = cluster_request->is_saved ? 0 : TERMS_IS_RECLAIMED;

    node_raise_clock(node, view.token);
}

static void update(struct node *node, struct cluster_request *cluster_request,
                   const struct request *hold)
{
    size_t share_count = broker_visit(hold, NULL, NULL);
    if (share_count != cluster_request->share_count)
        cluster_request_split(node, cluster_request, cluster_request_list(node, hold),
                              HOME_REQUEST_HELD);
    cluster_request->share_count = share_count;

    struct request_view view = request_view(hold);
    uint64_t set_up = view.is_lingering ? TERMS_ABANDONS_SET_UP : TERMS_SETS_UP;
    cluster_request_describe(
        node, cluster_request, &view,
        (cluster_request->terms.flags & TERMS_IS_RECLAIMED) | (view.must_set_up ? set_up : 0) |
            (view.warned && !is_sub_token(cluster_request) ? TERMS_IS_WARNED : 0) |
            (cluster_request->has_failed ? TERMS_HAS_FAILED : 0));
    cluster_request_state(node, cluster_request);
}

/* The cluster request itself stays for as long as its request lingers, since that may have a
 * record. */
static void end(struct node *node, struct cluster_request *cluster_request, bool is_lingering)
{
    struct sub_token *sub_token = &cluster_request->sub_token;
    cluster_request->is_over = true;
    if (cluster_request->has_failed) { /* a retry must not ride on the same member */
        struct cluster_request *carrier = cluster_request->carrier ?: cluster_request;
        carrier->has_failed = true;
        sub_token_close(node, carrier);
    }
    sub_token_leave(node, cluster_request);
    if (!cluster_request->token || node->now_us >= sub_token->used_us + IDLE_US)
        sub_token_close(node, cluster_request);
    if (sub_token->is_open)
        cluster_request_remind(node, cluster_request, sub_token->used_us + IDLE_US);
    if (sub_token->is_open || sub_token->riders.first) {
        cluster_request_state(node, cluster_request);
        return;
    }
    cluster_request_split(node, cluster_request, (struct span){"", 0}, HOME_REQUEST_IDLE);
    if (!is_lingering)
        cluster_request_free(node, cluster_request);
}

void held_request_tend(struct node *node, struct cluster_request *cluster_request,
                       const struct request *hold)
{
    if (hold && !cluster_request->token)
        take_over(node, cluster_request, hold);

    /* A sub-token's share stays whole for its riders, even if its own request lingers without. */
    uint64_t reached = cluster_request->is_saved ? node->agreement.kept : node->agreement.confirmed;
    bool is_settled =
        cluster_request->promise <= reached && edits_are_past(node, cluster_request->edit);
    bool has_all = hold && broker_visit(hold, NULL, NULL) >= cluster_request->share_count;
    bool is_shared = is_sub_token(cluster_request) || cluster_request->carrier;
    if (has_all || (is_settled && hold && !is_shared)) {
        update(node, cluster_request, hold);
    } else if (is_settled) {
        end(node, cluster_request, hold != NULL);
    } else {
        cluster_request_state(node, cluster_request);
        cluster_request_block(node, cluster_request);
    }
}

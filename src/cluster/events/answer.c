/* The registry's answers, and the epochs that they begin. */
#include "cluster/deadlock/coordinator.h"
#include "cluster/home/copies.h"
#include "cluster/home/rebuild.h"
#include "cluster/membership/agreement.h"
#include "cluster/membership/edits.h"
#include "cluster/membership/records.h"
#include "cluster/membership/saved_use.h"
#include "cluster/requester/requester.h"
#include "cluster/state/model.h"

/* ---- Epochs ---- */

static void keep_unsettled(struct node *node, struct epoch *former)
{
    bool is_needed = node->has_settled && !epochs_place_alike(former, node->epoch);
    LIST_EACH (epoch, &node->unsettled, struct epoch, link)
        is_needed = is_needed && !epochs_place_alike(former, epoch);
    if (is_needed)
        list_append(&node->unsettled, &former->link);
    else
        epoch_free(former);
}

static bool has_run(const struct member *members, size_t count, uint64_t run, node_id *id)
{
    for (size_t i = 0; i < count; i++)
        if (members[i].run == run)
            return (*id = members[i].id);
    return false;
}

static enum node_state state_in(struct node *node, const struct roster *roster)
{
    if (has_run(roster->live, roster->live_count, node->member.run, &node->self))
        return node->state == NODE_JOINING ? NODE_SERVING : node->state;
    if (has_run(roster->dead, roster->dead_count, node->member.run, &node->self))
        return NODE_EXPELLED;
    return node->state == NODE_JOINING   ? NODE_JOINING
           : node->state == NODE_LEAVING ? NODE_LEFT
                                         : NODE_EXPELLED;
}

static bool take_catalog(struct node *node, const struct epoch *former)
{
    const struct catalog *catalog = &node->epoch->catalog;
    struct failure failure;
    bool is_same = former && catalogs_define_alike(&former->catalog, catalog);
    if (!is_same && !(catalog_define(catalog, node->front, APPLY_WHOLE, &failure) &&
                      catalog_define(catalog, node->home.arbiter, APPLY_WITHOUT_MAX, &failure)))
        return node_give_up(node, failure.kind, "cannot take up the cluster's definitions: %s",
                            failure.text);
    return node_had_memory(node, catalog_drain(catalog, node->front) &&
                                     catalog_drain(catalog, node->home.arbiter));
}

/* `former` is NULL in the epoch that the node joins in. */
static void begin_epoch(struct node *node, const struct epoch *former,
                        const struct registry_answer *answer)
{
    if (!former)
        arbiter_supply(node->front, ((uint64_t)node->self << SEQUENCE_BITS) + 1,
                       ((uint64_t)(node->self + 1) << SEQUENCE_BITS) - 1);
    node->is_settled = false;
    home_pause(node);
    node_raise_clock(node, first_token(node, node_epoch(node)));

    home_enter(node, former);
    copies_enter(node);
    if (!take_catalog(node, former))
        return;
    home_forget_cleaning(node, !former);
    saved_use_adopt(node, answer);
    requester_enter(node);
    records_adopt(node, answer);
    edits_enter(node);
    home_resume(node);
    deadlock_coordinator_clear(&node->probe);
    for (size_t i = 0; i < node->epoch->roster.live_count; i++)
        peers_greet(node, &node->peers.items[i]);
}

/* Takes up the epoch that the registry has reached. */
static void enter_epoch(struct node *node, const struct registry_answer *answer)
{
    struct failure failure;
    struct epoch *former = node->epoch, *epoch = epoch_read(answer, former, &failure);
    if (epoch && node_is_member(node) && epoch->roster.epoch <= former->roster.epoch)
        fail(&failure, FAILURE_STORE, "etcd has gone back in time, so tokens might not rise");
    else if (epoch && epoch->roster.epoch >= LARGEST_NUMBER >> node->block_bits)
        fail(&failure, FAILURE_LIMIT, "the cluster has used up its tokens");
    else if (epoch)
        failure.kind = FAILURE_NONE;
    if (!epoch || failure.kind) {
        epoch_free(epoch);
        node_give_up(node, failure.kind, "%s", failure.text);
        return;
    }

    bool was_member = node_is_member(node);
    node->state = state_in(node, &epoch->roster);
    node->epoch = epoch;
    if (node_had_memory(node, peers_replace(node, former)) && node_is_member(node))
        begin_epoch(node, was_member ? former : NULL, answer);
    if (former)
        keep_unsettled(node, former);
}

/* ---- Answers ---- */

static void resume(struct node *node)
{
    node->requester.has_news = true;
    if (node_is_valid(node) && node->is_front_paused) {
        node->is_front_paused = false;
        arbiter_pause(node->front, node->now_us);
    }
}

static bool is_running(const struct node *node)
{
    return node->state == NODE_JOINING || node_is_member(node);
}

void node_answer(struct node *node, const struct registry_answer *answer)
{
    if (!is_running(node))
        return;
    if (agreement_note_answer(node, answer))
        enter_epoch(node, answer);
    if (!answer)
        return;
    if (is_running(node))
        agreement_act_on_answer(node, answer);
    if (node_is_member(node))
        resume(node);
    node->ports.changed(node->ports.context);
}

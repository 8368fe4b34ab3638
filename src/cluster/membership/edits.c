#include "cluster/membership/edits.h"

#include "base/memory.h"
#include "cluster/membership/writes.h"

enum {
    VOTE_US = 3000000,   /* for every node to vote */
    SPREAD_US = 2000000, /* for every node to have an edit; it is reported as made regardless */
};

struct edit {
    struct list_link link;
    uint64_t number;
    enum edit_kind kind;
    bool is_asked_for;      /* through node_edit(), so its outcome is reported */
    uint64_t failed_hold;   /* the id of the hold that caused an EDIT_KEEP_DRAIN */
    uint64_t decided_epoch; /* the epoch whose vote decided it, or 0 */
    struct failure failure; /* why it is not made */
    int64_t reports_us;     /* at the latest */
    size_t word_count;
    const char *words[]; /* and their text */
};

static struct edit *queue_edit(struct node *node, enum edit_kind kind, const char *const *words,
                               size_t word_count)
{
    size_t size = sizeof(struct edit) + word_count * sizeof *words;
    for (size_t i = 0; i < word_count; i++)
        size += strlen(words[i]) + 1;
    struct edit *edit = memory_zeroed(size);
    if (!edit)
        return NULL;

    edit->number = ++node->edits.last;
    edit->kind = kind;
    edit->word_count = word_count;
    char *text = (char *)&edit->words[word_count];
    for (size_t i = 0; i < word_count; i++) {
        edit->words[i] = text;
        text = stpcpy(text, words[i]) + 1;
    }
    list_append(&node->edits.queue, &edit->link);
    node->agreement.next_poll_us = node->now_us;
    return edit;
}

uint64_t node_edit(struct node *node, enum edit_kind kind, const char *const *words,
                   size_t word_count, struct failure *failure)
{
    if (!node_is_valid(node))
        return fail(failure, FAILURE_UNAVAILABLE, "node %s is not in touch with etcd",
                    node->member.name);
    struct edit *edit = queue_edit(node, kind, words, word_count);
    if (!edit)
        return fail_memory(failure);
    edit->is_asked_for = true;
    return edit->number;
}

uint64_t edits_keep_drain(struct node *node, const struct effect *effect)
{
    const char *words[] = {effect->resource, effect->reason};
    struct edit *edit = queue_edit(node, EDIT_KEEP_DRAIN, words, effect->reason ? 2 : 1);
    node_had_memory(node, edit != NULL);
    if (edit)
        edit->failed_hold = request_id(effect->request);
    return node->edits.last;
}

static bool has_drain_for(const struct list *edits, uint64_t id)
{
    LIST_EACH (edit, edits, struct edit, link)
        if (edit->failed_hold == id)
            return true;
    return false;
}

bool node_is_draining_for(const struct node *node, uint64_t id)
{
    return has_drain_for(&node->edits.queue, id) || has_drain_for(&node->edits.finished, id);
}

/* Undraining a pool returns its members too. */
bool node_is_editing(const struct node *node, const struct effect *effect)
{
    bool is_drained = effect->kind == EFFECT_DRAINED;
    LIST_EACH (edit, &node->edits.queue, struct edit, link) {
        if (is_drained ? edit->kind != EDIT_DRAIN && edit->kind != EDIT_KEEP_DRAIN
                       : edit->kind != EDIT_UNDRAIN)
            continue;
        size_t length = strlen(edit->words[0]);
        if (strncmp(effect->resource, edit->words[0], length) == 0 &&
            (!effect->resource[length] || (!is_drained && effect->resource[length] == '/')))
            return true;
    }
    return false;
}

bool edits_are_past(const struct node *node, uint64_t edit)
{
    const struct edit *first = LIST_HEAD_OF(&node->edits.queue, struct edit, link);
    return !first || first->number > edit;
}

static void finish_first(struct node *node, const struct failure *failure)
{
    struct edit *edit = LIST_POP(&node->edits.queue, struct edit, link);
    edit->failure = failure ? *failure : (struct failure){0};
    edit->reports_us = node->now_us + (failure ? 0 : SPREAD_US);
    list_append(&node->edits.finished, &edit->link);
}

/* ---- The vote ---- */

const char *edits_own_veto(const struct node *node)
{
    return node->edits.own_veto.kind ? node->edits.own_veto.text : NULL;
}

void edits_count_vote(struct node *node, const char *veto)
{
    if (veto)
        fail(&node->edits.veto, FAILURE_INVALID, "%s", veto);
    if (node->epoch->roster.proposer == node->self)
        node->agreement.next_poll_us = node->now_us;
}

static const char *name_of_unsynced(const struct node *node)
{
    size_t i = 0;
    while (node->peers.items[i].is_synced)
        i++;
    return node->epoch->roster.live[i].name;
}

/* A node renews nothing while it leaves, so it does not wait for votes. */
static void fail_for_leaving(const struct node *node, struct failure *failure)
{
    fail(failure, FAILURE_UNAVAILABLE, "node %s is stopping; try another", node->member.name);
}

/* A dead node cannot vote, and its failover delay is longer than a client waits for an answer. */
static void fail_for_death(const struct node *node, struct failure *failure)
{
    fail(failure, FAILURE_UNAVAILABLE,
         "node %s has died; try again when its failover delay has ended",
         node->epoch->roster.dead[0].name);
}

/* A call that was given up on may still land, so what one epoch decides it never takes back. */
static bool decide(struct node *node, struct edit *edit)
{
    if (edit->decided_epoch == node_epoch(node))
        return true;
    if (node->edits.veto.kind)
        edit->failure = node->edits.veto;
    else if (node->epoch->roster.dead_count)
        fail_for_death(node, &edit->failure);
    else if (node->peers.unsynced_count == 0)
        edit->failure.kind = FAILURE_NONE;
    else if (node->state == NODE_LEAVING)
        fail_for_leaving(node, &edit->failure);
    else if (node->now_us >= node->edits.vote_ends_us)
        fail(&edit->failure, FAILURE_UNAVAILABLE,
             "node %s did not answer, and every node must check new definitions; try again",
             name_of_unsynced(node));
    else
        return false;
    edit->decided_epoch = node_epoch(node);
    return true;
}

static void write_bytes(struct writes *writes, const char *key, const struct buffer *bytes)
{
    span_copy(writes_add(writes, key), span_of(bytes));
}

static bool plan_end_of_vote(struct node *node, struct edit *edit, struct amendment *amendment,
                             struct writes *writes)
{
    if (!decide(node, edit))
        return false;
    if (!edit->failure.kind)
        write_bytes(writes, DEFINITIONS_KEY, &node->epoch->proposal.definitions);
    writes_add(writes, PROPOSAL_KEY);
    amendment->ends_vote = true;
    return true;
}

/* ---- Edits in turn ---- */

/* An edit is made when making it again would change nothing. */
static bool plan_first(struct node *node, struct edit *edit, struct amendment *amendment,
                       struct writes *writes)
{
    const struct catalog *catalog = &node->epoch->catalog;
    const struct roster *roster = &node->epoch->roster;
    struct catalog edited;
    struct failure failure;
    bool is_planned = false;

    if (!catalog_edit(&edited, catalog, edit->kind, edit->words, edit->word_count, &failure)) {
        finish_first(node, &failure);
    } else if (!span_equals(span_of(&edited.drains), span_of(&catalog->drains))) {
        write_bytes(writes, DRAINS_KEY, &edited.drains);
        is_planned = true;
    } else if (catalogs_define_alike(&edited, catalog)) {
        finish_first(node, NULL);
    } else if (node->state == NODE_LEAVING) {
        fail_for_leaving(node, &failure);
        finish_first(node, &failure);
    } else if (roster->dead_count) {
        fail_for_death(node, &failure);
        finish_first(node, &failure);
    } else if (!roster->proposer) {
        write_bytes(writes, PROPOSAL_KEY, &edited.definitions);
        amendment->proposes = node->self;
        is_planned = true;
    }
    catalog_free(&edited);
    return is_planned;
}

bool edits_plan(struct node *node, struct amendment *amendment, struct writes *writes)
{
    for (struct edit *edit; (edit = LIST_HEAD_OF(&node->edits.queue, struct edit, link));) {
        uint64_t number = edit->number;
        if (node->epoch->roster.proposer == node->self)
            return plan_end_of_vote(node, edit, amendment, writes);
        if (edit->decided_epoch)
            finish_first(node, edit->failure.kind ? &edit->failure : NULL);
        else if (plan_first(node, edit, amendment, writes))
            return true;
        else if (!edits_are_past(node, number))
            return false;
    }
    return false;
}

/* Each keeps its place, since a proposal that was refused may have been written all the same. */
void edits_refuse(struct node *node)
{
    LIST_EACH (edit, &node->edits.queue, struct edit, link)
        if (edit->is_asked_for && !edit->decided_epoch) {
            edit->decided_epoch = node_epoch(node);
            fail(&edit->failure, FAILURE_STORE, "etcd had no room for the change");
        }
}

void edits_enter(struct node *node)
{
    struct edits *edits = &node->edits;
    edits->veto.kind = edits->own_veto.kind = FAILURE_NONE;
    edits->vote_ends_us = node->now_us + VOTE_US;
    if (node->epoch->roster.proposer)
        catalog_define(&node->epoch->proposal, node->front, APPLY_DRY, &edits->own_veto);

    /* The home has just been given the catalog's drains, which lack those still on their way. */
    LIST_EACH (edit, &edits->queue, struct edit, link)
        if (edit->kind == EDIT_KEEP_DRAIN)
            arbiter_restore_drain(node->home.arbiter, edit->words[0], DRAINED_BY_FAILURE,
                                  edit->word_count > 1 ? edit->words[1] : NULL, NULL);
}

int64_t edits_run(struct node *node)
{
    struct list finished = node->edits.finished;
    int64_t due_us = FOREVER;
    node->edits.finished = (struct list){0};
    LIST_EACH (edit, &finished, struct edit, link) {
        if (node->peers.unsynced_count && node->now_us < edit->reports_us) {
            due_us = SMALLER(due_us, edit->reports_us);
            list_append(&node->edits.finished, &edit->link);
            continue;
        }
        if (edit->is_asked_for)
            node->ports.edited(node->ports.context, edit->number,
                               edit->failure.kind ? &edit->failure : NULL);
        else
            node->ports.changed(node->ports.context);
        free(edit);
    }
    return due_us;
}

void edits_free(struct edits *edits)
{
    LIST_EACH (edit, &edits->queue, struct edit, link)
        free(edit);
    LIST_EACH (edit, &edits->finished, struct edit, link)
        free(edit);
}

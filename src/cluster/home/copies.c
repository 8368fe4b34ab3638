#include "cluster/home/copies.h"

#include "base/memory.h"
#include "cluster/home/entry.h"

struct copy {
    struct table_link by_id;
    struct list_link link;
    uint64_t id;
    node_id requester;
    uint64_t conversation; /* in which the requester last stated it */
    int64_t kept_us;
    struct buffer message;
};

static uint64_t hash_of_copy(const struct table *table, const struct table_link *link)
{
    (void)table;
    return random_mix(CONTAINER(link, struct copy, by_id)->id);
}

void copies_init(struct copies *copies)
{
    table_init(&copies->by_id, hash_of_copy, 0);
}

static void keep(struct node *node, const struct peer *requester, const struct message *message)
{
    struct copy *copy = memory_allocate(sizeof *copy);
    if (!node_had_memory(node, copy != NULL))
        return;
    *copy = (struct copy){.id = message->id,
                          .requester = requester->id,
                          .conversation = requester->conversation,
                          .kept_us = node->now_us};
    table_insert(&node->copies.by_id, &copy->by_id, random_mix(copy->id));
    list_append(&node->copies.all, &copy->link);
    message_write(message, &copy->message);
    node_had_memory(node, !copy->message.failed);
}

static void discard(struct copies *copies, struct copy *copy)
{
    table_remove(&copies->by_id, &copy->by_id, random_mix(copy->id));
    list_remove(&copies->all, &copy->link);
    buffer_free(&copy->message);
    free(copy);
}

void copies_free(struct copies *copies)
{
    LIST_EACH (copy, &copies->all, struct copy, link)
        discard(copies, copy);
    table_free(&copies->by_id);
    buffer_free(&copies->outgoing);
    buffer_free(&copies->incoming);
}

/* ---- As a witness ---- */

void copies_on_discard(struct node *node, struct peer *from, const struct message *message)
{
    TABLE_EACH (copy, &node->copies.by_id, random_mix(message->id), struct copy, by_id)
        if (copy->id == message->id && copy->requester == from->id) {
            discard(&node->copies, copy);
            return;
        }
}

void copies_on_copy(struct node *node, struct peer *from, const struct message *message)
{
    copies_on_discard(node, from, message);
    keep(node, from, message);
    if (message->terms.flags & TERMS_CONFIRMS)
        peers_send(node, from->id,
                   &(struct message){.kind = MESSAGE_COPIED,
                                     .id = message->id,
                                     .attempt = message->attempt,
                                     .token = message->token});
}

void copies_note_synced(struct node *node, struct peer *from, const struct message *synced)
{
    LIST_EACH (copy, &node->copies.all, struct copy, link)
        if (copy->requester == from->id && copy->conversation != from->conversation)
            discard(&node->copies, copy);
    from->synced_epoch = node_epoch(node);
    node->peers.lack_dead_holds |= !synced->id;
}

/* ---- As a survivor ---- */

static node_id only_loss(const struct node *node)
{
    const struct member *dead = roster_only_loss(&node->epoch->roster);
    return dead ? dead->id : 0;
}

/* An entry that was made from a copy needs no second one: its witness states it again. */
void copies_keep_moved(struct node *node, const struct home_entry *entry, struct span shares)
{
    if (entry->requester != only_loss(node) || entry->share_key)
        return;
    struct request_view view = request_view(arbiter_find(node->home.arbiter, entry->request));
    keep(node, &(struct peer){.id = entry->requester},
         &(struct message){.kind = MESSAGE_COPY,
                           .id = entry->id,
                           .token = view.token,
                           .terms = {.flags = view.must_set_up ? TERMS_SETS_UP : 0,
                                     .nonce = entry->nonce,
                                     .waited_us = node->now_us - view.since_us},
                           .identity = view.identity,
                           .options = span_of(&entry->options),
                           .claims = shares});
}

/* A home needs the nonce only once, however many members of a pool the hold has. */
static void address_shares(struct node *node, const struct copy *copy, struct buffer *scratch)
{
    struct message orphan;
    if (!message_read(&orphan, span_of(&copy->message)))
        return;
    orphan.kind = MESSAGE_ORPHAN;
    orphan.terms.waited_us =
        SMALLER(orphan.terms.waited_us + node->now_us - copy->kept_us, LONGEST_DURATION_US);
    uint64_t nonce = orphan.terms.nonce;
    node_id last_home = 0;
    for (struct reader shares = {.rest = orphan.claims}; reader_has_more(&shares);) {
        node_id home = epoch_home(node->epoch, take_claim_name(&shares, &orphan.claims))->id;
        orphan.terms.nonce = home == last_home ? 0 : nonce;
        last_home = home;
        buffer_truncate(scratch, 0);
        message_write(&orphan, scratch);
        put_number(&node->copies.outgoing, home);
        put_span(&node->copies.outgoing, span_of(scratch));
        node_had_memory(node, !scratch->failed && !node->copies.outgoing.failed);
    }
}

void copies_enter(struct node *node)
{
    struct buffer scratch = {0};
    buffer_free(&node->copies.outgoing);
    buffer_free(&node->copies.incoming);
    LIST_EACH (copy, &node->copies.all, struct copy, link) {
        if (copy->requester == only_loss(node))
            address_shares(node, copy, &scratch);
        else if (!peers_find(node, copy->requester))
            discard(&node->copies, copy);
    }
    buffer_free(&scratch);
}

/* A node that has joined since the death was never told anything, so it lacks nothing. */
static bool is_complete(const struct node *node)
{
    const struct roster *roster = &node->epoch->roster;
    const struct member *dead = roster_only_loss(roster);
    return dead && (node->self > roster->last_survivor ||
                    node->peers.items[roster->live_count].synced_epoch > dead->stale_epoch);
}

node_id copies_hand_over(struct node *node, node_id home)
{
    if (!is_complete(node))
        return 0;
    struct reader reader = {.rest = span_of(&node->copies.outgoing)};
    while (reader_has_more(&reader)) {
        bool is_for_home = take_number(&reader) == home;
        struct span bytes = take_span(&reader);
        struct message orphan;
        if (is_for_home && message_read(&orphan, bytes))
            peers_send(node, home, &orphan);
    }
    return only_loss(node);
}

/* ---- As a new home ---- */

/* Orphans are restored only when every member has synced. One that is out of date could otherwise
 * crowd out a reclaimed hold whose own copy is still on its way. */
void copies_on_orphan(struct node *node, struct peer *from, const struct message *message)
{
    (void)from;
    if (node->is_settled || !message->claims.length)
        return;
    struct buffer bytes = {0};
    message_write(message, &bytes);
    put_span(&node->copies.incoming, span_of(&bytes));
    node_had_memory(node, !bytes.failed && !node->copies.incoming.failed);
    buffer_free(&bytes);
}

/* Returns false if the share may be in use, and the arbiter does not have it. */
static bool restore_share(struct node *node, struct message *orphan)
{
    struct reader claims = {.rest = orphan->claims};
    const char *name = take_claim_name(&claims, NULL);
    const struct home_entry *stated = entry_find(&node->home, orphan->id);
    if (node_knows_holds_on(node, name) || (stated && peers_find(node, stated->requester)))
        return true;

    struct home_entry *twin = entry_find_copied(&node->home, orphan->id, name);
    if (twin && request_token(arbiter_find(node->home.arbiter, twin->request)) >= orphan->token)
        return true;
    if (twin)
        entry_end(node, twin, CAUSE_CANCELLED);

    /* One hold sets a lock up at a time, and an orphan must not take that from a live one. */
    const struct resource *resource = arbiter_find_resource(node->home.arbiter, name);
    if (resource && resource_view(resource).is_being_set_up)
        orphan->terms.flags &= ~(uint64_t)TERMS_SETS_UP;
    struct failure failure;
    return entry_restore(node, &(struct peer){.id = only_loss(node)}, orphan, true, &failure) ||
           failure.kind == FAILURE_NO_HOLD;
}

bool copies_restore(struct node *node)
{
    bool has_all = only_loss(node) && !node->peers.lack_dead_holds;
    home_pause(node);
    struct reader reader = {.rest = span_of(&node->copies.incoming)};
    while (has_all && reader_has_more(&reader)) {
        struct message orphan;
        has_all = message_read(&orphan, take_span(&reader)) && restore_share(node, &orphan);
    }
    home_resume(node);
    node->peers.lack_dead_holds = !has_all;
    buffer_free(&node->copies.incoming);
    return has_all;
}

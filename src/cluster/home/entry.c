#include "cluster/home/entry.h"

#include <stdlib.h>

#include "cluster/home/duplicates.h"
#include "core/offer.h"

bool entry_restate(struct node *node, struct home_entry *entry, const struct peer *from,
                   const struct message *message)
{
    struct home *home = &node->home;
    const struct home_terms *terms = &message->terms;
    double priority = entry->spec.priority;
    if (entry->conversation != from->conversation || entry->attempt != message->attempt) {
        entry->told = (struct home_standing){0};
        entry->owes_standing |= terms->overdue != 0;
        entry->check = 0;
    }
    entry->requester = from->id;
    entry->conversation = from->conversation;
    entry->attempt = message->attempt;
    entry->asked_us = node->now_us - terms->waited_us;
    entry->start_us = time_after_us(node->now_us, terms->start_in_us);
    home->open_count -= entry_is_open(entry);
    entry->terms = *terms;
    home->open_count += entry_is_open(entry);
    home->has_changed = true;
    duplicates_file(node, entry, terms->nonce);

    bool had_memory = span_copy(&entry->options, message->options) &&
                      span_copy(&entry->wants, message->wants) &&
                      span_copy(&entry->blocks, message->blocks);
    entry->spec = take_options(&(struct reader){.rest = span_of(&entry->options)});

    /* The front has applied `top-priority` already. */
    if (entry->request && entry->spec.priority != priority)
        arbiter_set_priority_as_admin(home->arbiter, entry->request, entry->spec.priority, NULL);
    return node_had_memory(node, had_memory);
}

struct home_entry *entry_open(struct node *node, const struct peer *from,
                              const struct message *message)
{
    struct reader claims = {.rest = message->claims};
    struct home_entry *entry = entry_create(
        node, message->id, message->kind == MESSAGE_ORPHAN ? take_claim_name(&claims, NULL) : NULL);
    if (!entry)
        return NULL;

    entry->client = arbiter_connect(node->home.arbiter, &message->identity, NULL);
    entry->owes_standing = message->terms.nonce != 0;
    bool is_open =
        node_had_memory(node, entry->client != NULL) && entry_restate(node, entry, from, message);
    return is_open ? entry : NULL;
}

static bool names_group(const struct claims *claims)
{
    for (size_t i = 0; i < claims->count; i++)
        if (group_may_write(claims->items[i].group))
            return true;
    return false;
}

struct request_spec entry_spec(struct home_entry *entry, const struct claims *claims)
{
    struct request_spec spec = entry->spec;
    spec.claims = claims->items;
    spec.claim_count = claims->count;
    spec.wait_us = entry->terms.flags & TERMS_TRYING ? 0 : FOREVER;
    spec.can_set_up = entry->terms.flags & TERMS_SETS_UP && (spec.cleans || names_group(claims));
    spec.front_id = entry->id;
    spec.context = entry;
    return spec;
}

bool entry_restore(struct node *node, const struct peer *from, const struct message *message,
                   bool is_certain, struct failure *failure)
{
    struct home_entry *entry = entry_open(node, from, message);
    struct claims shares;
    if (!entry || !node_had_memory(node, span_copy(&entry->shares, message->claims) &&
                                             claims_read(message->claims, &shares)))
        return fail_memory(failure);

    struct request_spec spec = entry_spec(entry, &shares);
    struct past_hold past = {.id = LARGEST_NUMBER + ++node->home.restored_count,
                             .token = message->token,
                             .held_us = message->terms.waited_us,
                             .left_us = FOREVER,
                             .warned = message->terms.flags & TERMS_IS_WARNED ? CAUSE_REVOKED
                                                                              : CAUSE_NONE,
                             .must_set_up = spec.can_set_up,
                             .is_stored = is_certain};
    entry->is_told = true;
    entry_set_state(node, entry, ENTRY_HELD);
    bool is_restored = arbiter_restore(node->home.arbiter, entry->client, &spec, &past, failure);
    if (is_restored)
        entry->request = past.id;
    else if (node_had_memory(node, failure->kind != FAILURE_MEMORY))
        entry_refuse(node, entry, CAUSE_OUTRANKED, failure->text);
    free(shares.items);
    return is_restored;
}

void entry_end(struct node *node, struct home_entry *entry, enum cause cause)
{
    uint64_t request = entry->request;
    entry->request = 0;
    if (request && cause == CAUSE_FAILED)
        arbiter_note_failure(node->home.arbiter, request);
    else if (request && cause == CAUSE_CANCELLED)
        arbiter_note_unused(node->home.arbiter, request);
    if (request)
        arbiter_release(node->home.arbiter, request,
                        cause == CAUSE_DISCONNECTED ? cause : CAUSE_RELEASED, NULL);
    if (entry->client)
        arbiter_drop_client(node->home.arbiter, entry->client);
    duplicates_file(node, entry, 0);
    entry_free(&node->home, entry);
}

void entry_refuse(struct node *node, struct home_entry *entry, enum cause cause, const char *text)
{
    entry_tell(node, entry,
               &(struct message){.kind = MESSAGE_REFUSE, .cause = cause, .text = text});
    entry_end(node, entry, CAUSE_RELEASED);
}

#include "cluster/home/rebuild.h"

#include <stdlib.h>

#include "cluster/home/copies.h"
#include "cluster/home/entry.h"
#include "cluster/home/home.h"
#include "core/broker.h"
#include "core/offer.h"

enum {
    LONGEST_PAUSE_US = 100000 /* after new definitions, in case a link breaks just then */
};

static bool is_orphan(const struct node *node, const struct home_entry *entry)
{
    return !roster_find(&node->epoch->roster, entry->requester);
}

/* An offer that the requester was told of may have been used, and nobody will say how that went. */
static enum cause cause_of_silent_end(const struct home_entry *entry)
{
    return entry->is_told ? CAUSE_FAILED : CAUSE_CANCELLED;
}

/* ---- Holds that are stated ---- */

struct sub_token_search {
    const struct node *node;
    uint64_t token;
    struct home_entry *found;
};

static void match_sub_token(void *context, const struct request *holder)
{
    struct sub_token_search *search = context;
    struct home_entry *entry = entry_of(holder);
    if (entry_is_sub_token(entry) && request_token(holder) == search->token &&
        is_orphan(search->node, entry))
        search->found = entry;
}

/* The sub-token of a departed node, under which that node granted the hold that is now stated. */
static struct home_entry *find_sub_token(const struct node *node, const struct message *message)
{
    struct reader reader = {.rest = message->claims};
    const struct resource *resource =
        arbiter_find_resource(node->home.arbiter, take_claim_name(&reader, NULL));
    struct sub_token_search search = {node, message->token, NULL};
    if (resource)
        resource_visit_holders(resource, match_sub_token, &search);
    return search.found;
}

/* A home that knows every hold on a resource need take nobody's word for one. */
static bool is_credible(const struct node *node, const struct message *hold,
                        const struct home_entry *known)
{
    for (struct reader reader = {.rest = hold->claims}; reader_has_more(&reader);) {
        const char *name = take_claim_name(&reader, NULL);
        if (node_knows_holds_on(node, name) && !entry_find_copied(&node->home, hold->id, name) &&
            !(known && claims_name(span_of(&known->shares), name)))
            return false;
    }
    return true;
}

static bool is_one_seat(const struct node *node, const struct home_entry *sub_token)
{
    struct reader reader = {.rest = span_of(&sub_token->shares)};
    const struct definition *definition =
        catalog_find(&node->epoch->catalog, take_claim_name(&reader, NULL));
    return definition && definition->seats;
}

/* Ends the entries that stood in for the hold while only a copy spoke for it. Returns whether there
 * were any. */
static bool end_copied_shares(struct node *node, const struct message *hold)
{
    bool had_any = false;
    for (struct reader reader = {.rest = hold->claims}; reader_has_more(&reader);) {
        struct home_entry *copied =
            entry_find_copied(&node->home, hold->id, take_claim_name(&reader, NULL));
        had_any |= copied != NULL;
        if (copied)
            entry_end(node, copied, CAUSE_CANCELLED);
    }
    return had_any;
}

static void confirm(struct node *node, struct home_entry *entry, struct peer *from,
                    const struct message *message)
{
    struct request_view view = request_view(arbiter_find(node->home.arbiter, entry->request));
    bool may_take_riders = entry_is_sub_token(entry) && entry_is_open(entry);
    entry_set_state(node, entry, ENTRY_HELD);
    entry_restate(node, entry, from, message);
    entry->is_told = true;
    arbiter_accept_offer(node->home.arbiter, entry->request);
    if (may_take_riders) /* this is the last chance, since no waiter warns a held entry */
        entry_tell(node, entry, &(struct message){.kind = MESSAGE_WARN});
    struct hold_terms terms = {entry->spec.gives_way, entry->spec.max_us,
                               message->terms.flags & TERMS_IS_WARNED};
    if (view.warned == CAUSE_WANTED && !terms.is_warned)
        entry_tell(node, entry, &(struct message){.kind = MESSAGE_DISPLACE});
    arbiter_set_terms(node->home.arbiter, entry->request, terms);
    if (!(message->terms.flags & TERMS_IS_RECLAIMED))
        broker_vouch(node->home.arbiter, entry->request);
    if (message->terms.flags & TERMS_HAS_FAILED)
        arbiter_note_failure(node->home.arbiter, entry->request);
    if (message->terms.flags & TERMS_ABANDONS_SET_UP)
        arbiter_abandon_set_up(node->home.arbiter, entry->request);
    else if (view.must_set_up && !(message->terms.flags & TERMS_SETS_UP))
        arbiter_ready(node->home.arbiter, entry->request, NULL);
}

/* Gives back what the hold no longer states, so that only that counts as having been used. */
static void release_unstated_shares(struct node *node, struct home_entry *entry,
                                    const struct message *hold)
{
    struct arbiter *arbiter = node->home.arbiter;
    uint64_t request = entry->request;
    entry->request = 0; /* so that nobody is refused if nothing is left */
    arbiter_accept_offer(arbiter, request);
    if (hold->terms.flags & TERMS_HAS_FAILED)
        arbiter_note_failure(arbiter, request);
    for (struct reader reader = {.rest = span_of(&entry->shares)}; reader_has_more(&reader);) {
        const char *name = take_claim_name(&reader, NULL);
        const struct definition *definition = catalog_find(&node->epoch->catalog, name);
        if (definition && definition->clean && !claims_name(hold->claims, name))
            arbiter_release_part(arbiter, request, &name, 1, NULL);
    }
    entry->request = request;
}

/* A hold may have several shares of one counter, and those cannot be given back one by one. */
static bool keeps_share_of_counter(const struct node *node, struct span stated, const char *name)
{
    const struct definition *definition = catalog_find(&node->epoch->catalog, name);
    return !(definition && definition->member_count) && claims_name(stated, name);
}

/* Adds to `gone` the name of each known share that the hold leaves out. Returns false if the hold
 * states anything but the other known shares, in their order. */
static bool find_given_back(const struct node *node, struct span known, struct span stated,
                            struct buffer *gone)
{
    struct span rest = stated;
    for (struct reader reader = {.rest = known}; reader_has_more(&reader);) {
        struct span share;
        const char *name = take_claim_name(&reader, &share);
        if (share.length <= rest.length && memcmp(share.bytes, rest.bytes, share.length) == 0)
            rest = (struct span){rest.bytes + share.length, rest.length - share.length};
        else if (keeps_share_of_counter(node, stated, name))
            return false;
        else
            buffer_add(gone, &name, sizeof name);
    }
    return rest.length == 0;
}

/* The rest of the hold stays as it is in the arbiter, which would take its end for a release.
 * Returns false, having done nothing, unless the hold states just a part of its known shares. */
static bool confirm_part(struct node *node, struct home_entry *entry, struct peer *from,
                         const struct message *hold)
{
    struct buffer gone = {0};
    bool is_part = hold->claims.length &&
                   find_given_back(node, span_of(&entry->shares), hold->claims, &gone) &&
                   node_had_memory(node, !gone.failed);
    if (is_part) {
        home_pause(node);
        confirm(node, entry, from, hold);
        arbiter_release_part(node->home.arbiter, entry->request, (const char **)gone.bytes,
                             gone.length / sizeof(char *), NULL);
        node_had_memory(node, span_copy(&entry->shares, hold->claims));
        home_resume(node);
    }
    buffer_free(&gone);
    return is_part;
}

void home_on_hold(struct node *node, struct peer *from, const struct message *message)
{
    struct home_entry *entry = entry_find(&node->home, message->id);
    bool is_granted = entry && entry->state >= ENTRY_OFFERED;
    if (is_granted && span_equals(span_of(&entry->shares), message->claims)) {
        confirm(node, entry, from, message);
        return;
    }
    if (is_granted && confirm_part(node, entry, from, message))
        return;

    struct home_entry *sub_token = is_granted ? NULL : find_sub_token(node, message);
    if (!is_credible(node, message, is_granted ? entry : sub_token)) {
        peers_send(node, from->id,
                   &(struct message){.kind = MESSAGE_REFUSE,
                                     .id = message->id,
                                     .attempt = message->attempt,
                                     .cause = CAUSE_OUTRANKED});
        return;
    }
    home_pause(node);
    bool is_certain = is_granted || !(message->terms.flags & TERMS_IS_RECLAIMED) ||
                      (sub_token && sub_token->share_key);
    if (is_granted)
        release_unstated_shares(node, entry, message);
    if (entry)
        entry_end(node, entry, CAUSE_CANCELLED);
    if (sub_token && is_one_seat(node, sub_token))
        entry_end(node, sub_token, CAUSE_RELEASED);
    is_certain |= end_copied_shares(node, message);
    struct failure failure;
    entry_restore(node, from, message, is_certain, &failure);
    home_resume(node);
}

/* ---- A new epoch ---- */

static bool stays(const struct node *node, const struct epoch *former, const char *name)
{
    return epoch_home(node->epoch, name)->id == node->self &&
           !catalogs_differ_on(&former->catalog, &node->epoch->catalog, name);
}

static void trim(struct node *node, struct home_entry *entry, const struct epoch *former)
{
    struct buffer kept = {0}, gone = {0}, moved = {0};
    for (struct reader reader = {.rest = span_of(&entry->shares)}; reader_has_more(&reader);) {
        struct span share;
        const char *name = take_claim_name(&reader, &share);
        bool is_kept = stays(node, former, name);
        buffer_add(is_kept ? &kept : &moved, share.bytes, share.length);
        if (!is_kept)
            buffer_add(&gone, &name, sizeof name);
    }
    if (node_had_memory(node, !kept.failed && !gone.failed && !moved.failed) && gone.length) {
        copies_keep_moved(node, entry, span_of(&moved));
        if (kept.length == 0) {
            entry_end(node, entry, CAUSE_RELEASED);
        } else {
            arbiter_release_part(node->home.arbiter, entry->request, (const char **)gone.bytes,
                                 gone.length / sizeof(char *), NULL);
            span_copy(&entry->shares, span_of(&kept));
        }
    }
    buffer_free(&kept);
    buffer_free(&gone);
    buffer_free(&moved);
}

static bool has_moved_away(void *context, const char *name)
{
    const struct node *node = context;
    return epoch_home(node->epoch, name)->id != node->self;
}

static bool all_stay(const struct node *node, const struct home_entry *entry,
                     const struct epoch *former)
{
    for (struct reader reader = {.rest = span_of(&entry->claims)}; reader_has_more(&reader);)
        if (!stays(node, former, take_claim_name(&reader, NULL)))
            return false;
    return true;
}

void home_enter(struct node *node, const struct epoch *former)
{
    bool is_alike = !former || epochs_place_alike(former, node->epoch);

    /* New definitions may change the limits and priorities of waiters, which their fronts work
     * out. So no waiter is chosen until all have been stated again. */
    if (former && !catalogs_define_alike(&former->catalog, &node->epoch->catalog))
        node->home.pause_ends_us = node->now_us + LONGEST_PAUSE_US;
    LIST_EACH (entry, &node->home.entries, struct home_entry, link) {
        if (entry->is_told && !is_alike)
            trim(node, entry, former);
        else if (!entry->is_told &&
                 (is_orphan(node, entry) || !(is_alike || all_stay(node, entry, former))))
            entry_end(node, entry, CAUSE_CANCELLED);
    }
    if (!is_alike) /* another group may use a lock before its home moves back */
        arbiter_forget_set_ups(node->home.arbiter, has_moved_away, node);
}

static bool is_any(void *context, const char *name)
{
    (void)context, (void)name;
    return true;
}

/* Only a pool's home learns which members are clean, so every other node takes them for dirty. */
void home_forget_cleaning(struct node *node, bool is_joining)
{
    arbiter_forget_cleaning(node->home.arbiter, is_joining ? is_any : has_moved_away, node);
}

/* ---- Requesters that come and go ---- */

void home_lose_touch(struct node *node, node_id requester)
{
    node->home.has_changed = true;
    home_pause(node);
    LIST_EACH (entry, &node->home.entries, struct home_entry, link)
        if (entry->requester == requester && !entry->is_told)
            entry_end(node, entry, CAUSE_CANCELLED);
    home_resume(node);
}

void home_forget_unstated(struct node *node, const struct peer *requester)
{
    LIST_EACH (entry, &node->home.entries, struct home_entry, link)
        if (entry->requester == requester->id && entry->conversation != requester->conversation)
            entry_end(node, entry, cause_of_silent_end(entry));
}

static int longest_wait_first(const void *left, const void *right)
{
    const struct home_entry *a = *(struct home_entry *const *)left,
                            *b = *(struct home_entry *const *)right;
    if (a->asked_us != b->asked_us)
        return a->asked_us < b->asked_us ? -1 : 1;
    return a->id < b->id ? -1 : 1;
}

/* A copy may be of what was never granted, or has been released, so it drains nothing. */
static enum cause cause_of_orphan_end(const struct home_entry *entry)
{
    return entry->state == ENTRY_HELD && !entry->share_key ? CAUSE_DISCONNECTED
                                                           : cause_of_silent_end(entry);
}

void home_settle(struct node *node)
{
    LIST_EACH (entry, &node->home.entries, struct home_entry, link)
        if (is_orphan(node, entry) && !roster_awaits(&node->epoch->roster, entry->requester))
            entry_end(node, entry, cause_of_orphan_end(entry));

    if (!node->is_settled)
        return;
    struct buffer parked = {0};
    LIST_EACH (entry, &node->home.entries, struct home_entry, link)
        if (entry->state == ENTRY_PARKED)
            buffer_add(&parked, &entry, sizeof(struct home_entry *));
    size_t count =
        node_had_memory(node, !parked.failed) ? parked.length / sizeof(struct home_entry *) : 0;
    if (count)
        qsort(parked.bytes, count, sizeof(struct home_entry *), longest_wait_first);
    home_pause(node);
    for (size_t i = 0; i < count; i++)
        home_submit(node, ((struct home_entry **)parked.bytes)[i]);
    home_resume(node);
    buffer_free(&parked);
}

/* What a node keeps as a home: an arbiter, and an *entry* for each home request that it has been
 * sent. An entry is a request in that arbiter, of a client of its own. */
#pragma once

#include "base/table.h"
#include "base/timers.h"
#include "cluster/state/peers.h"

enum entry_state {
    ENTRY_PARKED, /* not before the arbiter until the node is settled, or its duplicate is gone */
    ENTRY_WAITING,
    ENTRY_OFFERED,
    ENTRY_HELD,
};

struct home_entry {
    struct table_link by_id, by_nonce;
    struct list_link link, among_watched;
    struct timer timer;
    uint64_t id, attempt;
    uint64_t share_key; /* 0, unless the entry is one share from a copy; see home/copies.h */
    uint64_t nonce;     /* that the entry is filed under, or 0 */
    node_id requester;
    uint64_t conversation; /* in which the requester last stated it */
    enum entry_state state;
    int64_t since_us; /* when the entry came to that state */
    int64_t asked_us; /* when its request began to wait */

    struct client *client;
    uint64_t request;     /* its id in the arbiter, or 0 */
    uint64_t seniority;   /* the first such id, which a later request in the arbiter goes on from */
    uint32_t past_passes; /* of the request that this one replaces */

    struct home_terms terms;
    int64_t start_us;         /* `terms.start_in_us` by this node's clock */
    struct request_spec spec; /* without claims; it points into `options` */
    struct buffer options, claims, shares, wants, blocks;

    uint64_t offered_epoch;
    bool is_told;   /* the offer has been sent, so it may be in use */
    bool is_warned; /* MESSAGE_WARN has been sent for the offer */

    struct home_standing told; /* in the last MESSAGE_QUEUED */
    bool owes_standing;        /* the requester expects one, even if nothing has changed */
    uint32_t told_passes;      /* in the last MESSAGE_PASSED */
    bool is_reserving;         /* as of the last look */

    uint64_t check;          /* for TERMS_TRYING: the number of its MESSAGE_CHECK, or 0 */
    size_t unanswered_count; /* of that check */
};

struct home {
    struct arbiter *arbiter;
    struct estimator *estimator; /* NULL until it is asked for */
    struct table by_id, by_nonce;
    struct list entries;
    struct tree timers;
    struct list watched; /* waiters whose standing may change with any event here */
    bool has_changed;    /* since those were last looked at */
    size_t open_count;   /* see entry_is_open() */
    uint64_t last_check, restored_count;
    int64_t pause_ends_us; /* unless the node settles sooner; see home_enter() */
};

static inline bool entry_is_sub_token(const struct home_entry *entry)
{
    return entry->id & SUB_TOKEN_BIT;
}

/* Whether the entry is to be warned when a waiter wants what it has: it is a sub-token, or an offer
 * that may or may not have become a hold. */
static inline bool entry_is_open(const struct home_entry *entry)
{
    return entry->state == ENTRY_OFFERED && !entry->is_warned &&
           (entry->terms.flags & TERMS_SPANS || entry_is_sub_token(entry));
}

static inline struct home_entry *entry_of(const struct request *request)
{
    return request_view(request).context;
}

/* Between these two the arbiter grants nothing, so several changes act as one. */
void home_pause(struct node *node);
void home_resume(struct node *node);

void entries_init(struct home *home);
struct home_entry *entry_find(const struct home *home, uint64_t id);

/* The entry for the share `name` of the request `id` that was made from a copy, or NULL. */
struct home_entry *entry_find_copied(const struct home *home, uint64_t id, const char *name);

/* `copied_name` is NULL, except for such an entry. Returns NULL when memory is short, and then the
 * node has given up. */
struct home_entry *entry_create(struct node *node, uint64_t id, const char *copied_name);
void entry_free(struct home *home, struct home_entry *entry);

void entry_set_state(struct node *node, struct home_entry *entry, enum entry_state state);

/* Has home_run() look at the entry, by `due_us` at the latest. */
void entry_remind(struct node *node, struct home_entry *entry, int64_t due_us);

/* Sends the entry's requester a message about it. Returns false, having sent nothing, if the
 * requester has not stated the entry in this conversation. */
bool entry_tell(struct node *node, const struct home_entry *entry, struct message *message);

/* Sends MESSAGE_QUEUED, unless the requester knows that standing already. */
void entry_tell_standing(struct node *node, struct home_entry *entry,
                         struct home_standing standing);

#include "cluster/home/standing.h"

#include "core/offer.h"

enum {
    SHORTEST_PAUSE_US = 1000, /* between looks at a nested waiter */
    LONGEST_PAUSE_US = 250000,
    SUSPICION_US = 1000000, /* after which a nested waiter may be in anyone's way */
    CHECK_US = 1000000,     /* for a check to be answered */
};

/* One look at an entry, and the context of the visits that it makes. */
struct review {
    struct node *node;
    struct home_entry *entry;
    const struct request *request;
    bool goes_ahead; /* of what is reserved */
};

/* ---- Sub-tokens, and offers that may be in use ---- */

static void warn_if_open(struct node *node, struct home_entry *entry)
{
    if (!entry_is_open(entry))
        return;
    node->home.open_count--;
    entry->is_warned = true;
    entry_tell(node, entry, &(struct message){.kind = MESSAGE_WARN});
}

/* Only a waiter that spans homes, or does not wait, needs to know whether an offer is in use. */
static void warn_holder(void *context, const struct request *holder)
{
    const struct review *review = context;
    uint64_t flags = review->entry->terms.flags;
    struct home_entry *entry = entry_of(holder);
    if (entry_is_sub_token(entry) ||
        (flags & (TERMS_SPANS | TERMS_TRYING) && !(flags & TERMS_WAITS_ELSEWHERE)))
        warn_if_open(review->node, entry);
}

/* ---- Nested waiters: a reservation must never cause a deadlock ---- */

/* Whether `other` may have to wait until `nested` has been granted. Chains of waits that the keys
 * miss are broken by age. That takes ever longer as `other` ages, so `other` does not starve. */
static bool stands_in_way(const struct node *node, const struct home_entry *nested,
                          const struct home_entry *other)
{
    int64_t waited_us = node->now_us - nested->asked_us;
    return keys_meet(span_of(&nested->blocks), span_of(&other->wants)) ||
           (waited_us >= SUSPICION_US && 2 * waited_us >= node->now_us - other->asked_us);
}

static void find_stuck_reservation(void *context, const struct request *rival)
{
    struct review *review = context;
    struct request_view view = request_view(rival);
    review->goes_ahead |= view.is_reserving && rival != review->request &&
                          stands_in_way(review->node, review->entry, view.context);
}

static void go_ahead_if_needed(struct review *review)
{
    struct node *node = review->node;
    int64_t pause_us = LARGER(node->now_us - review->entry->since_us, SHORTEST_PAUSE_US);
    entry_remind(node, review->entry, node->now_us + SMALLER(pause_us, LONGEST_PAUSE_US));
    request_visit_rivals(review->request, find_stuck_reservation, review);
    if (review->goes_ahead)
        arbiter_grant_ahead(node->home.arbiter, review->entry->request);
}

/* ---- What is in a waiter's way ---- */

static bool reserved_earlier(const struct home_entry *a, const struct home_entry *b)
{
    return a->terms.overdue && (!b->terms.overdue || a->terms.overdue < b->terms.overdue ||
                                (a->terms.overdue == b->terms.overdue && a->id < b->id));
}

/* Two requests may each be offered what the other needs. Every home gives the same answer here, so
 * exactly one of the two gives its offers back. */
static bool wins_race(const struct home_entry *a, const struct home_entry *b)
{
    if (a->terms.overdue || b->terms.overdue)
        return reserved_earlier(a, b);
    if (a->spec.priority != b->spec.priority)
        return a->spec.priority > b->spec.priority;
    return a->terms.arrival_us != b->terms.arrival_us ? a->terms.arrival_us < b->terms.arrival_us
                                                      : a->id < b->id;
}

/* An offer whose requester cannot be asked counts as a hold. */
static bool is_hold(void *context, const struct request *holder)
{
    const struct review *review = context;
    const struct home_entry *entry = entry_of(holder);
    if (entry->state != ENTRY_OFFERED || !(entry->terms.flags & TERMS_SPANS))
        return true;
    const struct peer *requester = peers_find(review->node, entry->requester);
    return !requester || requester->conversation != entry->conversation;
}

static bool is_hold_or_winner(void *context, const struct request *holder)
{
    const struct review *review = context;
    return is_hold(context, holder) || wins_race(entry_of(holder), review->entry);
}

static enum obstacle find_obstacle(struct review *review)
{
    struct node *node = review->node;
    struct arbiter *arbiter = node->home.arbiter;
    const char *name =
        request_obstacle(arbiter, review->request, is_hold, review, review->goes_ahead);
    if (name) {
        const struct definition *definition = catalog_find(&node->epoch->catalog, name);
        return definition && definition->order != ORDER_FAIR ? OBSTACLE_ORDERED_HOLD
                                                             : OBSTACLE_HOLD;
    }
    return request_obstacle(arbiter, review->request, is_hold_or_winner, review, review->goes_ahead)
               ? OBSTACLE_OFFER
               : OBSTACLE_NONE;
}

/* ---- Reservations ---- */

/* A reservation that may be waiting for the entry's own outer holds is no reason to stand back. */
static bool has_earlier_reservation(const struct node *node, const struct home_entry *entry)
{
    LIST_EACH (other, &node->home.watched, struct home_entry, among_watched)
        if (other->is_reserving && reserved_earlier(other, entry) &&
            !(entry->blocks.length && stands_in_way(node, entry, other)))
            return true;
    return false;
}

/* Two requests may each reserve what the other needs. In any such cycle some request waits at a
 * home where an earlier one reserves, and that request is told to reserve nothing elsewhere. */
static void weigh_reservation(struct review *review, struct home_standing *standing)
{
    struct node *node = review->node;
    struct home_entry *entry = review->entry;
    bool is_reserving = request_view(review->request).is_reserving;
    node->home.has_changed |= is_reserving != entry->is_reserving;
    entry->is_reserving = is_reserving;

    if (is_reserving && request_has_first_call(node->home.arbiter, review->request)) {
        standing->reservation = RESERVATION_MADE;
        standing->start_us = request_start_here_us(node->home.arbiter, review->request);
    } else if (entry->terms.overdue && !(entry->terms.flags & TERMS_CANNOT_RESERVE) &&
               !review->goes_ahead &&
               (entry->told.reservation == RESERVATION_BEHIND ||
                has_earlier_reservation(node, entry))) {
        standing->reservation = RESERVATION_BEHIND;
    } else if (is_reserving) {
        standing->reservation = RESERVATION_MADE;
        standing->start_us = FOREVER;
    }
}

/* ---- Waiters whose wait has passed ---- */

static void check_holder(void *context, const struct request *holder)
{
    const struct review *review = context;
    struct home_entry *entry = review->entry;
    struct peer *peer = peers_find(review->node, entry_of(holder)->requester);
    if (peer && peer->conversation && peer->last_check != entry->check) {
        peer->last_check = entry->check;
        entry->unanswered_count++;
        peers_send(
            review->node, peer->id,
            &(struct message){.kind = MESSAGE_CHECK, .id = entry->id, .attempt = entry->check});
    }
}

/* A hold in the waiter's way may have been released already, and the answer to a check comes after
 * that news. An offer in its way is about to be accepted or declined. */
static void refuse_if_busy(struct review *review, enum obstacle obstacle)
{
    struct node *node = review->node;
    struct home_entry *entry = review->entry;
    if (!entry->check) {
        entry->check = ++node->home.last_check;
        entry->unanswered_count = 0;
        entry->since_us = node->now_us;
        request_visit_holders(review->request, check_holder, review);
    }
    bool is_sure = obstacle >= OBSTACLE_HOLD && entry->unanswered_count == 0;
    if (is_sure || node->now_us >= entry->since_us + CHECK_US)
        arbiter_end_wait(node->home.arbiter, entry->request);
    else
        entry_remind(node, entry, entry->since_us + CHECK_US);
}

void standing_on_checked(struct node *node, struct peer *from, const struct message *message)
{
    (void)from;
    struct home_entry *entry = entry_find(&node->home, message->id);
    if (entry && entry->state == ENTRY_WAITING && entry->check == message->attempt &&
        entry->unanswered_count && --entry->unanswered_count == 0)
        entry_remind(node, entry, node->now_us);
}

/* ---- The review ---- */

static void review_waiter(struct review *review)
{
    struct node *node = review->node;
    struct home_entry *entry = review->entry;
    bool spans = entry->terms.flags & TERMS_SPANS;
    bool waits_here = !(entry->terms.flags & TERMS_WAITS_ELSEWHERE);
    bool is_trying = waits_here && entry->terms.flags & TERMS_TRYING;
    enum obstacle obstacle =
        is_trying || (spans && waits_here) ? find_obstacle(review) : OBSTACLE_NONE;

    struct home_standing standing = {0};
    if (spans) {
        standing.obstacle =
            entry->told.obstacle > OBSTACLE_OUTAGE ? entry->told.obstacle : obstacle;
        weigh_reservation(review, &standing);
    }
    entry_tell_standing(node, entry, standing);

    bool is_undecided =
        is_trying ? obstacle < OBSTACLE_HOLD : spans && waits_here && !standing.obstacle;
    bool is_in_line = entry->terms.overdue && !(entry->terms.flags & TERMS_CANNOT_RESERVE) &&
                      !standing.reservation;
    list_remove(&node->home.watched, &entry->among_watched);
    if (is_undecided || is_in_line || entry->is_reserving)
        list_append(&node->home.watched, &entry->among_watched);
    if (is_trying)
        refuse_if_busy(review, obstacle);
}

void standing_review(struct node *node, struct home_entry *entry)
{
    struct review review = {node, entry, arbiter_find(node->home.arbiter, entry->request), false};
    if (entry->state != ENTRY_WAITING) {
        if (entry_is_sub_token(entry) && request_has_rivals(review.request))
            warn_if_open(node, entry);
        return;
    }
    if (node->home.open_count)
        request_visit_holders(review.request, warn_holder, &review);
    if (entry->blocks.length)
        go_ahead_if_needed(&review);
    if (entry->state == ENTRY_WAITING)
        review_waiter(&review);
}

#include "cluster/home/home.h"

#include "base/memory.h"
#include "base/text.h"
#include "cluster/home/duplicates.h"
#include "cluster/home/entry.h"
#include "cluster/home/standing.h"
#include "cluster/membership/edits.h"
#include "core/estimate.h"
#include "core/offer.h"
#include "core/seniority.h"

/* ---- What the arbiter does ---- */

static void tell_offer(struct node *node, struct home_entry *entry, const struct request *offer)
{
    struct request_view view = request_view(offer);
    uint64_t flags = (view.must_set_up ? entry->terms.flags & TERMS_SETS_UP : 0) |
                     (request_offer_needs_answer(offer) ? TERMS_CONFIRMS : 0);
    entry->is_told |= entry_tell(node, entry,
                                 &(struct message){.kind = MESSAGE_OFFER,
                                                   .token = view.token,
                                                   .terms.flags = flags,
                                                   .claims = span_of(&entry->shares)});
}

static void make_offer(struct node *node, struct home_entry *entry, const struct request *offer)
{
    buffer_truncate(&entry->shares, 0);
    request_visit_shares(offer, put_claim, &entry->shares);
    if (!node_had_memory(node, !entry->shares.failed))
        return;
    entry->is_warned = request_offer_needs_answer(offer);
    entry->owes_standing = false;
    entry->offered_epoch = node_epoch(node);
    entry_set_state(node, entry, ENTRY_OFFERED);
    tell_offer(node, entry, offer);
}

static void note_waiting(struct node *node, struct home_entry *entry, const struct request *waiter)
{
    entry_remind(node, entry, node->now_us);
    uint32_t passes = entry->terms.flags & TERMS_SPANS ? request_view(waiter).passes : 0;
    if (passes <= LARGER(entry->told_passes, entry->terms.passes))
        return;
    entry->told_passes = passes;
    const struct request *offer = request_passing_offer(node->home.arbiter, waiter);
    entry_tell(node, entry,
               &(struct message){.kind = MESSAGE_PASSED,
                                 .passer = offer ? entry_of(offer)->id : 0,
                                 .terms.passes = passes});
}

static void observe(void *context, const struct effect *effect)
{
    struct node *node = context;
    struct home_entry *entry = effect->request ? entry_of(effect->request) : NULL;
    if (!entry)
        return;

    if (effect->kind == EFFECT_DRAINED) {
        edits_keep_drain(node, effect);
    } else if (effect->kind == EFFECT_WAITING || effect->kind == EFFECT_GRANTED) {
        entry->request = request_id(effect->request);
        entry->seniority = entry->seniority ?: entry->request;
        if (effect->kind == EFFECT_GRANTED)
            make_offer(node, entry, effect->request);
        else
            note_waiting(node, entry, effect->request);
    } else if (effect->kind == EFFECT_WARNED && effect->cause == CAUSE_WANTED) {
        entry_tell(node, entry, &(struct message){.kind = MESSAGE_DISPLACE});
    } else if ((effect->kind == EFFECT_REFUSED || effect->kind == EFFECT_ENDED) && entry->request) {
        entry->request = 0;
        entry_refuse(node, entry, effect->cause, effect->failure ? effect->failure->text : NULL);
    }
}

/* ---- What the requesters ask ---- */

static bool may_offer(const struct node *node, const struct home_entry *entry)
{
    if (node->is_settled)
        return true;
    for (struct reader reader = {.rest = span_of(&entry->claims)}; reader_has_more(&reader);)
        if (!node_knows_holds_on(node, take_claim_name(&reader, NULL)))
            return false;
    return true;
}

static struct elsewhere elsewhere_of(const struct home_entry *entry)
{
    return (struct elsewhere){.is_waiting = entry->terms.flags & TERMS_WAITS_ELSEWHERE,
                              .is_overdue = entry->terms.overdue != 0,
                              .cannot_reserve = entry->terms.flags & TERMS_CANNOT_RESERVE,
                              .start_us = entry->start_us,
                              .passes = entry->terms.passes,
                              .patience = entry->terms.patience};
}

void home_submit(struct node *node, struct home_entry *entry)
{
    bool spans = entry->terms.flags & TERMS_SPANS;
    enum duplicate duplicate = duplicates_inquire(node, entry);
    if (duplicate == DUPLICATE_INQUIRED)
        return;
    if (duplicate || !may_offer(node, entry)) {
        entry_tell_standing(
            node, entry,
            (struct home_standing){.obstacle = spans ? OBSTACLE_OUTAGE : OBSTACLE_NONE});
        return;
    }

    struct claims claims;
    if (!node_had_memory(node, claims_read(span_of(&entry->claims), &claims)))
        return;
    struct request_spec spec = entry_spec(entry, &claims);
    struct past_wait past_wait = {entry->seniority, node->now_us - entry->asked_us,
                                  entry->past_passes};
    spec.past_wait = &past_wait;
    struct elsewhere elsewhere = elsewhere_of(entry);
    struct failure failure;
    entry_set_state(node, entry, ENTRY_WAITING);
    if (!arbiter_ask_for_offer(node->home.arbiter, entry->client, &spec, spans ? &elsewhere : NULL,
                               &failure))
        entry_refuse(node, entry,
                     failure.kind == FAILURE_IMPOSSIBLE ? CAUSE_IMPOSSIBLE : CAUSE_NONE,
                     failure.text);
    free(claims.items);
}

/* Whether the arbiter's request still serves for this ASK. An offer of an earlier epoch may be of
 * what has been drained, or has moved, since. */
static bool is_current(const struct node *node, const struct home_entry *entry,
                       const struct message *ask)
{
    struct request_spec asked = take_options(&(struct reader){.rest = ask->options});
    if (!span_equals(span_of(&entry->claims), ask->claims) || entry->spec.max_us != asked.max_us ||
        !text_equals(entry->spec.outer_members, asked.outer_members) ||
        (entry->terms.flags ^ ask->terms.flags) & TERMS_SPANS)
        return false;
    return entry->state <= ENTRY_WAITING ||
           (entry->state == ENTRY_OFFERED && entry->offered_epoch == node_epoch(node) &&
            (entry->attempt == ask->attempt || entry->terms.flags & TERMS_SPANS));
}

static void repeat_offer(struct node *node, struct home_entry *entry)
{
    const struct request *offer = arbiter_find(node->home.arbiter, entry->request);
    tell_offer(node, entry, offer);
    if (request_view(offer).warned == CAUSE_WANTED)
        entry_tell(node, entry, &(struct message){.kind = MESSAGE_DISPLACE});
    if (entry->is_warned)
        entry_tell(node, entry, &(struct message){.kind = MESSAGE_WARN});
}

static void ask_again(struct node *node, struct home_entry *entry, struct peer *from,
                      const struct message *ask)
{
    bool was_offered = entry->state == ENTRY_OFFERED;
    bool declines = was_offered && entry->attempt != ask->attempt;
    bool may_have_missed = entry->conversation != from->conversation;

    /* A new priority may bring an offer, which must not come before the other terms are known. */
    home_pause(node);
    entry_restate(node, entry, from, ask);
    struct elsewhere elsewhere = elsewhere_of(entry);
    if (declines) {
        entry->is_told = false;
        entry_set_state(node, entry, ENTRY_WAITING);
        node_had_memory(node, arbiter_decline_offer(node->home.arbiter, entry->request));
    }
    if (entry->state == ENTRY_WAITING)
        arbiter_set_elsewhere(node->home.arbiter, entry->request, &elsewhere);
    if (entry->state <= ENTRY_WAITING)
        entry_remind(node, entry, node->now_us);
    else if (may_have_missed)
        repeat_offer(node, entry);
    home_resume(node);
}

void home_on_ask(struct node *node, struct peer *from, const struct message *message)
{
    struct home_entry *entry = entry_find(&node->home, message->id);
    if (entry && is_current(node, entry, message)) {
        ask_again(node, entry, from, message);
        return;
    }

    /* The pause keeps what the former entry was offered from going to a junior meanwhile. */
    uint64_t seniority = entry ? entry->seniority : 0;
    const struct request *former = entry ? arbiter_find(node->home.arbiter, entry->request) : NULL;
    uint32_t passes = former ? request_view(former).passes : 0;
    bool is_replaced = entry != NULL;
    if (is_replaced) {
        home_pause(node);
        entry_end(node, entry, CAUSE_CANCELLED);
    }
    entry = entry_open(node, from, message);
    if (entry && node_had_memory(node, span_copy(&entry->claims, message->claims))) {
        entry->seniority = seniority;
        entry->past_passes = entry->told_passes = passes;
        home_submit(node, entry);
    }
    if (is_replaced)
        home_resume(node);
}

void home_on_release(struct node *node, struct peer *from, const struct message *message)
{
    struct home_entry *entry = entry_find(&node->home, message->id);
    if (!entry || entry->requester != from->id)
        return;
    if (message->cause != CAUSE_CANCELLED && entry->state == ENTRY_OFFERED)
        arbiter_accept_offer(node->home.arbiter, entry->request);
    entry_end(node, entry, message->cause);
}

/* ---- The home as a whole ---- */

bool home_init(struct node *node)
{
    struct home *home = &node->home;
    entries_init(home);
    duplicates_init(home, random_mix(node->random.state));
    home->arbiter = arbiter_create(&(struct arbiter_options){
        .seed = random_next(&node->random), .observe = observe, .context = node});
    if (home->arbiter)
        arbiter_advance(home->arbiter, node->now_us);
    return home->arbiter != NULL;
}

void home_free(struct home *home)
{
    estimator_destroy(home->estimator);
    arbiter_destroy(home->arbiter);
    LIST_EACH (entry, &home->entries, struct home_entry, link)
        entry_free(home, entry);
    table_free(&home->by_id);
    table_free(&home->by_nonce);
}

void home_run(struct node *node)
{
    struct home *home = &node->home;
    do {
        if (home->has_changed) {
            home->has_changed = false;
            LIST_EACH (entry, &home->watched, struct home_entry, among_watched)
                entry_remind(node, entry, node->now_us);
        }
        for (struct timer *due; (due = timers_take(&home->timers, node->now_us));) {
            struct home_entry *entry = CONTAINER(due, struct home_entry, timer);
            (entry->state == ENTRY_PARKED ? home_submit : standing_review)(node, entry);
        }
    } while (home->has_changed);
}

int64_t home_deadline_us(const struct node *node)
{
    int64_t arbiter_us = arbiter_deadline_us(node->home.arbiter);
    return SMALLER(arbiter_us, timers_next_us(&node->home.timers));
}

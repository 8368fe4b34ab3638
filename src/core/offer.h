/* For an arbiter that schedules only some of a request's claims, while other arbiters have the
 * rest.
 *
 * What such a request is granted here is an *offer*: it excludes others as a hold does, but until
 * it is accepted it passes nobody and counts as nobody's use. A declined offer is a waiter again,
 * with its seniority, its passes and its reservation. An offer that is released was never a hold.
 */
#pragma once

#include "core/view.h"

/* How a request stands at the other arbiters. */
struct elsewhere {
    bool is_waiting;     /* so it gets no offer here, but keeps its place, is passed and reserves */
    bool is_overdue;     /* so it is here too */
    bool cannot_reserve; /* so it reserves nothing here either, and is not passed */
    int64_t start_us;    /* the latest start of its reservation at all of them, or FOREVER */
    uint32_t passes;     /* at all of them together, this one included */
    uint32_t patience;   /* the least of all its resources, or 0 to leave that to each arbiter */
};

/* As arbiter_ask(), with `elsewhere` NULL if the request has no other claims and so takes what it
 * is granted. A request that does not wait still stays until arbiter_end_wait(), though no hold is
 * warned for it. For a waiter with other claims, EFFECT_WAITING comes again with each pass until it
 * is overdue, and whenever it begins to reserve. */
uint64_t arbiter_ask_for_offer(struct arbiter *arbiter, struct client *client,
                               const struct request_spec *spec, const struct elsewhere *elsewhere,
                               struct failure *failure);

/* Both do nothing unless `id` is an offer. Decline only under the definitions that the offer was
 * made under. If memory is short, that returns false and the request is gone. */
void arbiter_accept_offer(struct arbiter *arbiter, uint64_t id);
bool arbiter_decline_offer(struct arbiter *arbiter, uint64_t id);

/* These three do nothing unless `id` is a waiter. */
void arbiter_set_elsewhere(struct arbiter *arbiter, uint64_t id, const struct elsewhere *elsewhere);
void arbiter_end_wait(struct arbiter *arbiter, uint64_t id);

/* Grants the waiter if only what is reserved for others is in its way. Otherwise it becomes overdue
 * and reserves, even what they have reserved, so that no newcomer takes anything first. */
void arbiter_grant_ahead(struct arbiter *arbiter, uint64_t id);

/* Before a hold or an offer is released: its job has failed, or may have; or no job has had it.
 * These decide whether its members are dirty, and drain nothing. */
void arbiter_note_failure(struct arbiter *arbiter, uint64_t id);
void arbiter_note_unused(struct arbiter *arbiter, uint64_t id);

/* What a front says of a hold. Each of these may change after the grant. */
struct hold_terms {
    enum gives_way gives_way; /* one that has ended, and that nested holds keep, never does */
    int64_t max_us;           /* a nested hold may end with its parent; 0: no limit */
    bool is_warned;           /* so waiters count on its end; a warning dies with its front */
};
void arbiter_set_terms(struct arbiter *arbiter, uint64_t id, struct hold_terms terms);

/* The hold will never be ready, so the next of its group is to set up instead. */
void arbiter_abandon_set_up(struct arbiter *arbiter, uint64_t id);

/* The client goes with its last request, and none is ended. An observer may call this. */
void arbiter_drop_client(struct arbiter *arbiter, struct client *client);

typedef bool name_filter(void *context, const char *name);

/* The locks for which `lapses` is true are no longer set up. */
void arbiter_forget_set_ups(struct arbiter *arbiter, name_filter *lapses, void *context);

/* In the pools with `clean` for which `lapses` is true, every member is dirty. */
void arbiter_forget_cleaning(struct arbiter *arbiter, name_filter *lapses, void *context);

/* ---- Looking ---- */

/* Whether the request is an offer whose acceptance would pass a waiter or charge an account. */
bool request_offer_needs_answer(const struct request *request);

/* During the effect of a pass: the offer whose acceptance made it, or NULL for an ordinary grant.
 */
const struct request *request_passing_offer(const struct arbiter *arbiter,
                                            const struct request *waiter);

typedef bool request_filter(void *context, const struct request *request);

/* The name of a resource that would be in a waiter's way if there were only the holds for which
 * `stays` is true; or NULL. */
const char *request_obstacle(struct arbiter *arbiter, const struct request *waiter,
                             request_filter *stays, void *context, bool without_reservations);

/* Whether a reserving waiter waits only for holds, and for no earlier reservation. */
bool request_has_first_call(struct arbiter *arbiter, const struct request *waiter);

/* When a reserving waiter will have room here at the latest: FOREVER if unknown, 0 if now. */
int64_t request_start_here_us(struct arbiter *arbiter, const struct request *waiter);

/* Whether any waiter could use a share of this hold. */
bool request_has_rivals(const struct request *hold);

/* The holders of all that a waiter could use, and the waiters for it, that waiter among them. Some
 * may come twice. */
void request_visit_holders(const struct request *waiter, request_visitor *visit, void *context);
void request_visit_rivals(const struct request *waiter, request_visitor *visit, void *context);

/* An arbiter with a broker keeps its clients' requests, leases and nesting as ever, but hands out
 * no resource by itself: the broker gets them elsewhere, and says when a waiter has them. What a
 * nested request draws from its outer holds is still the arbiter's to give. The claims and shares
 * that are left are *brokered*. */
#pragma once

#include "core/view.h"

/* Something has happened to the request; `effect` is NULL if clients are not told of it. Like an
 * observer, the broker must put off any event. */
typedef void broker_notice(void *context, const struct request *request,
                           const struct effect *effect);

/* Ids may then take 64 bits, since tokens are the broker's. NULL takes the broker away. */
void broker_install(struct arbiter *arbiter, broker_notice *notice, void *context);

/* ---- Looking ---- */

/* Also finds a hold that has ended and lingers. */
const struct request *broker_find(const struct arbiter *arbiter, uint64_t id);

/* The hold that it is nested under, even one that has ended and lingers; or NULL. */
const struct request *broker_parent(const struct request *request);

/* Whether the hold's token, which is greater than that of `outer`, may be what a later hold that
 * inherits from `outer` has to reach. It must then be stored before its holder is told. */
bool broker_has_raised(const struct request *hold, const struct request *outer);

/* The members that a waiter's outer holds share, of the pools that it asks the broker for. Taking
 * one would count it twice. This adds a line for each, up to MOST_OUTER_MEMBERS. */
void broker_list_outer_members(const struct request *waiter, struct buffer *out);

/* Nor may a waiter preempt its own outer holds. This adds a line with the id of each that gives
 * way, up to MOST_OUTER_YIELDERS. */
void broker_list_outer_yielders(const struct request *waiter, struct buffer *out);

enum {
    MOST_OUTER_MEMBERS = 256,
    MOST_OUTER_YIELDERS = 256,
};

/* A waiter's brokered claims, or a hold's brokered shares; `visit` may be NULL. Returns how many.
 */
size_t broker_visit(const struct request *request, claim_visitor *visit, void *context);

/* Whether a waiter could have now what it draws from its outer holds. */
bool broker_inherited_fits(struct arbiter *arbiter, const struct request *waiter);

typedef const char *home_finder(void *context, const char *resource);

/* Fails unless one arbiter has all the members on which the waiter's `same` bears. */
bool broker_check_same(const struct request *waiter, home_finder *home_of, void *context,
                       struct failure *failure);

/* Whether the waiter's time has passed. It still waits, since only the broker can tell whether what
 * it asked for is busy. */
bool broker_is_overtime(const struct request *waiter);

bool broker_can_set_up(const struct request *waiter);
bool broker_is_nested(const struct request *waiter);

/* The holds that cannot end before the waiter is granted; some may come twice. */
void broker_visit_outer(const struct request *waiter, request_visitor *visit, void *context);

/* The key is the same for all of one client's requests, and for no others. A shared client has the
 * key that broker_share_client() gave it. */
uint64_t broker_client_key(const struct request *request);

/* What broker_share_client() was given, or 0. */
uint64_t broker_shared_key(const struct client *client);

/* The holds of each shared client whose key is wanted. */
void broker_visit_shared(const struct arbiter *arbiter, bool (*wants)(void *context, uint64_t key),
                         request_visitor *visit, void *context);

/* Whether arbiter_define() would succeed. */
bool broker_may_define(struct arbiter *arbiter, const struct definition_change *change,
                       struct failure *failure);

/* ---- Events ---- */

struct admission {
    const struct claim_spec *shares; /* of one pool, in the order of the claims */
    size_t share_count;
    uint64_t token;
    bool must_set_up;
};

/* Grants a waiter whose inherited resources fit, or refuses it if the shares do not meet its
 * claims. */
void broker_admit(struct arbiter *arbiter, uint64_t id, const struct admission *admission);

/* The first does nothing unless `id` is a waiter, and the second unless it is a hold. With no
 * `failure`, the waiter is refused as busy. */
void broker_refuse(struct arbiter *arbiter, uint64_t id, enum cause cause,
                   const struct failure *failure);
void broker_warn(struct arbiter *arbiter, uint64_t id);

/* The reclaimed hold has outlasted all that could dispute it, and counts as a stored one. */
void broker_vouch(struct arbiter *arbiter, uint64_t id);

/* While this is on, the hold keeps all its shares for nested holds that may yet be reclaimed. It
 * keeps them even if it ends, gives back no part, and passes none on to a new request. The call
 * does nothing unless `id` is a hold, or has been one and lingers. */
void broker_await_children(struct arbiter *arbiter, uint64_t id, bool is_on);

/* Follows an arbiter_undrain() that was made elsewhere. The pool may have been drained since. */
void broker_undrain(struct arbiter *arbiter, const char *name);

/* Says that the client also has requests with other arbiters, which all know it by `key`. Its
 * waiters that are `under_client` then count as nested, whatever it holds here. */
void broker_share_client(struct arbiter *arbiter, struct client *client, uint64_t key);

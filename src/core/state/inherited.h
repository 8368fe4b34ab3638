/* What nested requests inherit from an outer hold, their ancestor. An inherited resource is a
 * private resource with as much in it as the ancestor holds, so that siblings queue for it as for
 * any other. */
#pragma once

#include "core/state/holders.h"

/* `origin` is a real lock, member, counter or pool. */
struct resource *inherited_find(const struct arbiter *arbiter, const struct request *ancestor,
                                const struct resource *origin);

/* Finds or makes the inherited copy of `origin`. `*inherited` is NULL if the ancestor holds none of
 * `origin`. Returns false when memory is short. */
bool inherited_get(struct arbiter *arbiter, struct request *ancestor, struct resource *origin,
                   struct resource **inherited);

/* The ancestor is about to give back the shares for which `goes` is true. Fails if a nested request
 * draws on any of them. */
bool inherited_take_back(struct arbiter *arbiter, struct request *ancestor, share_filter *goes,
                         struct failure *failure);

/* `to` has the id and the shares of `from`, which has ended, and may have more. */
void inherited_hand_over(struct arbiter *arbiter, struct request *from, struct request *to);

void inherited_free_all(struct arbiter *arbiter, struct request *ancestor);

/* Whether an outer hold has this member, so that taking it too would count it twice. */
bool is_in_outer_hold(const struct request *request, const struct resource *member);

/* Whether the request's broker has named the hold as one of its outer holds that give way. */
bool is_outer_yielder(const struct request *hold, const struct request *request);

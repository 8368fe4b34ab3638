/* Ties a claim to its resource, and says why when it can never be met. */
#pragma once

#include "core/model.h"

/* `claim->request` is set. On failure, still call claim_free(). */
bool claim_bind(struct arbiter *arbiter, struct claim *claim, const struct claim_spec *spec,
                struct failure *failure);

/* Checks a claim against its resource's definition, and makes room for the members it will get. */
bool claim_resolve(struct arbiter *arbiter, struct claim *claim, struct failure *failure);

/* Undoes claim_resolve(); needed before its resource changes kind. */
void claim_unresolve(struct claim *claim);

/* Lets go of its resource. */
void claim_unbind(struct arbiter *arbiter, struct claim *claim);

void claim_free(struct arbiter *arbiter, struct claim *claim);

/* Whether a request's resolved claims could all be met, were nothing held or drained. */
bool claims_are_possible(struct arbiter *arbiter, struct request *request, struct failure *failure);

/* Whether there is, or may be, a resource of this name. */
bool claim_name_is_known(const struct arbiter *arbiter, const struct resource *resource,
                         struct failure *failure);

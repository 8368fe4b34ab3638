/* The risk guard: a budget of wasted turns, kept from outcomes alone.
 *
 * Each turn earns `risk` and each wasted turn costs 1. Savings are capped, and a turn that could
 * overflow opens only if it could be paid for. So any n turns in a row waste at most
 * risk * n + GUARD_ALLOWANCE, whatever the agents do and however wrong the forecast is. */
#pragma once

#include <stdbool.h>

#define GUARD_ALLOWANCE 3.0

/* All zeros is a full budget. */
struct guard {
    double spent;
};

/* Whether the next turn may admit more agents than there are units. */
bool guard_allows_overbooking(const struct guard *guard, double risk);

/* For how many turns overbooking would stop, were the next turn wasted. */
double guard_penalty_turns(const struct guard *guard, double risk);

void guard_record(struct guard *guard, double risk, bool wasted);

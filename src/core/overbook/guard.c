#include "core/overbook/guard.h"

#include <math.h>

static double spent_after(const struct guard *guard, double risk, bool wasted)
{
    return fmax(0, guard->spent + wasted - risk);
}

bool guard_allows_overbooking(const struct guard *guard, double risk)
{
    return spent_after(guard, risk, true) <= GUARD_ALLOWANCE;
}

double guard_penalty_turns(const struct guard *guard, double risk)
{
    struct guard after_waste = {spent_after(guard, risk, true)};
    return fmax(0, spent_after(&after_waste, risk, true) - GUARD_ALLOWANCE) / risk;
}

void guard_record(struct guard *guard, double risk, bool wasted)
{
    guard->spent = spent_after(guard, risk, wasted);
}

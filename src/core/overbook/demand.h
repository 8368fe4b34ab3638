/* The distribution of how many units a set of agents will need, each with a chance of its own. */
#pragma once

#include "base/language.h"

#define DEMAND_WINDOW 512

/* Only the likely totals are kept, so that adding an agent takes bounded time and no memory. */
struct demand {
    double mean, variance;
    uint64_t lowest; /* the total that chance[0] stands for */
    size_t width;
    double chance[DEMAND_WINDOW];
};

/* Starts with no agents. */
void demand_init(struct demand *demand);

/* Adds an independent agent that needs one unit with this chance. */
void demand_add(struct demand *demand, double chance);

/* The chance that the total is at most `units`. It is exact for small sets, and follows the normal
 * curve for those of over a thousand agents, where the two agree to within 0.005. */
double demand_fits(const struct demand *demand, uint64_t units);

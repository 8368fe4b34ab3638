#include "core/overbook/demand.h"

#include <math.h>
#include <string.h>

/* At this variance the likely totals span under half the window. */
#define MAX_EXACT_VARIANCE 256.0
#define NEGLIGIBLE_CHANCE 1e-13

static bool is_exact(const struct demand *demand)
{
    return demand->variance <= MAX_EXACT_VARIANCE;
}

void demand_init(struct demand *demand)
{
    demand->mean = 0;
    demand->variance = 0;
    demand->lowest = 0;
    demand->width = 1;
    demand->chance[0] = 1;
}

static void drop_unlikely_totals(struct demand *demand)
{
    while (demand->chance[demand->width - 1] < NEGLIGIBLE_CHANCE)
        demand->width--;
    while (demand->chance[0] < NEGLIGIBLE_CHANCE) {
        demand->lowest++;
        demand->width--;
        memmove(demand->chance, demand->chance + 1, demand->width * sizeof demand->chance[0]);
    }
}

/* One step of the Poisson-binomial recurrence. */
void demand_add(struct demand *demand, double chance)
{
    demand->mean += chance;
    demand->variance += chance * (1 - chance);
    if (!is_exact(demand))
        return;

    INVARIANT(demand->width < DEMAND_WINDOW);
    double *totals = demand->chance;
    totals[demand->width] = 0;
    for (size_t i = demand->width++; i > 0; i--)
        totals[i] = totals[i] * (1 - chance) + totals[i - 1] * chance;
    totals[0] *= 1 - chance;
    drop_unlikely_totals(demand);
}

double demand_fits(const struct demand *demand, uint64_t units)
{
    if (!is_exact(demand))
        return erfc((demand->mean - (double)units - 0.5) / sqrt(2 * demand->variance)) / 2;
    if (units >= demand->lowest + demand->width - 1)
        return 1;

    double sum = 0;
    for (size_t i = 0; demand->lowest + i <= units; i++)
        sum += demand->chance[i];
    return sum;
}

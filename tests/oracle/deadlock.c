/* Deadlock by reduction: let every hold end that can, serve every waiter that then fits, and
 * repeat. Whoever is left would wait for good. */
#include "model.h"

static entry_set stuck(struct model *model, bool assumes_the_worst)
{
    entry_set waiters = entries_in(model, WAITER), before;
    do {
        before = waiters;
        struct obstacles in_way = {
            pinned_holds(model, waiters), .counts_drained = assumes_the_worst,
            .counts_dirty = assumes_the_worst, .doubts_joining = assumes_the_worst};
        if (!assumes_the_worst)
            in_way.holds &= ~entries_in(model, LINGERING);
        EACH_ENTRY (waiter, model, WAITER)
            if (draws_on_parent(waiter) ? !assumes_the_worst : fits(model, &waiter->wish, in_way))
                waiters &= ~only(model, waiter);
    } while (waiters != before);
    return waiters;
}

entry_set surely_stuck(struct model *model)
{
    return stuck(model, false);
}

entry_set perhaps_stuck(struct model *model)
{
    return stuck(model, true);
}

#include "core/recovery.h"

struct recovery recovery_begin(struct recovery last, int64_t grace_us)
{
    if (!last.run)
        return (struct recovery){.run = 1, .settled_run = 1, .grace_us = grace_us};
    return (struct recovery){
        .run = last.is_stopped ? last.run : last.run + 1,
        .settled_run = last.settled_run,
        .grace_us = LARGER(last.grace_us, grace_us),
    };
}

struct recovery recovery_settle(struct recovery record, int64_t grace_us)
{
    record.settled_run = record.run;
    record.grace_us = grace_us;
    return record;
}

/* During grace some holders have yet to come back, so what was saved is not every hold. */
struct recovery recovery_stop(struct recovery record)
{
    record.is_stopped = !recovery_is_in_grace(record);
    return record;
}

bool recovery_is_in_grace(struct recovery record)
{
    return record.settled_run != record.run;
}

bool recovery_may_reclaim(struct recovery record, uint64_t run)
{
    return recovery_is_in_grace(record) && record.settled_run <= run && run <= record.run;
}

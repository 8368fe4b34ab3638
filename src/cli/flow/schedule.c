/* The daemon grants in the order of asking, so the flow keeps its waiters in the order of its line.
 * A waiter takes none of the -j places, or a busy resource would hold up tasks that do not use it.
 * But while its grant may be on its way, no lesser task is given the place. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/clock.h"
#include "cli/flow/flow.h"
#include "cli/flow/lane.h"
#include "cli/flow/line.h"

#define GRANT_DUE_US (250 * MILLISECOND_US)

static void part(struct flow *flow, struct worker *waiter)
{
    waiter->task->waiter = NULL;
    flow->waiter_count--;
}

static void withdraw(struct flow *flow, struct worker *waiter)
{
    part(flow, waiter);
    worker_release(waiter);
}

static void start(struct flow *flow, struct worker *worker, struct task *task)
{
    line_leave(&flow->line, task);
    task->attempt++;
    worker_send(worker, ERRAND_RUN, task);
    task->state = TASK_RUNNING;
    task->since_us = clock_now_us();
    worker->state = WORKER_RUNNING;
    worker->task = task;
    worker->track = trace_take_track(&flow->trace);
    const char *got = task->lane->claim_count ? worker->report.text : "";
    int length = (int)text_cut(got, SMALLER(strlen(got), sizeof worker->got - 1));
    snprintf(worker->got, sizeof worker->got, "%.*s", length, got);
    flow->running_count++;
    view_start(&flow->view, worker);
}

void schedule_answer(struct flow *flow, struct worker *waiter)
{
    bool is_granted = waiter->report.kind == REPORT_GRANTED;
    if (flow->is_stopping || (is_granted && flow->running_count == flow->most_running)) {
        withdraw(flow, waiter);
        return;
    }
    struct task *task = line_choose(waiter);
    part(flow, waiter);
    if (is_granted) {
        start(flow, waiter, task);
        return;
    }
    line_leave(&flow->line, task);
    task->attempt++;
    flow_conclude(flow, task, waiter);
    worker_release(waiter);
}

void schedule_expect_release(struct flow *flow, const struct lane *lane)
{
    int64_t due_us = clock_now_us() + GRANT_DUE_US;
    LIST_EACH (worker, &flow->crew.workers, struct worker, in_crew)
        if (worker->state == WORKER_WAITING && lanes_clash(worker->task->lane, lane))
            worker->due_us = due_us;
}

/* Returns whether it has to wait. */
static bool ask(struct flow *flow, struct worker *worker, struct task *task)
{
    worker->state = WORKER_WAITING;
    worker->task = task;
    worker->ticket = flow->ticket_count++;
    task->waiter = worker;
    flow->waiter_count++;
    worker_send(worker, ERRAND_ASK, task);
    if (worker_hear(worker) != REPORT_WAITING) {
        schedule_answer(flow, worker);
        return false;
    }
    task->since_us = clock_now_us();
    worker->due_us = task->since_us + GRANT_DUE_US;
    return true;
}

/* Returns whether the task is left waiting; if not, the line has changed. */
static bool launch(struct flow *flow, struct task *task)
{
    if (!task->words) {
        line_leave(&flow->line, task);
        flow_conclude(flow, task, NULL);
        return false;
    }
    struct worker *worker = crew_hire(&flow->crew, flow->failure);
    if (!worker)
        flow->is_stopping = true;
    else if (task->lane->claim_count)
        return ask(flow, worker, task);
    else
        start(flow, worker, task);
    return false;
}

/* One walk down the line. */
struct walk {
    const struct worker *waiters[MOST_WAITERS]; /* those of the tasks so far */
    size_t waiter_count;
    size_t free_count; /* of places */
    int64_t now_us, due_us;
};

/* Within a lane the order does not matter, since a grant goes to the lane's best task. */
static bool stands_before_its_betters(const struct walk *walk, const struct worker *waiter)
{
    for (size_t i = 0; i < walk->waiter_count; i++) {
        const struct lane *lane = walk->waiters[i]->task->lane;
        if (walk->waiters[i]->ticket > waiter->ticket && lane != waiter->task->lane &&
            lanes_clash(lane, waiter->task->lane))
            return true;
    }
    return false;
}

static void pass_waiter(struct walk *walk, const struct worker *waiter)
{
    walk->waiters[walk->waiter_count++] = waiter;
    if (walk->free_count && waiter->due_us > walk->now_us) {
        walk->free_count--;
        walk->due_us = SMALLER(walk->due_us, waiter->due_us);
    }
}

/* Returns false if it has to begin again. */
static bool walk_line(struct flow *flow, struct walk *walk)
{
    size_t seen_count = 0;
    TREE_EACH (task, &flow->line, struct task, in_line) {
        if (!walk->free_count && walk->waiter_count == flow->waiter_count)
            break;
        if (seen_count++ == MOST_WAITERS)
            break;
        if (task->waiter && stands_before_its_betters(walk, task->waiter))
            withdraw(flow, task->waiter);
        bool may_launch = !task->lane->claim_count || flow->waiter_count < MOST_WAITERS;
        if (!task->waiter && walk->free_count && may_launch && !launch(flow, task))
            return false;
        if (task->waiter)
            pass_waiter(walk, task->waiter);
    }
    return true;
}

int64_t schedule_tasks(struct flow *flow)
{
    while (!flow->is_stopping) {
        struct walk walk;
        walk.waiter_count = 0;
        walk.free_count = flow->most_running - flow->running_count;
        walk.now_us = clock_now_us();
        walk.due_us = FOREVER;
        if (walk_line(flow, &walk))
            return walk.due_us;
    }
    LIST_EACH (worker, &flow->crew.workers, struct worker, in_crew)
        if (worker->state == WORKER_WAITING)
            withdraw(flow, worker);
    return FOREVER;
}

/* What a flow prints: a line as each task starts and ends, followed by its output in one piece; or
 * on a terminal, that output above a live list of what runs and waits. */
#pragma once

#include "cli/flow/crew.h"
#include "cli/flow/journal.h"

struct view {
    const struct journal *journal;
    int signals; /* a write that blocks gives way to them */
    bool is_quiet, is_live;
    bool is_hurried; /* a signal has come: stdout is not waited for long */
    bool is_cut_off; /* nothing more is written */
    int error;       /* why not, or 0 */

    struct buffer text;    /* the lines that are still to be written */
    struct buffer outputs; /* and where the tasks' output goes among them */
    size_t total, ended_count, failed_count;
    size_t live_height;
    const struct task *stalled; /* that was last said to wait */
    int64_t start_us, ended_us, redraw_us;
};

void view_open(struct view *view, const struct graph *graph, const struct journal *journal,
               int signals);

/* Neither writes anything yet. `signal` is what has stopped the flow, or 0. */
void view_start(struct view *view, const struct worker *worker);
void view_end(struct view *view, const struct task *task, const struct worker *worker, int signal);

/* Writes what is new. Returns when to call it again. */
int64_t view_update(struct view *view, const struct crew *crew);

/* Prints the summary. Fails if stdout could not be written. */
bool view_close(struct view *view, const struct graph *graph, struct failure *failure);

/* For --dry-run: the pending tasks, in the order in which they would run one at a time. */
bool view_plan(struct graph *graph, struct failure *failure);

#include "cli/flow/view.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/clock.h"
#include "cli/flow/script.h"
#include "cli/grid.h"
#include "cli/output.h"
#include "format/duration.h"

#define REDRAW_US (100 * MILLISECOND_US)
#define STALL_US SECOND_US

enum {
    MOST_LIVE_TASKS = 12,
    MOST_NAMED_FAILURES = 20,
};

struct output {
    const struct task *task;
    size_t at; /* in `text` */
};

/* ---- Writing ---- */

/* A piece at a time, so that a reader that has stalled cannot keep a signal from being seen. */
static void write_out(struct view *view, const char *bytes, size_t size)
{
    while (size && !view->is_cut_off) {
        struct pollfd watched[] = {{STDOUT_FILENO, POLLOUT, 0}, {view->signals, POLLIN, 0}};
        poll(watched, view->is_hurried ? 1 : 2, view->is_hurried ? 1000 : -1);
        if (!watched[0].revents) {
            view->is_cut_off = view->is_hurried;
            view->is_hurried = true;
            continue;
        }
        ssize_t written = write(STDOUT_FILENO, bytes, SMALLER(size, PIPE_BUF));
        if (written < 0 && errno != EAGAIN) {
            view->is_cut_off = true;
            view->error = errno;
        }
        bytes += LARGER(written, 0);
        size -= (size_t)LARGER(written, 0);
    }
}

static off_t log_size(const struct view *view, const struct task *task)
{
    struct stat status;
    return fstatat(view->journal->folder, journal_log_name(task).text, &status, 0) ? 0
                                                                                   : status.st_size;
}

/* No further than it has come now: what the task left running may go on for ever. */
static void copy_log(struct view *view, const struct task *task)
{
    int log = openat(view->journal->folder, journal_log_name(task).text, O_RDONLY | O_CLOEXEC);
    char piece[4 * PIPE_BUF], last = '\n';
    ssize_t size;
    for (off_t left = log_size(view, task);
         !view->is_cut_off && (size = read(log, piece, SMALLER((size_t)left, sizeof piece))) > 0;
         left -= size) {
        write_out(view, piece, (size_t)size);
        last = piece[size - 1];
    }
    if (last != '\n')
        write_out(view, "\n", 1);
    if (log >= 0)
        close(log);
}

static void flush(struct view *view)
{
    const struct output *outputs = (const struct output *)view->outputs.bytes;
    const char *text = buffer_text(&view->text);
    size_t at = 0;
    for (size_t i = 0; i < view->outputs.length / sizeof *outputs; at = outputs[i++].at) {
        write_out(view, text + at, outputs[i].at - at);
        copy_log(view, outputs[i].task);
    }
    write_out(view, text + at, view->text.length - at);
    buffer_truncate(&view->text, 0);
    buffer_truncate(&view->outputs, 0);
}

/* ---- What runs and waits ---- */

static void erase_live(struct view *view)
{
    if (view->live_height)
        buffer_printf(&view->text, "\r\033[%zuA\033[J", view->live_height);
    view->live_height = 0;
}

static void add_uses(struct buffer *out, const struct lane *lane)
{
    for (const char *at = lane->uses; *at && at[1]; at++)
        buffer_add(out, *at == '\t' ? " " : at, 1);
}

static size_t count_in(const struct crew *crew, enum worker_state state)
{
    size_t count = 0;
    LIST_EACH (worker, &crew->workers, struct worker, in_crew)
        count += worker->state == state;
    return count;
}

static void list_workers(struct view *view, const struct crew *crew, enum worker_state state,
                         size_t most_height)
{
    LIST_EACH (worker, &crew->workers, struct worker, in_crew) {
        if (worker->state != state || view->live_height >= most_height)
            continue;
        const struct task *task = worker->task;
        int64_t age_us = clock_now_us() - task->since_us;
        buffer_printf(&view->text, "  %7s  %s", duration_brief(age_us - age_us % REDRAW_US).text,
                      task->name);
        if (state == WORKER_WAITING) {
            buffer_add_text(&view->text, "  waits for ");
            add_uses(&view->text, task->lane);
        } else if (*worker->got) {
            buffer_printf(&view->text, "  with %s", worker->got);
        }
        buffer_add_text(&view->text, "\n");
        view->live_height++;
    }
}

/* Lines are clipped rather than wrapped, so that their number is known. */
static void draw_live(struct view *view, const struct crew *crew)
{
    struct winsize window = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    size_t most_height = MOST_LIVE_TASKS + 1;
    if (window.ws_row)
        most_height = SMALLER(most_height, window.ws_row - 1u);

    erase_live(view);
    buffer_printf(&view->text, STOP_WRAPPING "[%zu/%zu] %zu running, %zu waiting",
                  view->ended_count, view->total, count_in(crew, WORKER_RUNNING),
                  count_in(crew, WORKER_WAITING));
    if (view->failed_count)
        buffer_printf(&view->text, ", %zu failed", view->failed_count);
    buffer_add_text(&view->text, "\n");
    view->live_height = 1;
    list_workers(view, crew, WORKER_RUNNING, most_height);
    list_workers(view, crew, WORKER_WAITING, most_height);
    buffer_add_text(&view->text, WRAP_AGAIN);
    view->redraw_us = clock_now_us() + REDRAW_US;
}

static void begin_line(struct view *view, const struct task *task)
{
    erase_live(view);
    buffer_printf(&view->text, "[%zu/%zu] %s: ", view->ended_count, view->total, task->name);
}

/* In a log, a flow that can only wait would look hung. Returns when to look again. */
static int64_t explain_stall(struct view *view, const struct crew *crew)
{
    const struct task *best = NULL;
    LIST_EACH (worker, &crew->workers, struct worker, in_crew)
        if (worker->state == WORKER_WAITING && (!best || task_outranks(worker->task, best)))
            best = worker->task;
    if (!best || best == view->stalled || count_in(crew, WORKER_RUNNING))
        return FOREVER;
    if (clock_now_us() < view->ended_us + STALL_US)
        return view->ended_us + STALL_US;
    view->stalled = best;
    begin_line(view, best);
    buffer_add_text(&view->text, "waits for ");
    add_uses(&view->text, best->lane);
    buffer_add_text(&view->text, "\n");
    return FOREVER;
}

static int64_t update_live(struct view *view, const struct crew *crew)
{
    if (tcgetpgrp(STDOUT_FILENO) != getpgrp()) {
        view->live_height = 0; /* in the background, the lines above are the shell's */
        return clock_now_us() + SECOND_US;
    }
    if (!view->live_height || clock_now_us() >= view->redraw_us)
        draw_live(view, crew);
    return view->redraw_us;
}

int64_t view_update(struct view *view, const struct crew *crew)
{
    int64_t due_us = view->is_live    ? update_live(view, crew)
                     : view->is_quiet ? FOREVER
                                      : explain_stall(view, crew);
    flush(view);
    return due_us;
}

/* ---- Tasks ---- */

void view_open(struct view *view, const struct graph *graph, const struct journal *journal,
               int signals)
{
    const char *terminal = getenv("TERM");
    view->is_live = !view->is_quiet && isatty(STDOUT_FILENO) && terminal && *terminal &&
                    strcmp(terminal, "dumb") != 0;
    view->journal = journal;
    view->signals = signals;
    view->start_us = view->ended_us = clock_now_us();
    for (size_t i = 0; i < graph->count; i++)
        view->total += graph->tasks[i].state == TASK_PENDING && graph->tasks[i].words;
}

void view_start(struct view *view, const struct worker *worker)
{
    if (view->is_quiet || view->is_live)
        return;
    begin_line(view, worker->task);
    buffer_printf(&view->text, "started%s%s\n", *worker->got ? " with " : "", worker->got);
}

static void describe_failure(struct buffer *out, const struct task *task,
                             const struct report *report, int signal)
{
    if (signal)
        buffer_add_text(out, "stopped");
    else
        buffer_printf(out, "failed with status %d", report->status);
    if (report->kind == REPORT_ENDED)
        buffer_printf(out, " after %s", duration_brief(report->took_us).text);
    if (*report->text && !signal) {
        buffer_add_text(out, ": ");
        text_add_plain(out, report->text);
    }
    if (task->state == TASK_PENDING)
        buffer_printf(out, "; retry %" PRIu64 " of %" PRIu64 " in %s", task->attempt, task->retries,
                      duration_brief(task->retry_after_us).text);
    buffer_add_text(out, "\n");
}

void view_end(struct view *view, const struct task *task, const struct worker *worker, int signal)
{
    view->ended_us = clock_now_us();
    view->ended_count += task->state != TASK_PENDING;
    view->failed_count += task->state == TASK_FAILED;
    bool has_output = worker->state != WORKER_WAITING && log_size(view, task) > 0;
    if (task->state != TASK_DONE) {
        begin_line(view, task);
        describe_failure(&view->text, task, &worker->report, signal);
    } else if (!view->is_quiet && (has_output || !view->is_live)) {
        begin_line(view, task);
        buffer_printf(&view->text, "done in %s\n", duration_brief(task->took_us).text);
    }
    if (has_output)
        buffer_add(&view->outputs, &(struct output){task, view->text.length},
                   sizeof(struct output));
}

/* ---- The end ---- */

static void add_summary(struct view *view, const struct graph *graph)
{
    size_t counts[TASK_FAILED + 1] = {0};
    for (const struct task *task = graph->tasks; task < graph->tasks + graph->count; task++) {
        counts[task->state] += task->words != NULL;
        if (task->state != TASK_FAILED || counts[TASK_FAILED] > MOST_NAMED_FAILURES)
            continue;
        buffer_printf(&view->text, "failed: %s", task->name);
        if (log_size(view, task)) {
            buffer_add_text(&view->text, "; its output is in ");
            text_add_plain(&view->text, buffer_text(&view->journal->path));
            buffer_printf(&view->text, "/%s", journal_log_name(task).text);
        }
        buffer_add_text(&view->text, "\n");
    }
    buffer_printf(&view->text, "%zu done", counts[TASK_DONE]);
    if (counts[TASK_RESUMED])
        buffer_printf(&view->text, ", %zu done earlier", counts[TASK_RESUMED]);
    if (counts[TASK_FAILED])
        buffer_printf(&view->text, ", %zu failed", counts[TASK_FAILED]);
    if (counts[TASK_PENDING])
        buffer_printf(&view->text, ", %zu left", counts[TASK_PENDING]);
    buffer_printf(&view->text, " in %s%s\n", duration_brief(clock_now_us() - view->start_us).text,
                  counts[TASK_FAILED] || counts[TASK_PENDING] ? "; --resume goes on from here"
                                                              : "");
}

bool view_close(struct view *view, const struct graph *graph, struct failure *failure)
{
    erase_live(view);
    if (!view->is_quiet)
        add_summary(view, graph);
    flush(view);
    buffer_free(&view->text);
    buffer_free(&view->outputs);
    return !view->error ||
           fail(failure, FAILURE_SYSTEM, "cannot write to stdout: %s", strerror(view->error));
}

static int compare_ranks(const void *a, const void *b)
{
    const struct task *first = *(struct task *const *)a, *second = *(struct task *const *)b;
    return task_outranks(second, first) - task_outranks(first, second);
}

/* A task's path is longer than that of any which needs it, so the ranks are an order to run in. */
bool view_plan(struct graph *graph, struct failure *failure)
{
    qsort(graph->order, graph->count, sizeof *graph->order, compare_ranks);
    struct grid grid = {.column_count = 4};
    static const char *const headings[] = {"TASK", "PATH", "USES", "RUN"};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, headings[i]);
    for (size_t at = 0; at < graph->count; at++) {
        const struct task *task = graph->order[at];
        if (task->state != TASK_PENDING || !task->words)
            continue;
        grid_add(&grid, task->name);
        grid_add(&grid, duration_brief(task->path_us).text);
        add_uses(&grid.cell, task->lane);
        grid_end_cell(&grid);
        script_print(&grid.cell, task->words);
        grid_end_cell(&grid);
    }
    struct buffer out = {0};
    grid_print(&grid, &out);
    buffer_consume(&out, SMALLER(out.length, 1)); /* the blank line before it */
    return output_write(&out, failure);
}

#include "cli/flow/line.h"

static bool before_in_lane(const struct tree_node *a, const struct tree_node *b)
{
    return task_outranks(CONTAINER(a, struct task, in_lane), CONTAINER(b, struct task, in_lane));
}

static bool before_in_line(const struct tree_node *a, const struct tree_node *b)
{
    return task_outranks(CONTAINER(a, struct task, in_line), CONTAINER(b, struct task, in_line));
}

static void lead(struct tree *line, struct task *task)
{
    tree_insert(&task->lane->leading, &task->in_lane, before_in_lane);
    tree_insert(line, &task->in_line, before_in_line);
    task->lane->leading_count++;
}

static void stop_leading(struct tree *line, struct task *task)
{
    tree_remove(&task->lane->leading, &task->in_lane);
    tree_remove(line, &task->in_line);
    task->lane->leading_count--;
}

static void swap_waiters(struct task *a, struct task *b)
{
    struct worker *waiter = a->waiter;
    a->waiter = b->waiter;
    b->waiter = waiter;
    if (a->waiter)
        a->waiter->task = a;
    if (b->waiter)
        b->waiter->task = b;
}

void line_enter(struct tree *line, struct task *task)
{
    struct lane *lane = task->lane;
    lead(line, task);
    if (lane->leading_count <= lane->width)
        return;
    struct task *last = CONTAINER(lane->leading.last, struct task, in_lane);
    swap_waiters(task, last);
    stop_leading(line, last);
    tree_insert(&lane->trailing, &last->in_lane, before_in_lane);
}

void line_leave(struct tree *line, struct task *task)
{
    struct lane *lane = task->lane;
    stop_leading(line, task);
    struct task *next = TREE_FIRST(&lane->trailing, struct task, in_lane);
    if (!next)
        return;
    tree_remove(&lane->trailing, &next->in_lane);
    lead(line, next);
}

struct task *line_choose(struct worker *waiter)
{
    struct task *best = TREE_FIRST(&waiter->task->lane->leading, struct task, in_lane);
    swap_waiters(waiter->task, best);
    return best;
}

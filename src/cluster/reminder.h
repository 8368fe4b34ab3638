/* Times at which something must be looked at again. */
#pragma once

#include "base/tree.h"
#include "core/arbiter.h"

struct reminder {
    struct tree_node node;
    int64_t due_us;
};

static inline bool reminder_is_earlier(const struct tree_node *a, const struct tree_node *b)
{
    return CONTAINER(a, struct reminder, node)->due_us <
           CONTAINER(b, struct reminder, node)->due_us;
}

/* FOREVER clears it. */
static inline void reminder_set(struct tree *reminders, struct reminder *reminder, int64_t due_us)
{
    tree_remove(reminders, &reminder->node);
    reminder->due_us = due_us;
    if (due_us != FOREVER)
        tree_insert(reminders, &reminder->node, reminder_is_earlier);
}

/* Sets it, unless it is due sooner. */
static inline void reminder_hasten(struct tree *reminders, struct reminder *reminder,
                                   int64_t due_us)
{
    if (!tree_is_linked(&reminder->node) || due_us < reminder->due_us)
        reminder_set(reminders, reminder, due_us);
}

static inline int64_t reminders_next_us(const struct tree *reminders)
{
    return reminders->first ? TREE_FIRST(reminders, struct reminder, node)->due_us : FOREVER;
}

/* Clears and returns one that is due, or NULL. */
static inline struct reminder *reminders_take(struct tree *reminders, int64_t now_us)
{
    struct reminder *first = TREE_FIRST(reminders, struct reminder, node);
    if (!first || first->due_us > now_us)
        return NULL;
    tree_remove(reminders, &first->node);
    return first;
}

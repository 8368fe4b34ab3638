/* Lanes: the claims that tasks have in common. */
#pragma once

#include "cli/command.h"
#include "cli/flow/graph.h"

enum {
    MOST_WAITERS = 256 /* that a flow has at the daemon */
};

void lanes_init(struct table *lanes, uint64_t seed);

/* The lane for a task's `uses`, which may be NULL. Fails through the graph's `reading`. */
struct lane *lane_for(struct graph *graph, json_t *uses);

/* Whether a grant in one may keep the other waiting. */
bool lanes_clash(const struct lane *a, const struct lane *b);

/* Asks the daemon about the claims of every pending task, which finds those that can never be met
 * and each lane's width. It connects `call` only if there are any. */
bool lanes_measure(struct graph *graph, struct call *call);

/* Telling someone who waits what they wait for: after a second, and again when that changes. */
#pragma once

#include <allot.h>

struct notice {
    int64_t due_us; /* when to call notice_give(), or FOREVER */
    bool needs_terminal;
    uint64_t last_said; /* a digest */
};

struct notice notice_plan(bool is_quiet, bool is_verbose);

/* Failures are not reported: the wait goes on without the notice. */
void notice_give(struct notice *notice, allot_client *client, const char *waiter_id);

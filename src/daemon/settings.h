/* allotd's command line. */
#pragma once

#include <stdio.h>

#include "base/failure.h"

enum {
    MOST_LISTENERS = 32
};

struct text_list {
    const char *items[MOST_LISTENERS];
    size_t count;
};

struct settings {
    const char *dir;
    struct text_list listen;
    const char *users, *tls_certificate, *tls_key;
    int64_t grace_us, idle_exit_us;
    uint64_t most_connections, most_user_connections, most_holds, most_waiters;
    bool is_insecure, detaches;

    /* Jobs other than serving. */
    const char *user_to_hash;
    bool wants_help, wants_version;
};

/* The texts point into `arguments`. */
bool settings_parse(struct settings *settings, char **arguments, struct failure *failure);

void settings_print_help(FILE *out);

/* A real allotd for a test, in a folder of its own. It dies with the test. */
#pragma once

#include <sys/types.h>

struct daemon {
    char folder[32];
    char address[64], tcp_address[32];
    const char *grace;
    pid_t pid;
    int port_holder;
};

/* `grace` is as --grace takes it. */
void daemon_open(struct daemon *daemon, const char *grace);
void daemon_close(struct daemon *daemon);

/* SIGKILL is a crash, and SIGTERM a clean stop. */
void daemon_end(struct daemon *daemon, int signal);
void daemon_start(struct daemon *daemon);

/* Returns once a child has stopped. SIGCONT undoes it. */
void freeze(pid_t child);

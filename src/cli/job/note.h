/* What a keeper tells its front, over the link between them. Signals go the other way. */
#pragma once

#include "base/language.h"

enum note_kind {
    NOTE_RUNNING,   /* a job runs, under `connection` if there is one */
    NOTE_STOPPED,   /* the command has been stopped by `signal` */
    NOTE_CONTINUED, /* and now it goes on */
};

struct note {
    enum note_kind kind;
    int signal;
    int connection; /* of NOTE_RUNNING: a descriptor, of which the front gets a copy, or -1 */
};

/* The value of a signal that the front queues for its keeper. */
enum {
    SIGNAL_FOR_COMMAND,
    SIGNAL_REACHED_GROUP, /* a command that is still in the caller's group has it already */
};

/* Neither waits. Sending fails only if the front is gone; receiving, if there is no note. */
bool note_send(int link, struct note note);
bool note_receive(int link, struct note *note);

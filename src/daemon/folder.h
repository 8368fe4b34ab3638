/* The daemon's folder, and the lock that keeps a second daemon out of it. */
#pragma once

#include "base/failure.h"

#define SOCKET_NAME "allot.sock"

struct folder {
    char *path; /* absolute */
    int fd, lock;
    char socket_path[sizeof "/proc/self/fd/2147483647/" SOCKET_NAME]; /* however long `path` is */
};

/* Makes it if need be, and locks it; waits for a daemon that is starting or stopping there. Fails
 * as FAILURE_BUSY if another one serves it. Call folder_close() either way. */
bool folder_open(struct folder *folder, const char *path, struct failure *failure);
void folder_close(struct folder *folder);

/* Whether anything accepts connections on this socket. */
bool socket_is_served(const char *path);

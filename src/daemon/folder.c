#include "daemon/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/memory.h"

enum {
    PAUSE_US = 5000,
    MOST_PAUSES = 6000,
};

static bool make_folders(const char *path)
{
    char *partial = memory_copy_text(path);
    if (!partial)
        return false;
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(partial, 0700); /* if this matters, the last one fails too */
    }
    free(partial);
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

bool socket_is_served(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return false;
    bool is_served =
        connect(probe, (struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN;
    close(probe);
    return is_served;
}

static bool fail_folder(struct failure *failure, const char *path)
{
    return fail(failure, FAILURE_STORE, "cannot write to the state folder %s: %s", path,
                strerror(errno));
}

static bool take_lock(struct folder *folder, struct failure *failure)
{
    for (int pauses = 0; flock(folder->lock, LOCK_EX | LOCK_NB) != 0; pauses++) {
        if (errno != EWOULDBLOCK)
            return fail_folder(failure, folder->path);
        if (socket_is_served(folder->socket_path))
            return fail(failure, FAILURE_BUSY, "another daemon serves %s", folder->path);
        if (pauses == MOST_PAUSES)
            return fail(failure, FAILURE_UNAVAILABLE,
                        "another process has locked %s/allot.lock, but does not listen there",
                        folder->path);
        usleep(PAUSE_US);
    }
    return true;
}

bool folder_open(struct folder *folder, const char *path, struct failure *failure)
{
    *folder = (struct folder){.fd = -1, .lock = -1};
    if (!make_folders(path))
        return fail_folder(failure, path);
    folder->path = realpath(path, NULL);
    if (folder->path)
        folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->fd >= 0)
        folder->lock =
            openat(folder->fd, "allot.lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (folder->lock < 0)
        return fail_folder(failure, path);
    snprintf(folder->socket_path, sizeof folder->socket_path, "/proc/self/fd/%d/" SOCKET_NAME,
             folder->fd);
    return take_lock(folder, failure);
}

void folder_close(struct folder *folder)
{
    if (folder->lock >= 0)
        close(folder->lock);
    if (folder->fd >= 0)
        close(folder->fd);
    free(folder->path);
}

bool folder_check_unmarked(const struct folder *folder, struct failure *failure)
{
    return faccessat(folder->fd, NODE_MARK, F_OK, 0) != 0 ||
           fail(failure, FAILURE_UNAVAILABLE,
                "%s belongs to a node of a cluster, which is not running; start that with "
                "--etcd, or remove " NODE_MARK " to use the folder for a single daemon",
                folder->path);
}

bool folder_mark_as_node(const struct folder *folder, struct failure *failure)
{
    int mark = openat(folder->fd, NODE_MARK, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);
    if (mark < 0)
        return fail(failure, FAILURE_STORE, "cannot make " NODE_MARK " in %s: %m", folder->path);
    close(mark);
    return true;
}

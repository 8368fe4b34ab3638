/* flock(2), on files that are already open. `address` is a folder. */
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>

#include "locker.h"

static void *open_files(const char *address, int ttl_ms)
{
    (void)ttl_ms;
    int *files = zeroed_or_exit(MOST_LOCKS * sizeof *files);
    for (int i = 0; i < MOST_LOCKS; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%d", address, i);
        files[i] = open(path, O_CREAT | O_RDWR, 0600);
    }
    return files;
}

static void apply(const int *files, const struct locks *locks, int operation)
{
    for (int i = 0; i < locks->count; i++)
        if (flock(files[locks->each[i].number % MOST_LOCKS], operation) != 0)
            err(1, "flock");
}

static void acquire(void *self, const struct locks *locks)
{
    apply(self, locks, LOCK_EX);
}

static void release(void *self, const struct locks *locks)
{
    apply(self, locks, LOCK_UN);
}

const struct locker flock_locker = {"flock", open_files, acquire, release};

/* The history between a clean stop and the next start: each volume after a label. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/table.h"
#include "daemon/observe/history.h"

#define FILE_NAME "allot.history"
#define DRAFT_NAME FILE_NAME ".new"

/* Any change to an entry, its fields, or the numbers of effects and causes makes a new format, and
 * this one must still be read. */
#define FORMAT UINT64_C(0x616c6c6f74680001)

struct label {
    uint64_t format, first_number;
    uint32_t entry_count, used;
    uint64_t checksum;
};

static struct label label_of(const struct volume *volume)
{
    struct table seeded = {.seed = volume->first_number * 31 + volume->entry_count};
    return (struct label){FORMAT, volume->first_number, volume->entry_count, volume->used,
                          table_hash_text(&seeded, volume->bytes, volume->used)};
}

static bool load_volume(struct history *history, int fd, const struct label *label)
{
    if (label->format != FORMAT || label->used > VOLUME_SIZE - sizeof(struct volume))
        return false;
    struct volume *volume = history_add_volume(history);
    if (!volume)
        return false;
    volume->first_number = label->first_number;
    volume->entry_count = label->entry_count;
    volume->used = label->used;
    if (read(fd, volume->bytes, volume->used) != volume->used ||
        label_of(volume).checksum != label->checksum)
        *volume = (struct volume){.link = volume->link, .first_number = history->next_number};
    history->next_number = volume->first_number + volume->entry_count;
    history->open = volume->entry_count ? volume : NULL;
    return history->open != NULL;
}

void history_load(struct history *history, const struct folder *folder)
{
    int fd = openat(folder->fd, FILE_NAME, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    struct label label;
    ssize_t size;
    while ((size = read(fd, &label, sizeof label)) == sizeof label &&
           load_volume(history, fd, &label))
        continue;
    if (size != 0)
        server_log("%s/" FILE_NAME " is damaged or from another version; the log goes on without "
                   "all of it",
                   folder->path);
    close(fd);
}

static bool save_volumes(const struct history *history, int fd)
{
    LIST_EACH (volume, &history->volumes, struct volume, link) {
        struct label label = label_of(volume);
        errno = ENOSPC; /* what a short write means */
        if (volume->used && (write(fd, &label, sizeof label) != sizeof label ||
                             write(fd, volume->bytes, volume->used) != volume->used))
            return false;
    }
    return true;
}

void history_save(const struct history *history, const struct folder *folder)
{
    int fd =
        openat(folder->fd, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || !save_volumes(history, fd) ||
        renameat(folder->fd, DRAFT_NAME, folder->fd, FILE_NAME) != 0) {
        server_log("cannot save the log as %s/" FILE_NAME ": %s", folder->path, strerror(errno));
        unlinkat(folder->fd, DRAFT_NAME, 0);
    }
    if (fd >= 0)
        close(fd);
}

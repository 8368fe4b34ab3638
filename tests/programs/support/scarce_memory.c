/* Takes the place of base/memory.c. The file $SCARCE_MEMORY holds one long, shared with the test:
 * the number of allocations up to and including the one that fails, or 0. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/language.h"
#include "base/memory.h"

static long unshared, *countdown = &unshared;

__attribute__((constructor)) static void map_countdown(void)
{
    const char *path = getenv("SCARCE_MEMORY");
    if (!path)
        return;
    int fd = open(path, O_RDWR);
    countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    INVARIANT(countdown != MAP_FAILED);
    close(fd);
}

void *memory_resize(void *memory, size_t size)
{
    return *countdown && --*countdown == 0 ? NULL : realloc(memory, size ? size : 1);
}

void *memory_allocate(size_t size)
{
    return memory_resize(NULL, size);
}

/* The floor under any daemon: one round trip to a process that does nothing, for each pair. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "locker.h"

enum {
    MESSAGE_SIZE = 64,
    SPINS_BEFORE_YIELDING = 20000,
};

struct page {
    _Alignas(128) atomic_ulong asked;
    _Alignas(128) atomic_ulong answered;
};

static bool is_echoing_child(void)
{
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    return child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

static void do_nothing(void *self, const struct locks *locks)
{
    (void)self, (void)locks;
}

static void *open_socket(const char *address, int ttl_ms)
{
    (void)address, (void)ttl_ms;
    int *ends = zeroed_or_exit(2 * sizeof *ends);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        err(1, "socketpair");
    if (is_echoing_child()) {
        char message[MESSAGE_SIZE];
        while (read(ends[1], message, sizeof message) > 0 &&
               write(ends[1], message, sizeof message) > 0)
            continue;
        _exit(0);
    }
    return ends;
}

static void cross_socket(void *self, const struct locks *locks)
{
    (void)locks;
    char message[MESSAGE_SIZE] = "";
    if (write(*(int *)self, message, sizeof message) <= 0 ||
        read(*(int *)self, message, sizeof message) <= 0)
        err(1, "round trip");
}

static void spin_until(atomic_ulong *word, unsigned long value)
{
    for (long spins = 0; atomic_load_explicit(word, memory_order_acquire) != value; spins++)
        if (spins > SPINS_BEFORE_YIELDING)
            sched_yield();
}

static void *open_page(const char *address, int ttl_ms)
{
    (void)address, (void)ttl_ms;
    struct page *page =
        mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        err(1, "mmap");
    if (is_echoing_child()) {
        for (unsigned long trip = 1;; trip++) {
            spin_until(&page->asked, trip);
            atomic_store_explicit(&page->answered, trip, memory_order_release);
        }
    }
    return page;
}

static void cross_page(void *self, const struct locks *locks)
{
    (void)locks;
    struct page *page = self;
    unsigned long trip = atomic_load_explicit(&page->answered, memory_order_relaxed) + 1;
    atomic_store_explicit(&page->asked, trip, memory_order_release);
    spin_until(&page->answered, trip);
}

const struct locker bare_socket_locker = {"bare-socket", open_socket, cross_socket, do_nothing};
const struct locker bare_memory_locker = {"bare-memory", open_page, cross_page, do_nothing};

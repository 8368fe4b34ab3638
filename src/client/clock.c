#include "client/clock.h"

#include <poll.h>

bool clock_wait(int descriptor, short events, int64_t deadline_us)
{
    struct pollfd watched = {.fd = descriptor, .events = events};
    for (;;) {
        struct timespec slice, *timeout = NULL;
        if (deadline_us != FOREVER) {
            int64_t left_us = deadline_us - clock_now_us();
            if (left_us <= 0)
                return false;
            /* The timeout stands still during a suspend, so look at the clock now and then. */
            slice = clock_timespec(SMALLER(left_us, SECOND_US));
            timeout = &slice;
        }
        if (ppoll(&watched, 1, timeout, NULL) > 0)
            return true;
    }
}

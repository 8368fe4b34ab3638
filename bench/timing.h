/* Clocks and percentiles for the benchmark programs. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define SECOND_NS INT64_C(1000000000)

static inline int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static inline void sleep_until(int64_t time_ns)
{
    struct timespec time = {time_ns / SECOND_NS, time_ns % SECOND_NS};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
        continue;
}

static inline int compare_times(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static inline void sort_times(int64_t *times_ns, size_t count)
{
    qsort(times_ns, count, sizeof *times_ns, compare_times);
}

/* Of sorted times, in seconds. */
static inline double percentile_s(const int64_t *times_ns, size_t count, size_t percent)
{
    size_t rank = (count - 1) * percent / 100;
    return count ? (double)times_ns[rank] / SECOND_NS : 0;
}

/* Short ways to use liballot in a test. */
#pragma once

#include <allot.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/clock.h"
#include "support/unit.h"

#define TEST_PATIENCE_MS 60000

#define CLAIMS(...) (allot_claim[]){__VA_ARGS__}, COUNT_OF(((allot_claim[]){__VA_ARGS__}))
#define LOCK(text) CLAIMS({.name = (text)})
#define OPTIONS(...) (&(allot_options){__VA_ARGS__})

#define EXPECT(expected, call)                                                         \
    do {                                                                               \
        allot_status got_ = (call);                                                    \
        if (got_ != (expected))                                                        \
            fail_msg("%s is %d, not %s: %s", #call, got_, #expected, allot_message()); \
    } while (0)

#define AWAIT(condition)                                                                     \
    for (int64_t end_us_ = clock_now_us() + TEST_PATIENCE_MS * MILLISECOND_US; !(condition); \
         usleep(2000))                                                                       \
    assert_true(clock_now_us() < end_us_)

static inline allot_client *open_with(const char *address, uint32_t flags)
{
    allot_client *client;
    EXPECT(ALLOT_OK, allot_open_with(address, &(allot_client_options){.flags = flags}, &client));
    return client;
}

static inline allot_hold *acquire(allot_client *client, const allot_claim *claims, size_t count,
                                  const allot_options *options)
{
    allot_hold *hold;
    EXPECT(ALLOT_OK, allot_acquire(client, claims, count, options, &hold));
    return hold;
}

static inline allot_hold *queue_for(allot_client *client, const allot_claim *claims, size_t count,
                                    const allot_options *options)
{
    allot_hold *waiter;
    EXPECT(ALLOT_WAITING, allot_request(client, claims, count, options, &waiter));
    return waiter;
}

/* The token that it could be had with at once, or 0 if it is busy. */
static inline uint64_t try_lock(allot_client *client, const char *name)
{
    allot_hold *hold;
    allot_status status = allot_acquire(client, LOCK(name), OPTIONS(.flags = ALLOT_NO_WAIT), &hold);
    if (status != ALLOT_BUSY)
        EXPECT(ALLOT_OK, status);
    uint64_t token = allot_token(hold);
    EXPECT(ALLOT_OK, allot_release(hold));
    return token;
}

/* Leaves a local client on the flags page, if it may use one. */
static inline allot_client *open_client(const char *address)
{
    allot_client *client = open_with(address, 0);
    for (char name[] = "warm-up-0"; name[8] < '5'; name[8]++)
        try_lock(client, name);
    return client;
}

static inline bool is_readable(int descriptor, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, timeout_ms) > 0;
}

static inline bool status_has(allot_client *client, const char *text)
{
    char *json;
    EXPECT(ALLOT_OK, allot_status_json(client, &json));
    bool has_it = strstr(json, text) != NULL;
    allot_free(json);
    return has_it;
}

static inline void assert_message_has(const char *text)
{
    if (!strstr(allot_message(), text))
        fail_msg("\"%s\" lacks \"%s\"", allot_message(), text);
}

static inline void assert_exits_well(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

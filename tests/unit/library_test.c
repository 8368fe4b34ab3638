/* The public API. Each test runs in memory, on the flags page, on the socket and over TCP. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/daemon.h"
#include "support/failing_memory.h"
#include "support/library.h"

static const char *address, *admins_address;
static bool is_over_tcp;
static allot_client *ann, *bob, *admin;

static int open_clients(void **state)
{
    (void)state;
    ann = open_client(address);
    bob = open_client(address);
    admin = open_with(admins_address, 0);
    EXPECT(ALLOT_OK, allot_define(admin,
                                  "{\"resources\": {\"mem\": {\"units\": 8}, \"gpu\": "
                                  "{\"members\": [\"0\", \"1\"], \"env\": \"GPUS\"}}}",
                                  true));
    return 0;
}

static int close_clients(void **state)
{
    (void)state;
    allot_close(ann);
    allot_close(bob);
    allot_close(admin);
    return 0;
}

/* ---- Asking ---- */

TEST(a_grant_has_its_names_variables_and_a_rising_token)
{
    allot_hold *hold = acquire(
        ann, CLAIMS({.name = "db"}, {.name = "gpu", .count = ALLOT_ALL}, {"mem", .count = 8}),
        NULL);
    const char *expected[] = {"db", "gpu/0", "gpu/1", "mem"};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(allot_got(hold, i), expected[i]);
    assert_null(allot_got(hold, COUNT_OF(expected)));
    assert_string_equal(allot_env(hold, 0), "GPUS=0,1");
    assert_null(allot_env(hold, 1));
    assert_int_equal(allot_ttl_ms(hold), is_over_tcp ? 10000 : 0);

    uint64_t token = allot_token(hold);
    assert_int_equal(try_lock(bob, "mem"), 0);
    EXPECT(ALLOT_OK, allot_release(hold));
    assert_true(token && try_lock(bob, "mem") > token);
}

TEST(a_release_that_has_returned_is_seen_by_one_who_will_not_wait)
{
    for (int i = 0; i < 200; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "lock-%d", i);
        assert_true(try_lock(ann, name) && try_lock(bob, name));
    }
}

TEST(a_waiter_is_granted_cancelled_or_timed_out)
{
    allot_hold *hold = acquire(ann, LOCK("db"), NULL), *none;
    EXPECT(ALLOT_BUSY, allot_acquire(bob, LOCK("db"), OPTIONS(.wait_ms = 10), &none));
    EXPECT(ALLOT_BUSY, allot_acquire(bob, LOCK("db"), OPTIONS(.wait_ms = 150), &none));
    assert_null(none);
    EXPECT(ALLOT_OK, allot_release(queue_for(bob, LOCK("db"), NULL)));

    allot_hold *waiter = queue_for(bob, LOCK("db"), NULL);
    EXPECT(ALLOT_WAITING, allot_wait(waiter, 30));
    assert_int_equal(allot_token(waiter), 0);
    EXPECT(ALLOT_OK, allot_release(hold));
    EXPECT(ALLOT_OK, allot_wait(waiter, 0));
    assert_in_range(allot_waited_ms(waiter), 20, TEST_PATIENCE_MS);
    assert_string_equal(allot_got(waiter, 0), "db");
}

TEST(what_is_too_large_for_the_page_is_granted_all_the_same)
{
    char name[1001] = "";
    memset(name, 'n', sizeof name - 1);
    assert_string_equal(allot_got(acquire(ann, LOCK(name), NULL), 0), name);

    EXPECT(ALLOT_OK,
           allot_define(admin, "{\"resources\": {\"port\": {\"members\": \"9000-9999\"}}}", false));
    allot_hold *hold = acquire(bob, CLAIMS({"port", .count = ALLOT_ALL}), NULL);
    assert_string_equal(allot_got(hold, 999), "port/9999");
}

TEST(mistakes_are_named_and_cost_no_hold)
{
    allot_hold *hold = acquire(ann, LOCK("db"), NULL), *none;
    EXPECT(ALLOT_IMPOSSIBLE, allot_acquire(bob, CLAIMS({"gpu", .count = 3}), NULL, &none));
    assert_message_has("2 members");
    EXPECT(ALLOT_INVALID, allot_acquire(ann, LOCK("a\nb"), NULL, &none));
    EXPECT(ALLOT_INVALID, allot_acquire(ann, LOCK(""), NULL, &none));
    EXPECT(ALLOT_INVALID, allot_acquire(ann, LOCK(NULL), NULL, &none));
    EXPECT(ALLOT_INVALID, allot_acquire(ann, NULL, 0, NULL, &none));
    EXPECT(ALLOT_INVALID, allot_acquire(NULL, LOCK("a"), NULL, &none));
    EXPECT(ALLOT_INVALID, allot_acquire(ann, LOCK("a"), OPTIONS(.priority = 2), &none));
    EXPECT(ALLOT_INVALID, allot_acquire(ann, LOCK("a"), OPTIONS(.flags = 1U << 31), &none));
    EXPECT(ALLOT_INVALID, allot_acquire(ann, LOCK("a"), OPTIONS(.struct_size = 8), &none));
    EXPECT(ALLOT_INVALID, allot_acquire(ann, LOCK("a"), OPTIONS(.ttl_ms = UINT64_MAX), &none));
    EXPECT(ALLOT_NOHOLD, allot_acquire(ann, LOCK("a"), OPTIONS(.parent = "none-1"), &none));
    EXPECT(ALLOT_NOHOLD, allot_release_id(ann, "none-1", NULL, 0));
    EXPECT(ALLOT_INVALID, allot_define(admin, "{", false));
    EXPECT(ALLOT_OK, allot_check(hold));
    assert_int_equal(try_lock(bob, "db"), 0);
}

TEST(options_from_a_later_release_are_taken_if_their_new_fields_are_zero)
{
    struct {
        allot_options known;
        uint64_t added;
    } later = {.known.struct_size = sizeof later};
    allot_hold *hold = acquire(ann, LOCK("a"), &later.known);
    later.added = 1;
    EXPECT(ALLOT_INVALID, allot_acquire(ann, LOCK("b"), &later.known, &hold));
    assert_message_has("newer");

    struct {
        allot_client_options known;
        uint64_t added;
    } later_client = {.known.struct_size = sizeof later_client};
    allot_client *client;
    EXPECT(ALLOT_OK, allot_open_with(address, &later_client.known, &client));
    allot_close(client);
    later_client.added = 1;
    EXPECT(ALLOT_INVALID, allot_open_with(address, &later_client.known, &client));
    EXPECT(ALLOT_INVALID, allot_acquire(ann, CLAIMS({"b", .reserved[2] = 1}), NULL, &hold));
}

TEST(status_and_export_read_the_same_in_memory_and_from_a_daemon)
{
    allot_hold *hold = acquire(ann, LOCK("db"), NULL);
    queue_for(bob, LOCK("db"), OPTIONS(.owner = "second"));
    assert_true(status_has(admin, allot_id(hold)) && status_has(admin, "\"owner\":\"second\""));

    const char *document = "{\"strict\":false,\"resources\":{\"conn\":"
                           "{\"units\":2,\"overbook\":\"forecast\",\"risk\":0.1}}}";
    char *json;
    EXPECT(ALLOT_OK, allot_define(admin, document, true));
    EXPECT(ALLOT_OK, allot_export(admin, &json));
    assert_string_equal(json, document);
    allot_free(json);
}

TEST(two_that_wait_for_each_other_are_told)
{
    allot_hold *a = acquire(ann, LOCK("a"), NULL), *none;
    acquire(bob, LOCK("b"), NULL);
    EXPECT(ALLOT_DEADLOCK, allot_acquire(ann, LOCK("a"), NULL, &none));
    allot_hold *waiter = queue_for(bob, LOCK("a"), NULL);
    EXPECT(ALLOT_DEADLOCK, allot_acquire(ann, LOCK("b"), NULL, &none));
    EXPECT(ALLOT_OK, allot_release(a));
    EXPECT(ALLOT_OK, allot_wait(waiter, 0));
}

TEST(a_request_under_a_parent_draws_on_it)
{
    allot_hold *outer = acquire(ann, LOCK("db"), NULL);
    allot_hold *inner = acquire(bob, LOCK("db"), OPTIONS(.parent = allot_id(outer)));
    assert_int_equal(allot_token(inner), allot_token(outer));
}

/* ---- Holding ---- */

TEST(a_part_can_be_given_back)
{
    allot_hold *hold = acquire(ann, CLAIMS({.name = "db"}, {"gpu", .count = 2}), NULL);
    EXPECT(ALLOT_OK, allot_release_part(hold, (const char *[]){"db", "gpu/0"}, 2));
    assert_string_equal(allot_got(hold, 0), "gpu/1");
    assert_string_equal(allot_env(hold, 0), "GPUS=1");
    assert_true(try_lock(bob, "db") && !try_lock(bob, "gpu/1"));
}

TEST(a_lease_can_be_left_and_picked_up_by_its_id)
{
    allot_hold *lease = acquire(ann, LOCK("db"), OPTIONS(.ttl_ms = 600000));
    uint64_t token = allot_token(lease);
    char id[64];
    (void)snprintf(id, sizeof id, "%s", allot_id(lease));
    EXPECT(ALLOT_OK, allot_detach(lease));
    allot_close(ann);
    ann = open_client(address);
    assert_int_equal(try_lock(ann, "db"), 0);

    EXPECT(ALLOT_OK, allot_renew(bob, id, 0));
    EXPECT(ALLOT_OK, allot_attach(bob, id, NULL, &lease));
    assert_int_equal(allot_token(lease), token);
    EXPECT(ALLOT_OK, allot_release(lease));
    EXPECT(ALLOT_NOHOLD, allot_renew(bob, id, 0));
}

TEST(a_min_outlasts_the_release_and_a_max_warns)
{
    int64_t asked_us = clock_now_us();
    EXPECT(ALLOT_OK, allot_release(acquire(ann, LOCK("db"), OPTIONS(.min_ms = 100))));
    allot_hold *hold = acquire(bob, LOCK("db"), OPTIONS(.max_ms = 10));
    assert_true(clock_now_us() - asked_us >= 99 * MILLISECOND_US);
    AWAIT(allot_check(hold) == ALLOT_OK && allot_warned(hold) == ALLOT_OVERRUN);
}

TEST(a_group_waits_for_its_set_up)
{
    allot_claim claim = {"gpu/0", .group = "llama"};
    allot_hold *first = acquire(ann, &claim, 1, OPTIONS(.flags = ALLOT_SETUP));
    allot_hold *second = queue_for(bob, &claim, 1, OPTIONS(.flags = ALLOT_SETUP));
    assert_true(allot_needs_setup(first));
    EXPECT(ALLOT_OK, allot_setup_done(first));
    EXPECT(ALLOT_OK, allot_wait(second, 0));
    assert_false(allot_needs_setup(first) || allot_needs_setup(second));
}

TEST(a_waiter_can_ask_why_and_the_log_goes_on_from_a_cursor)
{
    char *text;
    acquire(ann, LOCK("db"), OPTIONS(.owner = "the-migration"));
    EXPECT(ALLOT_OK, allot_why(bob, allot_id(queue_for(bob, LOCK("db"), NULL)), &text));
    assert_ptr_equal(strstr(text, "waiting for db, held "), text);
    assert_non_null(strstr(text, "the-migration"));
    allot_free(text);
    EXPECT(ALLOT_INVALID, allot_why(bob, NULL, &text));

    if (strncmp(address, "memory:", strlen("memory:")) == 0) {
        EXPECT(ALLOT_INVALID, allot_log_json(bob, NULL, &text));
        return;
    }
    for (int has_cursor = 0; has_cursor <= 1; has_cursor++) {
        EXPECT(ALLOT_OK, allot_log_json(bob, has_cursor ? "1" : NULL, &text));
        assert_int_equal(strstr(text, "\"started\"") == NULL, has_cursor);
        allot_free(text);
    }
}

TEST(a_failure_drains)
{
    allot_options draining = {.flags = ALLOT_DRAIN_ON_FAIL};
    EXPECT(ALLOT_OK, allot_release(acquire(ann, LOCK("gpu/0"), &draining)));
    EXPECT(ALLOT_OK, allot_release_failed(acquire(ann, LOCK("gpu/0"), &draining)));
    assert_int_equal(try_lock(bob, "gpu/0"), 0);
    EXPECT(ALLOT_OK, allot_undrain(admin, "gpu/0"));
    assert_true(try_lock(bob, "gpu/0"));
}

/* ---- In the caller's event loop ---- */

static allot_status check_when_readable(allot_client *client, allot_hold *hold)
{
    assert_true(is_readable(allot_descriptor(client), TEST_PATIENCE_MS));
    return allot_check(hold);
}

static void hear_of_a_grant_a_warning_and_a_loss(allot_client *client)
{
    int descriptor = allot_descriptor(client);
    allot_hold *first = acquire(bob, LOCK("db"), NULL);
    allot_hold *hold = queue_for(client, LOCK("db"), OPTIONS(.flags = ALLOT_YIELD));
    EXPECT(ALLOT_OK, allot_release(first));
    AWAIT(check_when_readable(client, hold) == ALLOT_OK);
    AWAIT(allot_check(hold) == ALLOT_OK && !is_readable(descriptor, 0));

    allot_hold *urgent = queue_for(bob, LOCK("db"), OPTIONS(.priority = 1));
    AWAIT(check_when_readable(client, hold) == ALLOT_OK && allot_warned(hold) == ALLOT_WANTED);
    EXPECT(ALLOT_OK, allot_revoke(bob, allot_id(hold), true));
    AWAIT(check_when_readable(client, hold) == ALLOT_NOHOLD);
    assert_int_equal(allot_left_ms(hold), 0);
    EXPECT(ALLOT_NOHOLD, allot_release(hold));
    assert_false(is_readable(descriptor, 0));
    EXPECT(ALLOT_OK, allot_wait(urgent, 0));
    EXPECT(ALLOT_OK, allot_release(urgent));
}

TEST(the_descriptor_tells_of_news_with_or_without_the_thread)
{
    hear_of_a_grant_a_warning_and_a_loss(ann);
    allot_close(ann);
    ann = open_with(address, ALLOT_NO_THREAD);
    hear_of_a_grant_a_warning_and_a_loss(ann);
}

/* ---- Threads, forks and a want of memory ---- */

enum {
    THREADS = 4,
    ROUNDS = 300,
    LOCKS = 3,
};

static struct {
    atomic_bool is_held;
    _Atomic uint64_t last_token;
} locks[LOCKS];

static atomic_int faults;

static void use_lock(size_t lock, uint64_t token)
{
    faults += atomic_exchange(&locks[lock].is_held, true);
    faults += atomic_exchange(&locks[lock].last_token, token) >= token;
    locks[lock].is_held = false;
}

static void *contend(void *client)
{
    static const char *const names[LOCKS] = {"a", "b", "c"};
    for (size_t i = 0; i < ROUNDS; i++) {
        size_t one = i / 20 % LOCKS, other = (one + 1) % LOCKS;
        allot_hold *hold;
        faults += allot_acquire(client, CLAIMS({.name = names[one]}, {.name = names[other]}), NULL,
                                &hold) != ALLOT_OK;
        use_lock(one, allot_token(hold));
        use_lock(other, allot_token(hold));
        faults += allot_release(hold) != ALLOT_OK;
    }
    allot_close(client);
    return NULL;
}

TEST(threads_exclude_one_another)
{
    memset(locks, 0, sizeof locks);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, contend, open_client(address)), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(faults, 0);
}

TEST(the_child_of_a_fork_cannot_touch_its_parents_holds)
{
    allot_hold *hold = acquire(ann, LOCK("db"), NULL), *none;
    pid_t child = fork();
    if (child == 0) {
        bool is_refused = allot_acquire(ann, LOCK("a"), NULL, &none) == ALLOT_INVALID &&
                          allot_check(hold) == ALLOT_INVALID &&
                          allot_release(hold) == ALLOT_INVALID;
        allot_close(ann);
        _exit(!is_refused);
    }
    assert_exits_well(child);
    EXPECT(ALLOT_OK, allot_check(hold));
    assert_int_equal(try_lock(bob, "db"), 0);
}

static bool is_bearable(allot_status status)
{
    if (status != ALLOT_OK && status != ALLOT_WAITING && status != ALLOT_NO_MEMORY)
        fail_msg("status %d for a want of memory: %s", status, allot_message());
    return status != ALLOT_NO_MEMORY;
}

static void do_some_of_everything(allot_client *client)
{
    allot_hold *hold;
    for (int i = 0; i < 8; i++)
        if (is_bearable(allot_acquire(client, LOCK("again"), NULL, &hold)))
            is_bearable(allot_release(hold));
    if (is_bearable(allot_request(client, LOCK("busy"), OPTIONS(.owner = "me"), &hold)))
        is_bearable(allot_release(hold));
    if (is_bearable(allot_acquire(client, CLAIMS({"gpu", .group = "g"}), NULL, &hold)))
        is_bearable(allot_release(hold));
    char *json;
    is_bearable(allot_export(client, &json));
    allot_free(json);
    is_bearable(allot_status_json(client, &json));
    allot_free(json);
}

TEST(a_failed_allocation_is_an_error_and_loses_no_hold)
{
    acquire(bob, LOCK("busy"), NULL);
    bool has_failed = true;
    for (long successes = 0; has_failed; successes++) {
        allot_client *client;
        allot_hold *hold = NULL;
        memory_fail_after(successes);
        if (is_bearable(allot_open(address, &client)) &&
            is_bearable(allot_acquire(client, LOCK("mine"), NULL, &hold)))
            do_some_of_everything(client);
        has_failed = memory_stop_failing();
        if (hold) {
            EXPECT(ALLOT_OK, allot_check(hold));
            assert_int_equal(try_lock(ann, "mine"), 0);
        }
        allot_close(client);
    }
    acquire(ann, CLAIMS({.name = "mine"}, {.name = "again"}, {"gpu", .count = 2}), NULL);
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, open_clients, close_clients)

static int run_all(const char *transport, const char *at, const char *admins_at)
{
    const struct CMUnitTest tests[] = {
        CASE(a_grant_has_its_names_variables_and_a_rising_token),
        CASE(a_release_that_has_returned_is_seen_by_one_who_will_not_wait),
        CASE(a_waiter_is_granted_cancelled_or_timed_out),
        CASE(what_is_too_large_for_the_page_is_granted_all_the_same),
        CASE(mistakes_are_named_and_cost_no_hold),
        CASE(options_from_a_later_release_are_taken_if_their_new_fields_are_zero),
        CASE(status_and_export_read_the_same_in_memory_and_from_a_daemon),
        CASE(two_that_wait_for_each_other_are_told),
        CASE(a_request_under_a_parent_draws_on_it),
        CASE(a_part_can_be_given_back),
        CASE(a_lease_can_be_left_and_picked_up_by_its_id),
        CASE(a_min_outlasts_the_release_and_a_max_warns),
        CASE(a_group_waits_for_its_set_up),
        CASE(a_waiter_can_ask_why_and_the_log_goes_on_from_a_cursor),
        CASE(a_failure_drains),
        CASE(the_descriptor_tells_of_news_with_or_without_the_thread),
        CASE(threads_exclude_one_another),
        CASE(the_child_of_a_fork_cannot_touch_its_parents_holds),
        CASE(a_failed_allocation_is_an_error_and_loses_no_hold),
    };
    print_message("%s\n", transport);
    address = at;
    admins_address = admins_at;
    is_over_tcp = strcmp(transport, "tcp") == 0;
    setenv("ALLOT_TRANSPORT", strcmp(transport, "socket") == 0 ? "socket" : "page", true);
    return cmocka_run_group_tests_name(transport, tests, NULL, NULL);
}

int main(void)
{
    struct daemon daemon;
    daemon_open(&daemon, "10s");
    int failures = run_all("memory", "memory:test", "memory:test");
    failures += run_all("page", daemon.address, daemon.address);
    failures += run_all("socket", daemon.address, daemon.address);
    failures += run_all("tcp", daemon.tcp_address, daemon.address);
    daemon_close(&daemon);
    return failures;
}

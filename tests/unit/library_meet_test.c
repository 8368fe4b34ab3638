/* allot_meet(), in memory, on the local socket and over TCP. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "support/daemon.h"
#include "support/library.h"

enum {
    RACERS = 5,
    TURNS = 200,
};

static const char *address;

struct racer {
    pthread_t thread;
    allot_client *client;
    int number;
    struct {
        allot_status status;
        const char *channel;
        int partner; /* its number * TURNS + its turn */
    } results[TURNS];
};

static void *race(void *context)
{
    static const char *const ring[] = {"a", "b", "c", "d", "e", "f", "a"};
    struct racer *racer = context;
    struct random random = {(uint64_t)racer->number};
    for (int turn = 0; turn < TURNS; turn++) {
        const char *const *channels = ring + random_below(&random, COUNT_OF(ring) - 1);
        allot_options options = {.wait_ms = 1, .flags = turn % 3 ? 0 : ALLOT_NO_WAIT};
        char message[16], *received;
        snprintf(message, sizeof message, "%d", racer->number * TURNS + turn);
        size_t index;
        racer->results[turn].status =
            allot_meet(racer->client, channels, 2, message, &options, &index, &received);
        racer->results[turn].channel = channels[index];
        racer->results[turn].partner = received ? atoi(received) : -1;
        allot_free(received);
    }
    return NULL;
}

TEST(a_time_out_that_races_a_pairing_leaves_both_paired_or_neither)
{
    static struct racer racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        racers[i] = (struct racer){.client = open_with(address, 0), .number = i};
    for (int i = 0; i < RACERS; i++)
        pthread_create(&racers[i].thread, NULL, race, &racers[i]);
    for (int i = 0; i < RACERS; i++) {
        pthread_join(racers[i].thread, NULL);
        allot_close(racers[i].client);
    }

    int paired_count = 0;
    for (int self = 0; self < RACERS * TURNS; self++) {
        int partner = racers[self / TURNS].results[self % TURNS].partner;
        assert_int_equal(racers[self / TURNS].results[self % TURNS].status,
                         partner < 0 ? ALLOT_BUSY : ALLOT_OK);
        if (partner < 0)
            continue;
        assert_int_equal(racers[partner / TURNS].results[partner % TURNS].partner, self);
        assert_string_equal(racers[partner / TURNS].results[partner % TURNS].channel,
                            racers[self / TURNS].results[self % TURNS].channel);
        paired_count++;
    }
    assert_in_range(paired_count, 2, RACERS * TURNS - 1);
}

TEST(a_lease_is_renewed_during_the_wait)
{
    allot_client *client = open_with(address, ALLOT_NO_THREAD);
    allot_hold *hold = acquire(client, LOCK("db"), OPTIONS(.ttl_ms = 1500));
    const char *channel = "nobody";
    EXPECT(ALLOT_BUSY, allot_meet(client, &channel, 1, NULL, OPTIONS(.wait_ms = 1600), NULL, NULL));
    EXPECT(ALLOT_OK, allot_check(hold));
    EXPECT(ALLOT_INVALID, allot_meet(client, NULL, 0, NULL, NULL, NULL, NULL));
    allot_close(client);
}

static int run_all(const char *at)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_time_out_that_races_a_pairing_leaves_both_paired_or_neither),
        cmocka_unit_test(a_lease_is_renewed_during_the_wait),
    };
    address = at;
    return cmocka_run_group_tests_name(at, tests, NULL, NULL);
}

int main(void)
{
    struct daemon daemon;
    daemon_open(&daemon, "10s");
    int failures = run_all("memory:test") + run_all(daemon.address) + run_all(daemon.tcp_address);
    daemon_close(&daemon);
    return failures;
}

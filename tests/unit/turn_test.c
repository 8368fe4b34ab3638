/* Turns through the C API, among threads that share a memory: arbiter. */
#include <allot.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/random.h"
#include "support/failing_memory.h"
#include "support/unit.h"

#define ADDRESS "memory:turns"

enum {
    WORKERS = 8,
    UNITS = 4,
    STEPS = 50,
    MOST_TURNS = 2000,
};

struct worker {
    allot_client *client;
    allot_hold *hold;
    pthread_t thread;
    struct random random;
    atomic_int *demand;       /* by turn, of all workers */
    int verdicts[MOST_TURNS]; /* by turn: 1 if good, -1 if wasted */
    int steps;
};

static void join(struct worker *worker, const char *definitions)
{
    assert_int_equal(allot_open(ADDRESS, &worker->client), ALLOT_OK);
    assert_int_equal(allot_define(worker->client, definitions, false), ALLOT_OK);
    assert_int_equal(
        allot_acquire(worker->client, &(allot_claim){.name = "conn"}, 1, NULL, &worker->hold),
        ALLOT_OK);
}

#define COUNTER(keys) "{\"resources\": {\"conn\": {" keys "}}}"
#define ONE_SAFE_UNIT(turn) COUNTER("\"units\": 1, \"overbook\": \"safe\", \"turn\": \"" turn "\"")

static void *work(void *context)
{
    struct worker *worker = context;
    uint64_t turn;
    while (worker->steps < STEPS && allot_turn(worker->hold, 0, &turn) == ALLOT_OK &&
           turn < MOST_TURNS) {
        bool used = random_below(&worker->random, 2), was_good;
        worker->demand[turn] += used;
        if (allot_turn_done(worker->hold, used, &was_good) != ALLOT_OK)
            break;
        worker->verdicts[turn] = was_good ? 1 : -1;
        worker->steps += was_good;
    }
    allot_close(worker->client);
    return NULL;
}

TEST(every_thread_finishes_and_hears_the_true_verdicts)
{
    static struct worker workers[WORKERS];
    static atomic_int demand[MOST_TURNS];
    for (size_t i = 0; i < WORKERS; i++) {
        workers[i] = (struct worker){.random = {i}, .demand = demand};
        join(&workers[i], COUNTER("\"units\": 4, \"overbook\": \"forecast\", \"turn\": \"1h\""));
    }
    for (size_t i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(workers[i].thread, NULL);

    int last_turn = 0;
    for (size_t i = 0; i < WORKERS; i++) {
        assert_int_equal(workers[i].steps, STEPS);
        for (int turn = 0; turn < MOST_TURNS; turn++) {
            if (!workers[i].verdicts[turn])
                continue;
            assert_int_equal(workers[i].verdicts[turn], demand[turn] <= UNITS ? 1 : -1);
            last_turn = LARGER(last_turn, turn);
        }
    }
    assert_in_range(last_turn, STEPS, WORKERS * STEPS / UNITS - 1);
}

TEST(a_wait_that_times_out_can_be_taken_up_again)
{
    static struct worker first, second;
    join(&first, ONE_SAFE_UNIT("1h"));
    join(&second, ONE_SAFE_UNIT("1h"));
    uint64_t turn;
    assert_int_equal(allot_turn(first.hold, 0, NULL), ALLOT_OK);
    assert_int_equal(allot_turn(second.hold, 1, &turn), ALLOT_BUSY);
    assert_int_equal(allot_turn_done(second.hold, true, NULL), ALLOT_INVALID);

    allot_close(first.client);
    assert_int_equal(allot_turn(second.hold, 0, &turn), ALLOT_OK);
    assert_int_equal(turn, 2);
    assert_int_equal(allot_revoke(second.client, allot_id(second.hold), true), ALLOT_OK);
    assert_int_equal(allot_turn_done(second.hold, true, NULL), ALLOT_NOHOLD);
    allot_close(second.client);
}

TEST(a_sleeper_wakes_when_a_silent_holder_has_let_its_turn_pass)
{
    static struct worker silent, other;
    join(&silent, ONE_SAFE_UNIT("5ms"));
    join(&other, ONE_SAFE_UNIT("5ms"));
    uint64_t turn;
    assert_int_equal(allot_turn(other.hold, 0, &turn), ALLOT_OK);
    assert_int_equal(turn, 2);
    allot_close(silent.client);
    allot_close(other.client);
}

TEST(a_holder_that_was_granted_short_of_memory_still_gets_turns)
{
    bool has_failed = true;
    for (long successes = 0; has_failed; successes++) {
        allot_client *client;
        allot_hold *hold;
        assert_int_equal(allot_open(ADDRESS, &client), ALLOT_OK);
        assert_int_equal(allot_define(client, ONE_SAFE_UNIT("1h"), false), ALLOT_OK);
        memory_fail_after(successes);
        allot_status status = allot_acquire(client, &(allot_claim){.name = "conn"}, 1, NULL, &hold);
        has_failed = memory_stop_failing();
        if (status == ALLOT_OK) {
            assert_int_equal(allot_turn(hold, 0, NULL), ALLOT_OK);
            assert_int_equal(allot_turn_done(hold, true, NULL), ALLOT_OK);
        } else {
            assert_int_equal(status, ALLOT_NO_MEMORY);
        }
        allot_close(client);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_thread_finishes_and_hears_the_true_verdicts),
        cmocka_unit_test(a_wait_that_times_out_can_be_taken_up_again),
        cmocka_unit_test(a_sleeper_wakes_when_a_silent_holder_has_let_its_turn_pass),
        cmocka_unit_test(a_holder_that_was_granted_short_of_memory_still_gets_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

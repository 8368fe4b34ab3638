/* What `patience` trades: clients take a few locks at random, and one wants them all. */
#include <stdlib.h>

#include "base/memory.h"
#include "sim/agenda.h"
#include "sim/granting/granting.h"
#include "sim/home.h"
#include "sim/samples.h"

enum {
    PATIENCE,
    CLIENTS,
    LOCKS,
    WANTED,
    GIANTS,
    HOLDS
};
enum {
    RATE,
    P99_WAIT,
    GIANT_WAIT
};

enum {
    HOLD_US = 1000,
    MOST_LOCKS = 64
};

struct client_state {
    uint32_t wanted; /* how many locks */
    bool is_giant;
    int64_t asked_us; /* FOREVER while it holds */
    uint64_t hold;
};

struct load {
    struct trial *trial;
    struct home home;
    struct agenda agenda; /* of pointers to clients whose holds end */
    struct client_state *clients;
    struct lock_name names[MOST_LOCKS];
    uint32_t lock_count;
    struct samples waits;
    int64_t giant_wait_us;
};

static void observe(void *context, const struct effect *effect)
{
    struct load *load = context;
    if (effect->kind != EFFECT_GRANTED)
        return;
    struct request_view hold = request_view(effect->request);
    struct client_state *client = hold.context;
    client->hold = hold.id;
    client->asked_us = FOREVER;
    if (client->is_giant)
        load->giant_wait_us = LARGER(load->giant_wait_us, hold.waited_us);
    else
        samples_add(&load->waits, (double)hold.waited_us / HOLD_US);
    agenda_add(&load->agenda, HOLD_US, &client);
}

static bool ask(struct load *load, struct client_state *client, struct failure *failure)
{
    struct claim_spec claims[MOST_LOCKS];
    uint32_t count = 0;
    for (uint32_t lock = 0; lock < load->lock_count; lock++)
        if (random_below(&load->trial->random, load->lock_count - lock) < client->wanted - count)
            claims[count++] = (struct claim_spec){.name = load->names[lock].text};
    client->asked_us = load->agenda.now_us;
    struct request_spec spec = {claims, count, DEFAULT_PRIORITY, .wait_us = FOREVER,
                                .context = client};
    return arbiter_ask(load->home.arbiter, load->home.client, &spec, failure) != 0;
}

static bool open_home(struct load *load, struct failure *failure)
{
    struct definition locks[MOST_LOCKS];
    for (uint32_t i = 0; i < load->lock_count; i++) {
        load->names[i] = lock_name(i);
        locks[i] = (struct definition){load->names[i].text,
                                       .patience = (uint32_t)load->trial->values[PATIENCE]};
    }
    struct definition_change definitions = {locks, .definition_count = load->lock_count};
    return home_open(&load->home, &(struct arbiter_options){.observe = observe, .context = load},
                     &definitions, failure);
}

static bool play(struct load *load, size_t count, struct failure *failure)
{
    const double *values = load->trial->values;
    for (size_t i = 0; i < count; i++) {
        bool is_giant = i >= (size_t)values[CLIENTS];
        load->clients[i] = (struct client_state){
            is_giant ? load->lock_count : (uint32_t)values[WANTED], .is_giant = is_giant};
        if (!ask(load, &load->clients[i], failure))
            return false;
    }
    struct client_state *client;
    while (load->agenda.now_us < (int64_t)values[HOLDS] * HOLD_US &&
           agenda_take(&load->agenda, &client)) {
        arbiter_advance(load->home.arbiter, load->agenda.now_us);
        if (!arbiter_release(load->home.arbiter, client->hold, CAUSE_RELEASED, failure) ||
            !ask(load, client, failure))
            return false;
    }
    for (size_t i = (size_t)values[CLIENTS]; i < count; i++)
        load->giant_wait_us =
            LARGER(load->giant_wait_us, load->agenda.now_us - load->clients[i].asked_us);
    return !(load->agenda.failed || load->waits.values.failed) || fail_memory(failure);
}

static bool run(struct trial *trial, struct failure *failure)
{
    const double *values = trial->values;
    if (values[WANTED] > values[LOCKS])
        return fail(failure, FAILURE_INVALID, "--k %g is more than the %g locks", values[WANTED],
                    values[LOCKS]);
    size_t count = (size_t)(values[CLIENTS] + values[GIANTS]);
    struct load load = {.trial = trial,
                        .agenda = {.event_size = sizeof(struct client_state *)},
                        .clients = memory_allocate(count * sizeof(struct client_state)),
                        .lock_count = (uint32_t)values[LOCKS]};
    bool ok = load.clients ? open_home(&load, failure) && play(&load, count, failure)
                           : fail_memory(failure);
    trial->results[RATE] = (double)samples_count(&load.waits) / values[HOLDS];
    trial->results[P99_WAIT] = samples_summarize(&load.waits).p99;
    trial->results[GIANT_WAIT] = values[GIANTS] > 0 ? (double)load.giant_wait_us / HOLD_US : NAN;
    home_close(&load.home);
    agenda_free(&load.agenda);
    samples_free(&load.waits);
    free(load.clients);
    return ok;
}

static const struct parameter parameters[] = {
    [PATIENCE] = {"patience", "0,2,8,32,1000000", "of every lock", 0, 1e6},
    [CLIENTS] = {"clients", "64", "clients that take k locks, again and again", 1, 1e5},
    [LOCKS] = {"locks", "16", "number of locks", 1, MOST_LOCKS},
    [WANTED] = {"k", "3", "locks that a client takes", 1, MOST_LOCKS},
    [GIANTS] = {"giants", "1", "further clients that want every lock", 0, 1e5},
    [HOLDS] = {"time", "10000", "length of the run, in holds", 1, 1e8},
};

static const struct measure measures[] = {
    [RATE] = {"grants", 2, "to clients, in the time of one hold"},
    [P99_WAIT] = {"p99_wait", 0, "of clients, in holds"},
    [GIANT_WAIT] = {"giant_wait", 0, "the longest wait of a giant, even if unfinished"},
};

const struct experiment contention_experiment = {
    .name = "contention",
    .summary = "throughput against fairness in allot, for each patience",
    .parameters = parameters,
    .parameter_count = COUNT_OF(parameters),
    .measures = measures,
    .measure_count = COUNT_OF(measures),
    .run = run,
};

#include "sim/toggling/crowd.h"

#include "base/memory.h"

/* With no bound on risk, a policy can waste every turn for ever. */
#define MOST_WASTED_IN_A_ROW 100000

struct worker {
    struct agent *agent; /* NULL once it has finished */
    struct random random;
    double flip_chance;
    bool will_need; /* in its next step; only foresight may look */
    bool is_admitted, has_stepped;
    size_t steps_done;
};

struct crowd {
    const struct crowd_spec *spec;
    struct turns *turns;
    struct worker *workers;
    struct worker **by_progress;
    struct random random;
    size_t unfinished;
    uint64_t time, wasted, wasted_in_a_row, units_used, finish_time_sum;
};

static double draw_around(struct random *random, double mean)
{
    return mean + fmin(mean, 1 - mean) * (2 * random_unit(random) - 1);
}

static void draw_next_need(const struct crowd_spec *spec, struct worker *worker)
{
    if (spec->spread == SPREAD_EACH_STEP)
        worker->flip_chance = draw_around(&worker->random, spec->flip_chance);
    worker->will_need ^= random_unit(&worker->random) < worker->flip_chance;
}

static void note_admission(void *context, void *owner, uint64_t turn)
{
    (void)context, (void)turn;
    struct worker *worker = owner;
    worker->is_admitted = true;
}

static void note_verdict(void *context, void *owner, bool was_good)
{
    (void)context;
    struct worker *worker = owner;
    worker->steps_done += was_good;
}

static bool gather(struct crowd *crowd)
{
    const struct crowd_spec *spec = crowd->spec;
    for (size_t i = 0; i < spec->agents; i++) {
        struct worker *worker = &crowd->workers[i];
        *worker = (struct worker){.agent = turns_join(crowd->turns, worker),
                                  .random = {random_next(&crowd->random)},
                                  .flip_chance = spec->flip_chance,
                                  .will_need = i % 2};
        if (!worker->agent)
            return false;
        if (spec->spread == SPREAD_EACH_AGENT)
            worker->flip_chance = draw_around(&worker->random, spec->flip_chance);
        draw_next_need(spec, worker);
        turns_ask(crowd->turns, worker->agent);
        crowd->by_progress[i] = worker;
    }
    return true;
}

static int compare_progress(const void *left, const void *right)
{
    const struct worker *a = *(struct worker *const *)left, *b = *(struct worker *const *)right;
    if (a->steps_done != b->steps_done)
        return a->steps_done < b->steps_done ? -1 : 1;
    return (a > b) - (a < b);
}

/* All who will need no unit, and as many of the rest as there are units, the furthest behind. */
static void admit_by_foresight(struct crowd *crowd, bool is_surge)
{
    qsort(crowd->by_progress, crowd->spec->agents, sizeof crowd->by_progress[0], compare_progress);
    uint64_t units = crowd->spec->rules.units;
    for (size_t i = 0; i < crowd->spec->agents; i++) {
        struct worker *worker = crowd->by_progress[i];
        bool needs = is_surge || worker->will_need;
        if (worker->agent && needs <= units) {
            units -= needs;
            worker->is_admitted = true;
        }
    }
}

/* Returns the units that the admitted needed. */
static uint64_t take_steps(struct crowd *crowd, bool is_surge)
{
    uint64_t demand = 0;
    for (size_t i = 0; i < crowd->spec->agents; i++) {
        struct worker *worker = &crowd->workers[i];
        worker->has_stepped = worker->is_admitted;
        worker->is_admitted = false;
        if (!worker->has_stepped)
            continue;
        bool needs = is_surge || worker->will_need;
        demand += needs;
        draw_next_need(crowd->spec, worker);
        if (crowd->spec->rules.policy)
            turns_report(crowd->turns, worker->agent, needs);
        else
            worker->steps_done++;
    }
    return demand;
}

static void ask_again_or_leave(struct crowd *crowd)
{
    for (size_t i = 0; i < crowd->spec->agents; i++) {
        struct worker *worker = &crowd->workers[i];
        if (worker->has_stepped && worker->steps_done < crowd->spec->steps) {
            turns_ask(crowd->turns, worker->agent);
        } else if (worker->has_stepped) {
            turns_leave(crowd->turns, worker->agent);
            worker->agent = NULL;
            crowd->unfinished--;
            crowd->finish_time_sum += crowd->time;
        }
    }
}

/* Waste is counted here, from the steps themselves, so that it also checks the verdicts. */
static void play_turn(struct crowd *crowd)
{
    const struct crowd_spec *spec = crowd->spec;
    bool is_surge = random_unit(&crowd->random) < spec->surge_chance;
    crowd->time++;
    if (spec->rules.policy)
        turns_settle(crowd->turns, 0);
    else
        admit_by_foresight(crowd, is_surge);

    uint64_t demand = take_steps(crowd, is_surge);
    bool is_wasted = demand > spec->rules.units;
    crowd->units_used += is_wasted ? 0 : demand;
    crowd->wasted += is_wasted;
    crowd->wasted_in_a_row = is_wasted ? crowd->wasted_in_a_row + 1 : 0;
    if (spec->rules.policy)
        turns_settle(crowd->turns, 0);
    ask_again_or_leave(crowd);
}

static bool play(struct crowd *crowd, struct failure *failure)
{
    if (!crowd->turns || !crowd->workers || !crowd->by_progress || !gather(crowd))
        return fail_memory(failure);
    while (crowd->unfinished && crowd->wasted_in_a_row < MOST_WASTED_IN_A_ROW)
        play_turn(crowd);
    INVARIANT(turns_view(crowd->turns).wasted == crowd->wasted);
    return true;
}

static bool add_run(const struct crowd_spec *spec, uint64_t seed, struct crowd_result *result,
                    struct failure *failure)
{
    struct turn_listener listener = {.admitted = note_admission, .judged = note_verdict};
    struct crowd crowd = {
        .spec = spec,
        .turns = turns_create(&spec->rules, &listener),
        .workers = memory_allocate(spec->agents * sizeof crowd.workers[0]),
        .by_progress = memory_allocate(spec->agents * sizeof crowd.by_progress[0]),
        .random = {seed},
        .unfinished = spec->agents,
    };
    bool ok = play(&crowd, failure);
    turns_destroy(crowd.turns);
    free(crowd.workers);
    free(crowd.by_progress);

    double weight = crowd.unfinished ? NAN : 1 / (double)spec->runs;
    double units_offered = (double)(crowd.time - crowd.wasted) * (double)spec->rules.units;
    result->mean_time += weight * (double)crowd.finish_time_sum / (double)spec->agents;
    result->longest_time += weight * (double)crowd.time;
    result->wasted += weight * (double)crowd.wasted;
    result->use += weight * (double)crowd.units_used / units_offered;
    return ok;
}

bool crowd_run(const struct crowd_spec *spec, struct random random, struct progress *progress,
               struct crowd_result *result, struct failure *failure)
{
    *result = (struct crowd_result){0};
    for (size_t run = 0; run < spec->runs && !isnan(result->mean_time); run++) {
        if (!add_run(spec, random_next(&random), result, failure))
            return false;
        if (progress)
            progress_update(progress, (double)run / (double)spec->runs);
    }
    return true;
}

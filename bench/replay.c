/* Replays a trace of requests to language models, sped up, as group claims on a pool of GPUs. A GPU
 * serves one service at a time, and changing over is slow. It keeps its own record of who is on
 * each GPU, and fails if two services ever share one. */
#include <allot.h>
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "timing.h"

#define MILLISECOND_NS INT64_C(1000000)
#define CHANGE_NS (2000 * MILLISECOND_NS)
#define TOKEN_NS (20 * MILLISECOND_NS)

enum {
    MOST_GPUS = 64,
    MOST_JOBS = 1 << 22,
    THREADS = 400,
    STACK_SIZE = 256 * 1024,
};

struct job {
    int64_t arrival_ns, tokens;
    char service[32];
};

struct gpu {
    const char *service;
    int users;
    bool is_changing;
};

struct replay {
    const char *address;
    int gpu_count, seats, speed_up;
    struct job *jobs;
    int64_t *waits_ns, *lags_ns; /* in the trace's time; a lag is how late the replay asked */
    size_t job_count;
    atomic_size_t next_job;
    int64_t start_ns;

    pthread_mutex_t mutex; /* for what follows */
    struct gpu gpus[MOST_GPUS];
    long changes;
};

static void check(allot_status status)
{
    if (status != ALLOT_OK)
        errx(1, "%s", allot_message());
}

/* Lines are t_ms,service,context_tokens,generated_tokens, under a heading. */
static void read_trace(struct replay *replay, const char *path)
{
    FILE *file = fopen(path, "r");
    replay->jobs = calloc(MOST_JOBS, sizeof *replay->jobs);
    replay->waits_ns = calloc(MOST_JOBS, sizeof *replay->waits_ns);
    replay->lags_ns = calloc(MOST_JOBS, sizeof *replay->lags_ns);
    if (!file || !replay->jobs || !replay->waits_ns || !replay->lags_ns)
        err(64, "%s", path);
    char line[256];
    for (int number = 1; fgets(line, sizeof line, file); number++) {
        if (replay->job_count == MOST_JOBS)
            errx(64, "%s: more than %d requests", path, MOST_JOBS);
        struct job *job = &replay->jobs[replay->job_count];
        int arrival_ms, tokens;
        if (sscanf(line, "%9d,%31[^,],%*d,%6d", &arrival_ms, job->service, &tokens) == 3) {
            job->arrival_ns = arrival_ms * MILLISECOND_NS;
            job->tokens = tokens;
            replay->job_count++;
        } else if (number > 1 && line[strspn(line, " \t\r\n")]) {
            errx(64, "%s:%d: expected t_ms,service,context_tokens,generated_tokens", path, number);
        }
    }
    fclose(file);
    if (!replay->job_count)
        errx(64, "%s: there are no requests", path);
}

/* Returns whether the GPU must first be changed over. */
static bool enter(struct replay *replay, struct gpu *gpu, const char *service)
{
    pthread_mutex_lock(&replay->mutex);
    bool must_change = !gpu->service || strcmp(gpu->service, service) != 0;
    if (must_change && gpu->users)
        errx(1, "%s and %s shared a GPU", gpu->service, service);
    if (gpu->is_changing || gpu->users == replay->seats)
        errx(1, "%s got a GPU that was full or not ready", service);
    *gpu = (struct gpu){service, gpu->users + 1, must_change};
    replay->changes += must_change;
    pthread_mutex_unlock(&replay->mutex);
    return must_change;
}

static void update(struct replay *replay, struct gpu *gpu, int leavers)
{
    pthread_mutex_lock(&replay->mutex);
    gpu->is_changing = false;
    gpu->users -= leavers;
    pthread_mutex_unlock(&replay->mutex);
}

static void serve(struct replay *replay, allot_client *client, size_t index)
{
    const struct job *job = &replay->jobs[index];
    int64_t arrival_ns = replay->start_ns + job->arrival_ns / replay->speed_up;
    sleep_until(arrival_ns);
    replay->lags_ns[index] = (now_ns() - arrival_ns) * replay->speed_up;

    allot_hold *hold;
    check(allot_acquire(client, &(allot_claim){.name = "gpu", .group = job->service}, 1,
                        &(allot_options){.flags = ALLOT_SETUP}, &hold));
    struct gpu *gpu = &replay->gpus[atoi(allot_got(hold, 0) + strlen("gpu/"))];
    if (enter(replay, gpu, job->service)) {
        sleep_until(now_ns() + CHANGE_NS / replay->speed_up);
        update(replay, gpu, 0);
    }
    if (allot_needs_setup(hold))
        check(allot_setup_done(hold));

    replay->waits_ns[index] = (now_ns() - arrival_ns) * replay->speed_up;
    sleep_until(now_ns() + job->tokens * TOKEN_NS / replay->speed_up);
    update(replay, gpu, 1);
    check(allot_release(hold));
}

static void *serve_jobs(void *context)
{
    struct replay *replay = context;
    allot_client *client;
    check(allot_open_with(replay->address, &(allot_client_options){.flags = ALLOT_NO_THREAD},
                          &client));
    for (size_t index; (index = replay->next_job++) < replay->job_count;)
        serve(replay, client, index);
    allot_close(client);
    return NULL;
}

static void define_pool(const struct replay *replay)
{
    char json[128];
    snprintf(json, sizeof json,
             "{\"resources\": {\"gpu\": {\"members\": \"0-%d\", \"seats\": %d}}}",
             replay->gpu_count - 1, replay->seats);
    allot_client *client;
    check(allot_open(replay->address, &client));
    check(allot_define(client, json, false));
    allot_close(client);
}

static void report(const struct replay *replay)
{
    size_t count = replay->job_count;
    double total_s = 0;
    for (size_t i = 0; i < count; i++)
        total_s += (double)replay->waits_ns[i] / SECOND_NS;
    sort_times(replay->waits_ns, count);
    sort_times(replay->lags_ns, count);
    printf("{\"requests\": %zu, \"changes\": %ld, \"mean_s\": %f, \"median_s\": %f, \"p99_s\": %f, "
           "\"longest_s\": %f, \"lag_s\": %f}\n",
           count, replay->changes, total_s / (double)count,
           percentile_s(replay->waits_ns, count, 50), percentile_s(replay->waits_ns, count, 99),
           percentile_s(replay->waits_ns, count, 100), percentile_s(replay->lags_ns, count, 99));
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(64, "usage: ADDRESS TRACE.csv GPUS SEATS SPEED-UP");
    struct replay replay = {argv[1], atoi(argv[3]), atoi(argv[4]), atoi(argv[5]),
                            .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (replay.gpu_count < 1 || replay.gpu_count > MOST_GPUS || replay.seats < 1 ||
        replay.speed_up < 1)
        errx(64, "GPUS is from 1 to %d; SEATS and SPEED-UP are at least 1", MOST_GPUS);
    read_trace(&replay, argv[2]);
    define_pool(&replay);

    pthread_t threads[THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    replay.start_ns = now_ns() + SECOND_NS;
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], &attributes, serve_jobs, &replay) != 0)
            errx(1, "cannot start %d threads", THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    report(&replay);
    free(replay.jobs);
    free(replay.waits_ns);
    free(replay.lags_ns);
}

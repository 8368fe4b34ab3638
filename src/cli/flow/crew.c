#include "cli/flow/crew.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/clock.h"

/* ---- One worker ---- */

void worker_send(struct worker *worker, enum errand_kind kind, const struct task *task)
{
    struct errand errand;
    memset(&errand, 0, sizeof errand);
    errand.kind = kind;
    errand.task = task;
    errand.attempt = task ? task->attempt : 0;
    send(worker->channel, &errand, sizeof errand, MSG_NOSIGNAL);
}

enum report_kind worker_hear(struct worker *worker)
{
    struct report *report = &worker->report;
    if (recv(worker->channel, report, sizeof *report, 0) <= 0)
        *report = (struct report){REPORT_GONE, EXIT_NO_HOLD, 0, "the process that ran it has died"};
    return report->kind;
}

/* A waiter's grant may cross the errand, and a worker whose job has failed may be dying. */
void worker_release(struct worker *worker)
{
    bool is_sound = worker->report.kind == REPORT_ENDED && worker->state == WORKER_FINISHED &&
                    !worker->report.status;
    worker_send(worker, is_sound ? ERRAND_DROP : ERRAND_RELEASE, NULL);
    while (!is_sound && worker->report.kind != REPORT_GONE &&
           worker_hear(worker) != REPORT_RELEASED)
        continue;
    worker->state = worker->report.kind == REPORT_GONE ? WORKER_GONE : WORKER_IDLE;
    worker->has_report = false;
}

void worker_end_job(const struct worker *worker)
{
    kill(worker->front, SIGKILL);
}

/* ---- Starting and ending them ---- */

bool crew_open(struct crew *crew, struct failure *failure)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction inherited;
        if (sigaction(endings[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaddset(&taken, endings[i]);
    }
    sigprocmask(SIG_BLOCK, &taken, &crew->blocked_before);
    signal(SIGCHLD, SIG_DFL); /* so that a front's pid stays ours until it is reaped */

    getrlimit(RLIMIT_NOFILE, &crew->files_before);
    rlim_t most_files = crew->files_before.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most_files, most_files});
    crew->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    return crew->signals >= 0 ||
           fail(failure, FAILURE_SYSTEM, "cannot watch for signals: %s", strerror(errno));
}

static _Noreturn void become_worker(const struct crew *crew, pid_t flow, const int ends[2])
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != flow)
        _exit(EX_OSERR);
    close(crew->signals);
    close(ends[0]);
    LIST_EACH (other, &crew->workers, struct worker, in_crew)
        close(other->channel);
    setrlimit(RLIMIT_NOFILE, &crew->files_before);
    sigprocmask(SIG_SETMASK, &crew->blocked_before, NULL);
    worker_serve(ends[1], &crew->settings);
}

static struct worker *start_worker(struct crew *crew, struct failure *failure)
{
    struct worker *worker = memory_zeroed(sizeof *worker);
    int ends[2] = {-1, -1};
    pid_t flow = getpid();
    bool is_ready = worker && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    pid_t front = is_ready ? fork() : -1;
    if (front == 0)
        become_worker(crew, flow, ends);
    if (front < 0) {
        fail(failure, FAILURE_SYSTEM, "cannot start more than %zu workers: %s; lower -j",
             crew->count, strerror(errno));
        close(ends[0]);
        close(ends[1]);
        free(worker);
        return NULL;
    }
    close(ends[1]);
    worker->front = front;
    worker->channel = ends[0];
    list_append(&crew->workers, &worker->in_crew);
    crew->count++;
    return worker;
}

struct worker *crew_hire(struct crew *crew, struct failure *failure)
{
    LIST_EACH (worker, &crew->workers, struct worker, in_crew)
        if (worker->state == WORKER_IDLE && !worker->has_report)
            return worker;
    return start_worker(crew, failure);
}

static void dismiss(struct crew *crew, struct worker *worker)
{
    while (worker_hear(worker) != REPORT_GONE)
        continue;
    close(worker->channel);
    waitpid(worker->front, NULL, 0);
    list_remove(&crew->workers, &worker->in_crew);
    crew->count--;
    free(worker);
}

void crew_close(struct crew *crew)
{
    LIST_EACH (worker, &crew->workers, struct worker, in_crew) {
        if (worker->state == WORKER_RUNNING)
            worker_end_job(worker);
        shutdown(worker->channel, SHUT_WR);
    }
    LIST_EACH (worker, &crew->workers, struct worker, in_crew)
        dismiss(crew, worker);
    buffer_free(&crew->watched);
    if (crew->signals >= 0)
        close(crew->signals);
}

/* ---- Waiting ---- */

static void watch(struct crew *crew, int descriptor)
{
    buffer_add(&crew->watched, &(struct pollfd){descriptor, POLLIN, 0}, sizeof(struct pollfd));
}

bool crew_await(struct crew *crew, int64_t until_us, struct failure *failure)
{
    buffer_truncate(&crew->watched, 0);
    LIST_EACH (worker, &crew->workers, struct worker, in_crew) {
        if (worker->state == WORKER_GONE)
            dismiss(crew, worker);
        else
            watch(crew, worker->channel);
    }
    watch(crew, crew->signals);
    if (crew->watched.failed)
        return fail_memory(failure);

    struct pollfd *watched = (struct pollfd *)crew->watched.bytes;
    poll_until(watched, crew->count + 1, until_us);
    LIST_EACH (worker, &crew->workers, struct worker, in_crew) {
        worker->has_report = watched++->revents;
        if (worker->has_report)
            worker_hear(worker);
    }
    return true;
}

#include "support/daemon.h"

#include <allot.h>
#include <ftw.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/library.h"

/* While it is bound, only a daemon that is told its number can get the port. */
static int hold_port(struct daemon *daemon)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    assert_int_equal(bind(holder, (struct sockaddr *)&name, sizeof name), 0);
    assert_int_equal(getsockname(holder, (struct sockaddr *)&name, &(socklen_t){sizeof name}), 0);
    (void)snprintf(daemon->tcp_address, sizeof daemon->tcp_address, "tcp://127.0.0.1:%d",
                   ntohs(name.sin_port));
    return holder;
}

void daemon_open(struct daemon *daemon, const char *grace)
{
    *daemon = (struct daemon){.folder = "/tmp/allot-XXXXXX", .grace = grace};
    assert_non_null(mkdtemp(daemon->folder));
    assert_int_equal(setenv("HOME", daemon->folder, true), 0);
    (void)snprintf(daemon->address, sizeof daemon->address, "unix:%s/allot.sock", daemon->folder);
    daemon->port_holder = hold_port(daemon);
    daemon_start(daemon);
}

static bool answers(const char *address)
{
    allot_client *client;
    bool is_there = allot_open(address, &client) == ALLOT_OK &&
                    allot_command(client, (const char *[]){"PING"}, 1, NULL) == ALLOT_OK;
    allot_close(client);
    return is_there;
}

void daemon_start(struct daemon *daemon)
{
    daemon->pid = fork();
    if (daemon->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(ALLOTD_PATH, "allotd", "--dir", daemon->folder, "--grace", daemon->grace, "--listen",
              daemon->tcp_address, NULL);
        _exit(127);
    }
    assert_true(daemon->pid > 0);
    AWAIT(answers(daemon->address));
}

void daemon_end(struct daemon *daemon, int signal)
{
    int status;
    assert_true(daemon->pid > 0);
    kill(daemon->pid, signal);
    kill(daemon->pid, SIGCONT);
    assert_int_equal(waitpid(daemon->pid, &status, 0), daemon->pid);
    daemon->pid = 0;
    assert_int_equal(status, signal == SIGKILL ? SIGKILL : 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void daemon_close(struct daemon *daemon)
{
    if (daemon->pid)
        daemon_end(daemon, SIGTERM);
    close(daemon->port_holder);
    nftw(daemon->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void freeze(pid_t child)
{
    assert_int_equal(kill(child, SIGSTOP), 0);
    assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
}

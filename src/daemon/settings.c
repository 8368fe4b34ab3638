#include "daemon/settings.h"

#include <stdlib.h>

#include "daemon/alarm.h"

#define FIELD(name) offsetof(struct settings, name)

static const struct option_row ROWS[] = {
    {0, "dir", "DIR", option_text, FIELD(dir), "the folder of the store and of allot.sock"},
    {0, "listen", "ADDRESS", option_list, FIELD(listen),
     "listen on unix:PATH, tcp://HOST:PORT or tls://HOST:PORT too"},
    {0, "grace", "DURATION", option_period, FIELD(grace_us),
     "how long holders have to come back after a restart (default 10s)"},
    {0, "users", "FILE", option_text, FIELD(users), "who may log in, and who is an admin"},
    {0, "tls-cert", "FILE", option_text, FIELD(tls_certificate), "the certificate chain, as PEM"},
    {0, "tls-key", "FILE", option_text, FIELD(tls_key), "its private key, as PEM"},
    {0, "insecure", NULL, option_flag, FIELD(is_insecure), "allow tcp:// off loopback"},
    {0, "max-connections", "N", option_number, FIELD(most_connections),
     "in all (default 65536, or as the limit on open files allows)"},
    {0, "max-user-connections", "N", option_number, FIELD(most_user_connections),
     "of each user but admins (default three quarters of all)"},
    {0, "max-holds", "N", option_number, FIELD(most_holds), "of each user (default 2000000)"},
    {0, "max-waiters", "N", option_number, FIELD(most_waiters), "of each user (default 200000)"},
    {0, "detach", NULL, option_flag, FIELD(detaches),
     "go to the background, and exit 0 once a daemon listens in DIR"},
    {0, "idle-exit", "DURATION", option_period, FIELD(idle_exit_us),
     "stop after so long with no connection and no hold"},
    {0, "hash-secret", "USER", option_text, FIELD(user_to_hash),
     "read a secret from stdin, and print a line for the users file"},
    {0, "version", NULL, option_flag, FIELD(wants_version), "print the version"},
};

bool settings_parse(struct settings *settings, char **arguments, struct failure *failure)
{
    *settings = (struct settings){
        .grace_us = 10 * US_PER_S,
        .most_connections = 65536,
        .most_holds = 2000000,
        .most_waiters = 200000,
    };
    struct option_table table = {ROWS, COUNT_OF(ROWS), settings};
    struct command_line line = {.tables = &table, .table_count = 1};
    if (!options_parse(&line, arguments, failure))
        return false;
    settings->wants_help = line.wants_help;
    if (settings->wants_help || settings->wants_version || settings->user_to_hash)
        return true;
    if (!settings->dir || !*settings->dir)
        return fail(failure, FAILURE_INVALID, "say where to keep the store, with --dir DIR");
    if (!settings->tls_certificate != !settings->tls_key)
        return fail(failure, FAILURE_INVALID, "--tls-cert and --tls-key go together");
    return true;
}

void settings_free(struct settings *settings)
{
    free(settings->listen.words);
}

void settings_add_help(struct buffer *out)
{
    struct option_table table = {ROWS, COUNT_OF(ROWS), NULL};
    buffer_add_text(out, "Usage: allotd --dir DIR [OPTIONS]\n\n"
                         "Serves locks and resources on DIR/allot.sock, until SIGTERM.\n\n");
    options_help(&(struct command_line){.tables = &table, .table_count = 1}, out);
    buffer_add_text(out, "\nExamples:\n"
                         "  allotd --dir ~/allot --listen tcp://127.0.0.1:7420\n"
                         "  allotd --hash-secret ci >> users\n"
                         "  allotd --dir /var/lib/allot --listen tls://0.0.0.0:7420 \\\n"
                         "         --users users --tls-cert cert.pem --tls-key key.pem\n");
}

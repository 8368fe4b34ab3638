/* Advisory locks: one prepared statement takes them all, and one gives them back. */
#include <inttypes.h>
#include <libpq-fe.h>

#include "locker.h"

static const char *const statement_names[] = {"give", "take1", "take2", "take3"};

static void check(PGconn *connection, PGresult *result)
{
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
        errx(1, "postgres: %s", PQerrorMessage(connection));
    PQclear(result);
}

static void *open_session(const char *address, int ttl_ms)
{
    static const char *const statements[] = {
        "select pg_advisory_unlock_all()",
        "select pg_advisory_lock($1)",
        "select pg_advisory_lock($1), pg_advisory_lock($2)",
        "select pg_advisory_lock($1), pg_advisory_lock($2), pg_advisory_lock($3)",
    };
    (void)ttl_ms;
    PGconn *connection = PQconnectdb(address);
    for (int i = 0; i <= MOST_TAKEN; i++)
        check(connection, PQprepare(connection, statement_names[i], statements[i], 0, NULL));
    return connection;
}

static void acquire(void *self, const struct locks *locks)
{
    char numbers[MOST_TAKEN][24];
    const char *values[MOST_TAKEN];
    for (int i = 0; i < locks->count; i++) {
        snprintf(numbers[i], sizeof numbers[i], "%" PRIu64, locks->each[i].number);
        values[i] = numbers[i];
    }
    check(self,
          PQexecPrepared(self, statement_names[locks->count], locks->count, values, NULL, NULL, 0));
}

static void release(void *self, const struct locks *locks)
{
    (void)locks;
    check(self, PQexecPrepared(self, statement_names[0], 0, NULL, NULL, NULL, 0));
}

const struct locker postgres_locker = {"postgres", open_session, acquire, release};

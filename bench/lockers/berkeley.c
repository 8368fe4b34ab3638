/* Berkeley DB's lock_vec. `address` is a folder that processes share, or "memory:". */
#include <db.h>

#include "locker.h"

struct session {
    DB_ENV *environment;
    uint32_t locker;
};

static void check(int error)
{
    if (error)
        errx(1, "berkeley: %s", db_strerror(error));
}

static void *open_session(const char *address, int ttl_ms)
{
    (void)ttl_ms;
    struct session *session = zeroed_or_exit(sizeof *session);
    bool is_private = strcmp(address, "memory:") == 0;
    check(db_env_create(&session->environment, 0));
    check(session->environment->open(
        session->environment, is_private ? NULL : address,
        DB_CREATE | DB_INIT_LOCK | DB_THREAD | (is_private ? DB_PRIVATE : 0), 0));
    check(session->environment->lock_id(session->environment, &session->locker));
    return session;
}

static void apply(struct session *session, DB_LOCKREQ *requests, int count)
{
    check(session->environment->lock_vec(session->environment, session->locker, 0, requests, count,
                                         NULL));
}

static void acquire(void *self, const struct locks *locks)
{
    DBT names[MOST_TAKEN];
    DB_LOCKREQ requests[MOST_TAKEN];
    for (int i = 0; i < locks->count; i++) {
        names[i] = (DBT){.data = (void *)locks->each[i].name, .size = NAME_LENGTH};
        requests[i] = (DB_LOCKREQ){.op = DB_LOCK_GET, .mode = DB_LOCK_WRITE, .obj = &names[i]};
    }
    apply(self, requests, locks->count);
}

static void release(void *self, const struct locks *locks)
{
    (void)locks;
    apply(self, &(DB_LOCKREQ){.op = DB_LOCK_PUT_ALL}, 1);
}

const struct locker berkeley_locker = {"berkeley", open_session, acquire, release};

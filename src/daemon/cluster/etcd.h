/* The registry on etcd, through its JSON gateway. Under the prefix:
 *
 *     data/KEY      the registry's entries
 *     alive/RUN     one for each running node, on a lease that it keeps renewing
 *     writer/NAME   put by each call that writes, so that an abandoned one cannot land late
 *     secret        what nodes prove to one another that they know
 */
#pragma once

#include "base/failure.h"
#include "cluster/registry.h"

struct event_base;
struct etcd;

enum {
    SECRET_SIZE = 32
};

struct etcd_options {
    const char *urls;                                  /* comma-separated http:// and https:// */
    const char *prefix;                                /* or NULL for "/allot/" */
    const char *ca_file, *certificate_file, *key_file; /* each may be NULL */
    const char *credentials_file;                      /* holds USER:PASSWORD; or NULL */
    const char *node;
    uint64_t run;

    /* These are called from the event loop, never from within a function below. */
    void *context;
    /* Once: the secret is known, and this run shows as alive. Calls may begin. */
    void (*ready)(void *context, const unsigned char secret[SECRET_SIZE]);
    /* Once for each etcd_call(). If no endpoint answered in time, `answer` is NULL. */
    void (*answered)(void *context, const struct registry_answer *answer);
    /* Why etcd cannot be used, when that changes; NULL when it can again. It keeps trying. */
    void (*troubled)(void *context, const struct failure *failure);
};

struct etcd *etcd_open(struct event_base *events, const struct etcd_options *options,
                       struct failure *failure);

/* Copies what it needs of `call`. */
void etcd_call(struct etcd *etcd, const struct registry_call *call);

void etcd_close(struct etcd *etcd);

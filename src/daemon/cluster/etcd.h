/* The registry on etcd. Under the prefix:
 *
 *     data/KEY      the registry's entries
 *     writer/NAME   put by each call that writes, so that an abandoned one cannot land late
 *     alive/RUN     one for each running node; see presence.h
 *     charter       what the nodes share; see there too
 */
#pragma once

#include "cluster/registry.h"
#include "daemon/cluster/gateway.h"

struct etcd {
    struct server *server;
    void (*answered)(struct server *server, const struct registry_answer *answer); /* or NULL */

    struct lane *lane;
    uint64_t writer_revision;
    uint64_t version; /* of the call under way */
    json_t *writes;
};

/* Fill in the first two, and zero the rest. Call etcd_close() either way. */
bool etcd_open(struct etcd *etcd, struct gateway *gateway);
void etcd_close(struct etcd *etcd);

/* Copies what it needs of `call`. It is answered once, and not before this returns. */
void etcd_call(struct etcd *etcd, const struct registry_call *call);

/* Connections between nodes. Both ends prove that they know the cluster's secret, and name their
 * version and their ids. A *link* carries the nodes' own messages: there is one for each pair,
 * which the younger dials and keeps dialling. A *tunnel* carries one client's commands. */
#pragma once

#include "cluster/node.h"
#include "daemon/cluster/etcd.h"

struct links;

struct links_options {
    const char *address; /* HOST:PORT, to listen on */

    /* These are called from the event loop, never from within a function below. */
    void *context;
    /* The link came up or went down; nothing more arrives of what was sent before. */
    void (*relinked)(void *context, node_id peer);
    /* Returning false cuts the link. */
    bool (*received)(void *context, node_id peer, const char *bytes, size_t length);
};

/* Binds the address, so that a mistake shows at once. */
struct links *links_open(struct event_base *events, const struct links_options *options,
                         struct failure *failure);

/* Begins to accept links, also from nodes too young to be known here yet. */
void links_start(struct links *links, node_id self, const unsigned char secret[SECRET_SIZE]);

/* Dials the node's older members, and cuts the links to those that are members no longer. */
void links_follow(struct links *links, const struct node *node);

/* Queues a message, or drops it if the link is down. */
void links_send(struct links *links, node_id peer, const char *bytes, size_t length);

/* Writes what is queued, with one system call for each link that has any. */
void links_flush(struct links *links);

void links_close(struct links *links);

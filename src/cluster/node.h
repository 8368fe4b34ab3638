/* One node of a cluster, as a state machine: events and the time go in, and what must be sent comes
 * out through its ports. It has no I/O, clock or globals, and draws only from its seed.
 *
 * A node has two arbiters. Its clients use the *front* as they would on one machine: it has their
 * requests, ids and leases, but grants only what the node tells it to. The other arbitrates the
 * resources that this node is *home* to, among the parts of requests that all nodes send it. */
#pragma once

#include "cluster/registry.h"
#include "core/view.h"

struct node;

/* One run of a node. Ids rise in the order of joining, and none is used twice; 0 is nobody. */
typedef uint32_t node_id;

struct member {
    node_id id;
    uint64_t run; /* as in registry_answer.alive */
    const char *name, *address;
};

enum node_state {
    NODE_JOINING,
    NODE_SERVING,
    NODE_LEAVING,
    NODE_LEFT,     /* its holds and homes are handed over */
    NODE_EXPELLED, /* the others took it for dead: drop every client, and start afresh */
    NODE_FAILED,   /* see node_failure() */
};

/* A port must not call the node back, other than to look. What it is given lasts until it returns.
 */
struct node_ports {
    void *context;

    /* Messages arrive whole and in order, or are lost with their link: see node_relink(). */
    void (*send)(void *context, node_id to, const char *bytes, size_t length);

    /* To be followed by one node_answer(). */
    void (*call)(void *context, const struct registry_call *call);

    /* The state or the members may have changed. */
    void (*changed)(void *context);
};

/* ---- Events. After any of them, or any event in the front, call node_run(). ---- */

/* Returns false if the bytes make no sense; the link should then be cut. */
bool node_receive(struct node *node, node_id from, const char *bytes, size_t length);

/* The link to `peer` has come up or gone down. */
void node_relink(struct node *node, node_id peer);

/* NULL if the call failed or took too long. */
void node_answer(struct node *node, const struct registry_answer *answer);

/* ---- Looking ---- */

enum node_state node_state(const struct node *node);
node_id node_self(const struct node *node);

/* The live members, this one included, oldest first. Good until the next event. */
size_t node_member_count(const struct node *node);
const struct member *node_member(const struct node *node, size_t index);

/* The node that arbitrates a resource. */
const struct member *node_home(const struct node *node, const char *name);

/* The node whose front has the request `id` if any has: the one that made it or, once that is gone,
 * the oldest member. */
const struct member *node_owner(const struct node *node, uint64_t id);

/* Whether this node is sure that it has not been replaced. While it is not, it must tell no client
 * that a hold is still good. */
bool node_is_valid(const struct node *node);

/* Whether a dead node is being waited out, so that its holds may yet be reclaimed. */
bool node_is_recovering(const struct node *node);

/* The arbiter of what this node is home to. Its requests are parts, with ids of their own. */
const struct arbiter *node_home_arbiter(const struct node *node);

/* The id, as clients know it, of the request that this is a part of; 0 for a sub-token. */
uint64_t node_part_of(const struct request *part);

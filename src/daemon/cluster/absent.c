/* For a tree without src/cluster. */
#include "daemon/cluster/cluster.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

bool cluster_open(struct server *server, struct failure *failure)
{
    return fail(failure, FAILURE_INVALID, "this build cannot join a cluster");
}
void cluster_close(struct server *server)
{
}
void cluster_advance(struct server *server)
{
}
void cluster_work(struct server *server)
{
}
void cluster_hurry(struct server *server)
{
}
void cluster_flush(struct server *server)
{
}
bool cluster_leave(struct server *server, struct failure *failure)
{
    return true;
}
void cluster_route(struct connection *connection, char *command, size_t length)
{
}
enum verdict cluster_edit(struct connection *connection, const struct change *change,
                          struct failure *failure)
{
    return VERDICT_FAILED;
}
enum verdict cluster_secure(struct connection *connection, uint64_t id, uint64_t *serial,
                            struct failure *failure)
{
    return VERDICT_FAILED;
}
bool cluster_may_reclaim(const struct server *server, uint64_t id)
{
    return false;
}
void cluster_disconnect(struct connection *connection)
{
}
json_t *cluster_describe(const struct server *server)
{
    return json_null();
}

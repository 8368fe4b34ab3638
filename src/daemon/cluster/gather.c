#include "daemon/cluster/gather.h"

#include "base/memory.h"
#include "daemon/cluster/tunnel.h"

struct gathering {
    share_merger *merge;
    size_t count, awaited_count;
    struct share shares[];
};

static void cancel(struct connection *connection)
{
    struct gathering *gathering = connection->deferred.context;
    for (size_t i = 0; i < gathering->count; i++)
        buffer_free(&gathering->shares[i].reply);
    free(gathering);
}

/* An error is this node's to give; from another it only means that its share is missing. */
static bool read_share(const struct cluster *cluster, struct share *share, struct failure *failure)
{
    struct buffer *reply = &share->reply;
    if (reply->failed)
        return fail_memory(failure);
    if (!reply->length)
        return true;
    struct resp_value value =
        resp_read(&(struct resp_reader){reply->bytes, reply->bytes + reply->length});
    if (value.type == RESP_STRING)
        share->content = (struct span){value.text, value.length};
    return value.type != RESP_ERROR || share->node != node_self(cluster->node) ||
           resp_read_failure(value.text, failure);
}

static bool answer(struct connection *connection, struct failure *failure)
{
    struct gathering *gathering = connection->deferred.context;
    bool is_whole = true;
    for (size_t i = 0; i < gathering->count && is_whole; i++)
        is_whole = read_share(connection->server->cluster, &gathering->shares[i], failure);
    is_whole =
        is_whole && gathering->merge(connection, gathering->shares, gathering->count, failure);
    cancel(connection);
    return is_whole;
}

void gather_begin(struct connection *connection, struct span command, share_merger *merge)
{
    const struct cluster *cluster = connection->server->cluster;
    size_t count = node_member_count(cluster->node);
    struct gathering *gathering = memory_zeroed(sizeof *gathering + count * sizeof(struct share));
    if (!gathering) {
        struct failure failure;
        fail_memory(&failure);
        connection_reply(connection, &failure);
        return;
    }
    gathering->merge = merge;
    gathering->count = count;
    for (size_t i = 0; i < count; i++) {
        struct share *share = &gathering->shares[i];
        share->node = node_member(cluster->node, i)->id;
        share->is_awaited = cluster_reaches(cluster, share->node) &&
                            tunnel_send(connection, share->node, command, EXPECTS_REPLY);
        gathering->awaited_count += share->is_awaited;
    }
    connection_defer(connection, HOLDUP_DAEMON, answer);
    connection->deferred.context = gathering;
    connection->deferred.cancel = cancel;
    if (!gathering->awaited_count)
        connection_conclude(connection, NULL);
}

void gather_take(struct connection *connection, node_id from, struct span reply)
{
    struct gathering *gathering = connection->deferred.context;
    INVARIANT(connection->deferred.cancel == cancel);
    for (size_t i = 0; i < gathering->count; i++)
        if (gathering->shares[i].node == from)
            span_copy(&gathering->shares[i].reply, reply);
    if (--gathering->awaited_count == 0)
        connection_conclude(connection, NULL);
}

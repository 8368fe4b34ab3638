#include "daemon/cluster/overview.h"

#include "base/memory.h"
#include "daemon/status.h"

/* ---- The cluster itself ---- */

static json_t *describe_nodes(const struct cluster *cluster)
{
    json_t *nodes = json_array();
    for (size_t i = 0; nodes && cluster->node && i < node_member_count(cluster->node); i++) {
        const struct member *member = node_member(cluster->node, i);
        json_t *node = json_pack("{so so sb}", "name", status_json_text(member->name), "address",
                                 status_json_text(member->address), "answered", false);
        if (json_array_append_new(nodes, node) != 0) {
            json_decref(nodes);
            nodes = NULL;
        }
    }
    return nodes;
}

json_t *cluster_describe(const struct server *server)
{
    const struct cluster *cluster = server->cluster;
    if (!cluster)
        return json_null();
    struct failure failure;
    bool is_valid = cluster_check_valid(cluster, &failure);
    return json_pack("{so so sb sI so}", "node", status_json_text(server->settings->node), "error",
                     status_json_text(is_valid ? NULL : failure.text), "recovering",
                     cluster->node && node_is_recovering(cluster->node), "messages",
                     (json_int_t)(cluster->node ? node_sent_count(cluster->node) : 0), "nodes",
                     describe_nodes(cluster));
}

static void mark_answers(const struct node *node, json_t *daemon, const struct share *shares,
                         size_t count)
{
    json_t *nodes = json_object_get(json_object_get(daemon, "cluster"), "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++)
        for (size_t j = 0; j < count; j++)
            if (shares[j].node == node_member(node, i)->id && shares[j].content.bytes)
                json_object_set(json_array_get(nodes, i), "answered", json_true());
}

/* ---- Putting the shares together ---- */

/* Of a waiter, at one home; or at all of them. */
struct standing {
    uint64_t id, passes, flags;
    const char *waits_for;
};

struct record {
    enum record_kind kind;
    const char *json;
    struct standing standing;
};

static bool take_record(struct reader *reader, struct record *record)
{
    if (!reader_has_more(reader))
        return false;
    *record = (struct record){.kind = (enum record_kind)take_at_most(reader, RECORD_STANDING)};
    if (record->kind == RECORD_WAITER || record->kind == RECORD_STANDING)
        record->standing.id = take_number(reader);
    if (record->kind == RECORD_STANDING) {
        record->standing.passes = take_number(reader);
        record->standing.flags = take_number(reader);
        record->standing.waits_for = take_optional_text(reader);
    } else {
        record->json = take_text(reader);
    }
    return !reader->is_broken;
}

struct merging {
    const struct share *shares;
    size_t share_count;
    struct buffer standings; /* by id */
    struct buffer *out;
};

static int compare_standings(const void *a, const void *b)
{
    uint64_t first = ((const struct standing *)a)->id, second = ((const struct standing *)b)->id;
    return (first > second) - (first < second);
}

static void collect_standings(struct merging *merging)
{
    struct buffer *all = &merging->standings;
    struct record record;
    for (size_t i = 0; i < merging->share_count; i++)
        for (struct reader reader = {.rest = merging->shares[i].content};
             take_record(&reader, &record);)
            if (record.kind == RECORD_STANDING)
                buffer_add(all, &record.standing, sizeof record.standing);
    if (!all->length)
        return;
    struct standing *items = (struct standing *)all->bytes, *last = items;
    size_t count = all->length / sizeof *items;
    qsort(items, count, sizeof *items, compare_standings);
    for (const struct standing *item = items + 1; item < items + count; item++) {
        if (item->id != last->id)
            *++last = *item;
        last->passes = LARGER(last->passes, item->passes);
        last->flags |= item->flags;
        last->waits_for = last->waits_for ? last->waits_for : item->waits_for;
    }
    all->length = (size_t)(last + 1 - items) * sizeof *items;
}

static const char *spell_flag(uint64_t flag)
{
    return flag ? "true" : "false";
}

/* In place of the closing brace. */
static void add_standing(struct merging *merging, const struct standing *waiter)
{
    const struct standing *found =
        bsearch(waiter, buffer_text(&merging->standings),
                merging->standings.length / sizeof *waiter, sizeof *waiter, compare_standings);
    found = found ? found : waiter;
    struct buffer *out = merging->out;
    out->length -= out->length > 0;
    buffer_printf(out,
                  ",\"passes\":%llu,\"overdue\":%s,\"setting_aside\":%s,\"needs_drained\":%s,"
                  "\"waits_for\":",
                  (unsigned long long)found->passes, spell_flag(found->flags & STANDING_OVERDUE),
                  spell_flag(found->flags & STANDING_SETS_ASIDE),
                  spell_flag(found->flags & STANDING_NEEDS_DRAINED));
    status_json_write(out, status_json_text(found->waits_for));
    buffer_add_text(out, "}");
}

static void add_items(struct merging *merging, enum record_kind kind)
{
    const char *separator = "";
    struct record record;
    for (size_t i = 0; i < merging->share_count; i++) {
        for (struct reader reader = {.rest = merging->shares[i].content};
             take_record(&reader, &record);) {
            if (record.kind != kind)
                continue;
            buffer_add_text(merging->out, separator);
            buffer_add_text(merging->out, record.json);
            if (kind == RECORD_WAITER)
                add_standing(merging, &record.standing);
            separator = ",";
        }
    }
}

bool overview_merge(struct connection *connection, const struct share *shares, size_t count,
                    struct failure *failure)
{
    struct server *server = connection->server;
    struct status_json status = status_writer(server);
    struct merging merging = {shares, count, .out = &status.out};
    json_t *daemon = status_describe_daemon(server);
    mark_answers(server->cluster->node, daemon, shares, count);
    collect_standings(&merging);

    status_json_begin(&status, daemon);
    add_items(&merging, RECORD_RESOURCE);
    buffer_add_text(&status.out, "],\"holds\":[");
    add_items(&merging, RECORD_HOLD);
    buffer_add_text(&status.out, "],\"waiters\":[");
    add_items(&merging, RECORD_WAITER);
    buffer_add_text(&status.out, "]}");

    bool is_whole = status.out.failed || merging.standings.failed
                        ? fail_memory(failure)
                        : connection_check_buffer(connection, status.out.length, failure);
    if (is_whole)
        resp_add_bytes(&connection->output, status.out.bytes, status.out.length);
    buffer_free(&merging.standings);
    status_json_free(&status);
    return is_whole;
}

#include "daemon/cluster/etcd.h"

#include "base/memory.h"
#include "daemon/cluster/etcd_json.h"
#include "daemon/cluster/presence.h"

#define DATA_FOLDER "data/"

/* The operations of a transaction. One that succeeds has its writes after the first. */
enum {
    FOUND_ALIVE,
    FOUND_DATA,
    FOUND_WRITER,
};

static struct etcd_key key_of(const struct etcd *etcd, const char *folder, const char *name)
{
    return (struct etcd_key){etcd->server->settings->etcd_prefix, folder, name};
}

static struct etcd_key writer_key(const struct etcd *etcd)
{
    return key_of(etcd, "writer/", etcd->server->settings->node);
}

/* ---- Answers ---- */

/* An answer, and the memory that it points into. */
struct reading {
    struct registry_answer answer;
    struct buffer alive, entries, texts;
};

/* Adds the whole key and a NUL to `out`, and returns where its name starts. */
static size_t read_name(const struct etcd *etcd, const json_t *entry, const char *folder,
                        struct buffer *out)
{
    size_t start = out->length + strlen(etcd->server->settings->etcd_prefix) + strlen(folder);
    etcd_read_bytes(entry, "key", out);
    out->failed |= out->length < start;
    buffer_add(out, "", 1);
    return start;
}

static void read_alive(const struct etcd *etcd, const json_t *found, struct reading *reading)
{
    struct buffer *key = &reading->texts;
    for (size_t i = 0; i < json_array_size(found); i++) {
        size_t start = read_name(etcd, json_array_get(found, i), ALIVE_FOLDER, key);
        if (key->failed)
            return;
        uint64_t run = strtoull(key->bytes + start, NULL, 10);
        buffer_add(&reading->alive, &run, sizeof run);
        buffer_truncate(key, 0);
    }
    reading->answer.alive = (const uint64_t *)reading->alive.bytes;
    reading->answer.alive_count = reading->alive.length / sizeof(uint64_t);
}

static void read_entries(const struct etcd *etcd, const json_t *found, struct reading *reading)
{
    struct buffer *texts = &reading->texts;
    size_t count = json_array_size(found), size = 0;
    for (size_t i = 0; i < count; i++)
        size += json_string_length(json_object_get(json_array_get(found, i), "key")) +
                json_string_length(json_object_get(json_array_get(found, i), "value")) + 1;
    buffer_reserve(texts, size); /* so that it does not move */

    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(found, i);
        size_t name = read_name(etcd, item, DATA_FOLDER, texts), value = texts->length;
        etcd_read_bytes(item, "value", texts);
        if (texts->failed)
            return;
        struct registry_entry entry = {texts->bytes + name, texts->bytes + value,
                                       texts->length - value};
        buffer_add(&reading->entries, &entry, sizeof entry);
        if (strcmp(entry.key, ROSTER_KEY) == 0)
            reading->answer.version = etcd_read_number(item, "mod_revision");
    }
    reading->answer.entries = (const struct registry_entry *)reading->entries.bytes;
    reading->answer.entry_count = reading->entries.length / sizeof(struct registry_entry);
}

static void read_answer(struct etcd *etcd, const json_t *reply, struct reading *reading)
{
    reading->answer.was_current = json_is_true(json_object_get(reply, "succeeded"));
    read_alive(etcd, etcd_read_found(reply, FOUND_ALIVE), reading);
    if (!reading->answer.was_current) {
        read_entries(etcd, etcd_read_found(reply, FOUND_DATA), reading);
        const json_t *writer = json_array_get(etcd_read_found(reply, FOUND_WRITER), 0);
        etcd->writer_revision = etcd_read_number(writer, "mod_revision");
    } else if (json_array_size(etcd->writes)) {
        etcd->writer_revision = etcd_read_number(json_object_get(reply, "header"), "revision");
    }
}

static void send_call(struct etcd *etcd);

static void take_reply(void *context, const json_t *reply)
{
    struct etcd *etcd = context;
    struct reading reading = {0};
    if (reply)
        read_answer(etcd, reply, &reading);
    bool is_read =
        reply && !reading.alive.failed && !reading.entries.failed && !reading.texts.failed;

    /* With the roster unchanged, it was an abandoned call of our own that stood in the way. */
    if (is_read && !reading.answer.was_current && reading.answer.version == etcd->version)
        send_call(etcd);
    else
        etcd->answered(etcd->server, is_read ? &reading.answer : NULL);
    buffer_free(&reading.alive);
    buffer_free(&reading.entries);
    buffer_free(&reading.texts);
}

/* ---- Calls ---- */

static void send_call(struct etcd *etcd)
{
    const char *prefix = etcd->server->settings->etcd_prefix;
    json_t *conditions =
        json_pack("[o]", etcd_is_at(key_of(etcd, DATA_FOLDER, ROSTER_KEY), etcd->version));
    json_t *success = json_pack("[o]", etcd_list(prefix, ALIVE_FOLDER));
    bool is_whole = json_array_extend(success, etcd->writes) == 0;
    if (is_whole && json_array_size(etcd->writes))
        is_whole =
            !json_array_append_new(success, etcd_put(writer_key(etcd), "", 0, 0)) &&
            !json_array_append_new(conditions, etcd_is_at(writer_key(etcd), etcd->writer_revision));
    json_t *body = json_pack("{so so s[ooo]}", "compare", conditions, "success", success, "failure",
                             etcd_list(prefix, ALIVE_FOLDER), etcd_list(prefix, DATA_FOLDER),
                             etcd_get(writer_key(etcd)));
    if (!is_whole) {
        json_decref(body);
        body = NULL;
    }
    lane_post(etcd->lane, "/v3/kv/txn", body, take_reply);
}

void etcd_call(struct etcd *etcd, const struct registry_call *call)
{
    json_decref(etcd->writes);
    etcd->writes = json_array();
    etcd->version = call->version;
    for (size_t i = 0; i < call->write_count && etcd->writes; i++) {
        const struct registry_entry *write = &call->writes[i];
        struct etcd_key key = key_of(etcd, DATA_FOLDER, write->key);
        json_t *operation =
            write->bytes ? etcd_put(key, write->bytes, write->length, 0) : etcd_delete(key);
        if (json_array_append_new(etcd->writes, operation) != 0) {
            json_decref(etcd->writes);
            etcd->writes = NULL;
        }
    }
    send_call(etcd);
}

bool etcd_open(struct etcd *etcd, struct gateway *gateway)
{
    etcd->lane = lane_open(gateway, presence_lease_us(etcd->server->settings) / 2, etcd);
    return etcd->lane != NULL;
}

void etcd_close(struct etcd *etcd)
{
    lane_close(etcd->lane);
    json_decref(etcd->writes);
}

#include "cluster/state/home_entry.h"

#include "base/memory.h"
#include "cluster/state/model.h"

static uint64_t hash_of_entry(const struct table *table, const struct table_link *link)
{
    (void)table;
    const struct home_entry *entry = CONTAINER(link, struct home_entry, by_id);
    return random_mix(entry->id ^ entry->share_key);
}

static uint64_t share_key_of(const char *name)
{
    return name_hash(name) | 1;
}

void home_pause(struct node *node)
{
    arbiter_pause(node->home.arbiter, FOREVER);
}

void home_resume(struct node *node)
{
    arbiter_pause(node->home.arbiter, node->is_settled ? 0 : node->home.pause_ends_us);
}

void entries_init(struct home *home)
{
    table_init(&home->by_id, hash_of_entry, 0);
}

struct home_entry *entry_find(const struct home *home, uint64_t id)
{
    TABLE_EACH (entry, &home->by_id, random_mix(id), struct home_entry, by_id)
        if (entry->id == id && !entry->share_key)
            return entry;
    return NULL;
}

struct home_entry *entry_find_copied(const struct home *home, uint64_t id, const char *name)
{
    uint64_t key = share_key_of(name);
    TABLE_EACH (entry, &home->by_id, random_mix(id ^ key), struct home_entry, by_id)
        if (entry->id == id && entry->share_key == key &&
            claims_name(span_of(&entry->shares), name))
            return entry;
    return NULL;
}

struct home_entry *entry_create(struct node *node, uint64_t id, const char *copied_name)
{
    struct home_entry *entry = memory_zeroed(sizeof *entry);
    if (!node_had_memory(node, entry != NULL))
        return NULL;
    entry->id = id;
    entry->share_key = copied_name ? share_key_of(copied_name) : 0;
    entry->since_us = node->now_us;
    table_insert(&node->home.by_id, &entry->by_id, random_mix(id ^ entry->share_key));
    list_append(&node->home.entries, &entry->link);
    return entry;
}

void entry_free(struct home *home, struct home_entry *entry)
{
    home->open_count -= entry_is_open(entry);
    home->has_changed = true;
    table_remove(&home->by_id, &entry->by_id, random_mix(entry->id ^ entry->share_key));
    list_remove(&home->entries, &entry->link);
    list_remove(&home->watched, &entry->among_watched);
    timer_set(&home->timers, &entry->timer, FOREVER);
    buffer_free(&entry->claims);
    buffer_free(&entry->shares);
    buffer_free(&entry->wants);
    buffer_free(&entry->blocks);
    buffer_free(&entry->options);
    free(entry);
}

void entry_set_state(struct node *node, struct home_entry *entry, enum entry_state state)
{
    struct home *home = &node->home;
    home->open_count -= entry_is_open(entry);
    entry->state = state;
    entry->is_reserving = false;
    entry->since_us = node->now_us;
    home->open_count += entry_is_open(entry);
    home->has_changed = true;
    list_remove(&home->watched, &entry->among_watched);
    bool needs_look = state == ENTRY_WAITING || (entry_is_open(entry) && entry_is_sub_token(entry));
    timer_set(&home->timers, &entry->timer, needs_look ? node->now_us : FOREVER);
}

void entry_remind(struct node *node, struct home_entry *entry, int64_t due_us)
{
    timer_hasten(&node->home.timers, &entry->timer, due_us);
}

bool entry_tell(struct node *node, const struct home_entry *entry, struct message *message)
{
    const struct peer *requester = peers_find(node, entry->requester);
    if (!requester || requester->conversation != entry->conversation)
        return false;
    message->id = entry->id;
    message->attempt = entry->attempt;
    peers_send(node, entry->requester, message);
    return true;
}

void entry_tell_standing(struct node *node, struct home_entry *entry, struct home_standing standing)
{
    const struct home_standing *told = &entry->told;
    if (!entry->owes_standing && told->obstacle == standing.obstacle &&
        told->reservation == standing.reservation && told->start_us == standing.start_us)
        return;
    entry->told = standing;
    entry->owes_standing = false;
    standing.start_us = time_until_us(standing.start_us, node->now_us);
    entry_tell(node, entry, &(struct message){.kind = MESSAGE_QUEUED, .standing = standing});
}

uint64_t node_front_id(const struct request *request)
{
    const struct home_entry *entry = entry_of(request);
    if (entry_is_sub_token(entry) && entry->state != ENTRY_WAITING)
        return 0;
    return entry->id & ~SUB_TOKEN_BIT;
}

bool node_spans_homes(const struct request *waiter)
{
    return entry_of(waiter)->terms.flags & TERMS_SPANS;
}

const struct request *node_find_home_request(const struct node *node, uint64_t id)
{
    const struct home_entry *entry =
        entry_find(&node->home, id) ?: entry_find(&node->home, id | SUB_TOKEN_BIT);
    return entry && entry->request && !(entry->terms.flags & TERMS_WAITS_ELSEWHERE)
               ? arbiter_find(node->home.arbiter, entry->request)
               : NULL;
}

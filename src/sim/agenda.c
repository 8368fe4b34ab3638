#include "sim/agenda.h"

#include "base/memory.h"

struct entry {
    struct tree_node node;
    int64_t at_us;
    char event[];
};

static bool is_earlier(const struct tree_node *a, const struct tree_node *b)
{
    return CONTAINER(a, struct entry, node)->at_us < CONTAINER(b, struct entry, node)->at_us;
}

void agenda_add(struct agenda *agenda, int64_t delay_us, const void *event)
{
    struct entry *entry = memory_allocate(sizeof *entry + agenda->event_size);
    if (!entry) {
        agenda->failed = true;
        return;
    }
    *entry = (struct entry){.at_us = agenda->now_us + delay_us};
    memcpy(entry->event, event, agenda->event_size);
    tree_insert(&agenda->entries, &entry->node, is_earlier);
}

bool agenda_take(struct agenda *agenda, void *event)
{
    struct entry *entry = TREE_FIRST(&agenda->entries, struct entry, node);
    if (!entry || agenda->failed)
        return false;
    memcpy(event, entry->event, agenda->event_size);
    agenda->now_us = entry->at_us;
    tree_remove(&agenda->entries, &entry->node);
    free(entry);
    return true;
}

int64_t agenda_next_us(const struct agenda *agenda)
{
    const struct entry *entry = TREE_FIRST(&agenda->entries, struct entry, node);
    return entry ? entry->at_us : INT64_MAX;
}

void agenda_free(struct agenda *agenda)
{
    TREE_EACH (entry, &agenda->entries, struct entry, node) {
        tree_remove(&agenda->entries, &entry->node);
        free(entry);
    }
}

/* A client's requests by id. An id is TAG-NUMBER, and the flags page gives only the number. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/remote.h"

static uint64_t number_of(const char *id)
{
    const char *dash = strrchr(id, '-');
    return dash ? strtoull(dash + 1, NULL, 10) : 0;
}

/* Numbers rise by ones, so they spread over the buckets as they are. */
static uint64_t hash_of_hold(const struct table *table, const struct table_link *link)
{
    (void)table;
    return CONTAINER(link, allot_hold, index_link)->number;
}

void ids_init(struct remote *remote)
{
    table_init(&remote->by_id, hash_of_hold, 0);
}

const char *ids_spell(allot_hold *hold)
{
    if (!*hold->id && hold->number)
        (void)snprintf(hold->id, ID_SIZE, "%s-%" PRIu64, remote_of(hold->client)->connection.tag,
                       hold->number);
    return hold->id;
}

allot_hold *ids_find(const struct remote *remote, const char *id)
{
    uint64_t number = number_of(id);
    TABLE_EACH (hold, &remote->by_id, number, allot_hold, index_link)
        if (hold->number == number && strcmp(ids_spell(hold), id) == 0)
            return hold;
    return NULL;
}

void ids_set_number(allot_hold *hold, uint64_t number)
{
    struct table *table = &remote_of(hold->client)->by_id;
    if (hold->number)
        table_remove(table, &hold->index_link, hold->number);
    hold->id[0] = '\0';
    hold->number = number;
    if (number)
        table_insert(table, &hold->index_link, number);
}

void ids_set(allot_hold *hold, const char *id)
{
    ids_set_number(hold, number_of(id));
    if (hold->number)
        *(char *)mempcpy(hold->id, id, strnlen(id, ID_SIZE - 1)) = '\0';
}

#include "daemon/observe/history.h"

#include <time.h>

#include "base/memory.h"
#include "core/explain.h"
#include "daemon/connection.h"

enum {
    LARGEST_ENTRY = 32 * KIB,
    ROOM_TO_END = 16, /* for FIELD_CUT, the ends of the runs, and padding */
    CAPACITY = VOLUME_SIZE - sizeof(struct volume),
};

struct volume *history_add_volume(struct history *history)
{
    struct volume *volume =
        history->volume_count < history->most_volumes ? memory_allocate(VOLUME_SIZE) : NULL;
    if (volume)
        history->volume_count++;
    else if (!(volume = LIST_POP(&history->volumes, struct volume, link)))
        return NULL;
    *volume = (struct volume){.first_number = history->next_number};
    list_append(&history->volumes, &volume->link);
    history->last_grant = NULL;
    return volume;
}

int64_t history_now_us(struct server *server)
{
    struct history *history = server->history;
    if (!history->epoch_read_us || server->now_us - history->epoch_read_us > US_PER_S) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        history->epoch_read_us = clock_now_us();
        int64_t epoch_us = now.tv_sec * US_PER_S + now.tv_nsec / 1000 - history->epoch_read_us;
        if (llabs(epoch_us - history->epoch_us) > 100 * US_PER_MS) /* the clock was set */
            history->epoch_us = epoch_us;
    }
    return server->now_us + history->epoch_us;
}

/* ---- Fields ---- */

struct pen {
    char *at, *end;
    bool is_cut;
};

static void put(struct pen *pen, enum field field, const char *text)
{
    size_t size = strlen(text) + 1;
    pen->is_cut |= size >= (size_t)(pen->end - pen->at);
    if (pen->is_cut)
        return;
    *pen->at = (char)field;
    memcpy(pen->at + 1, text, size);
    pen->at += 1 + size;
}

static inline void put_if_any(struct pen *pen, enum field field, const char *text)
{
    if (text)
        put(pen, field, text);
}

static void put_number(struct pen *pen, enum field field, uint64_t number)
{
    char digits[sizeof "18446744073709551615"], *first = digits + sizeof digits - 1;
    for (*first = '\0'; number; number /= 10)
        *--first = (char)('0' + number % 10);
    put(pen, field, first);
}

static void put_claim(void *pen, const struct claim_spec *claim)
{
    put(pen, FIELD_CLAIM, claim->name);
    if (claim->count > 1)
        put_number(pen, FIELD_COUNT, claim->count);
    if (claim->size)
        put_number(pen, FIELD_SIZE, claim->size);
    put_if_any(pen, FIELD_GROUP, claim->group);
    for (size_t i = 0; i < claim->label_count; i++)
        put(pen, FIELD_LABEL, claim->labels[i]);
}

static void put_share(void *pen, const struct claim_spec *share)
{
    put(pen, FIELD_GOT, share->name);
}

/* Returns where the run began. */
static uint32_t end_run(struct pen *pen, const struct volume *volume, const char *start)
{
    if (pen->is_cut) {
        *pen->at++ = FIELD_CUT;
        *pen->at++ = '\0';
    }
    *pen->at++ = '\0';
    return (uint32_t)(start - volume->bytes);
}

/* A connection says who it is once in each volume. */
static uint32_t put_who(struct pen *pen, const struct volume *volume,
                        const struct request_view *view)
{
    struct connection *connection = view->client_context;
    if (connection && connection->described.volume == volume->first_number)
        return connection->described.offset;
    const char *start = pen->at;
    put_if_any(pen, FIELD_USER, view->identity.user);
    put_if_any(pen, FIELD_HOST, view->identity.host);
    put_if_any(pen, FIELD_COMMAND, view->identity.command);
    uint32_t offset = end_run(pen, volume, start);
    if (connection)
        connection->described = (struct described){volume->first_number, offset};
    return offset;
}

static uint32_t put_what(struct pen *pen, const struct volume *volume, const struct effect *effect,
                         const struct request_view *view)
{
    const char *start = pen->at;
    put_if_any(pen, FIELD_RESOURCE, effect->resource);
    put_if_any(pen, FIELD_REASON, effect->failure ? effect->failure->text : effect->reason);
    put_if_any(pen, FIELD_OWNER, view->owner);
    if (effect->request) {
        request_visit_claims(effect->request, put_claim, pen);
        if (request_claims_pool(effect->request))
            request_visit_shares(effect->request, put_share, pen);
    }
    return end_run(pen, volume, start);
}

/* ---- Entries ---- */

static void record(struct server *server, uint8_t kind, const struct effect *effect,
                   const struct request_view *view)
{
    struct history *history = server->history;
    if (!history->open || history->open->used > CAPACITY - LARGEST_ENTRY)
        history->open = history_add_volume(history);
    struct volume *volume = history->open;
    if (!volume)
        return;

    struct entry *entry = (struct entry *)(volume->bytes + volume->used);
    int64_t age_us = view->id ? server->now_us - view->since_us : 0;
    *entry = (struct entry){
        .kind = kind,
        .cause = (uint8_t)effect->cause,
        .time_us = history_now_us(server),
        .id = view->id,
        .token = view->token,
        .pid = view->identity.pid,
        .waited_us = view->token ? view->waited_us : age_us,
        .held_us = view->token ? age_us : 0,
        .priority = view->priority,
    };
    struct pen pen = {(char *)(entry + 1), (char *)entry + LARGEST_ENTRY - ROOM_TO_END, false};
    const struct entry *grant = history->last_grant;
    entry->who = put_who(&pen, volume, view);
    entry->what = kind == EFFECT_ENDED && grant && grant->id == view->id
                      ? grant->what
                      : put_what(&pen, volume, effect, view);
    entry->size = (uint32_t)(pen.at - (char *)entry + 7) & ~7U;
    history->last_grant = kind == EFFECT_GRANTED ? entry : NULL;
    volume->used += entry->size;
    volume->entry_count++;
    history->next_number++;
}

void history_observe(struct server *server, const struct effect *effect,
                     const struct request_view *view)
{
    if (server->history && effect->kind != EFFECT_SESSION && effect->cause != CAUSE_RESENT)
        record(server, (uint8_t)effect->kind, effect, view);
}

void history_open(struct server *server)
{
    uint64_t size_mib = server->settings->history_mib;
    struct history *history = server->history = size_mib ? memory_zeroed(sizeof *history) : NULL;
    if (!history)
        return;
    history->most_volumes = size_mib * (MIB / VOLUME_SIZE);
    history_load(history, &server->folder);
    /* A crash loses entries, and their numbers must not be given to others. */
    bool has_crashed = recovery_is_in_grace(server->run.saved);
    history->next_number = LARGER(history->next_number, ((server->run.saved.run - 1) << 32) + 1);
    struct volume *last = history->open;
    if (last && last->first_number + last->entry_count != history->next_number)
        history->open = NULL;
    record(server, ENTRY_STARTED,
           &(struct effect){.cause = has_crashed ? CAUSE_FAILED : CAUSE_NONE},
           &(struct request_view){0});
}

void history_close(struct server *server)
{
    struct history *history = server->history;
    if (!history)
        return;
    history_save(history, &server->folder);
    LIST_EACH (volume, &history->volumes, struct volume, link)
        free(volume);
    free(history);
    server->history = NULL;
}

#include "cli/notice.h"

#include <string.h>
#include <unistd.h>

#include "base/table.h"
#include "cli/clock.h"
#include "cli/output.h"
#include "cli/status_fields.h"

#define FIRST_NOTICE_US SECOND_US
#define NOTICE_PERIOD_US (5 * SECOND_US)

struct notice notice_plan(bool is_quiet, bool is_verbose)
{
    return (struct notice){
        .due_us = is_quiet ? FOREVER : clock_now_us() + FIRST_NOTICE_US,
        .needs_terminal = !is_verbose,
    };
}

static json_t *find_by(json_t *list, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(field_text(json_array_get(list, i), key), text) == 0)
            return json_array_get(list, i);
    return NULL;
}

/* Whether they are one resource, or a pool and one of its members. */
static bool overlaps(const char *a, const char *b)
{
    size_t length = SMALLER(strlen(a), strlen(b));
    const char *more = a[length] ? a + length : b + length;
    return strncmp(a, b, length) == 0 && (!*more || *more == '/');
}

static bool lists(json_t *names_or_claims, const char *resource)
{
    size_t i;
    json_t *item;
    json_array_foreach (names_or_claims, i, item)
        if (overlaps(json_is_string(item) ? json_string_value(item) : field_text(item, "name"),
                     resource))
            return true;
    return false;
}

static size_t count_ahead(json_t *status, json_t *waiter, const char *resource)
{
    size_t count = 0, i;
    json_t *other;
    json_array_foreach (json_object_get(status, "waiters"), i, other) {
        double lead = field_real(other, "priority") - field_real(waiter, "priority");
        bool is_older = field_number(other, "waited_ms") > field_number(waiter, "waited_ms");
        count += (lead > 0 || (lead == 0 && is_older)) &&
                 lists(json_object_get(other, "claims"), resource);
    }
    return count;
}

/* Names the oldest holder, and returns it. */
static json_t *add_holders(struct buffer *line, json_t *status, const char *resource)
{
    json_t *oldest = NULL, *hold;
    size_t count = 0, i;
    json_array_foreach (json_object_get(status, "holds"), i, hold) {
        if (!lists(json_object_get(hold, "got"), resource))
            continue;
        if (count++ == 0 || field_number(hold, "held_ms") > field_number(oldest, "held_ms"))
            oldest = hold;
    }
    if (!oldest)
        return NULL;
    buffer_printf(line, ", held %s by ", field_duration(oldest, "held_ms").text);
    add_owner(line, oldest);
    if (field_number(oldest, "pid"))
        buffer_printf(line, " (pid %lld: %s)", field_number(oldest, "pid"),
                      field_text(oldest, "command"));
    if (count > 1)
        buffer_printf(line, " and %zu more", count - 1);
    return oldest;
}

/* `gist` gets what the line says apart from the time. */
static void describe(struct buffer *line, struct buffer *gist, json_t *status, json_t *waiter)
{
    const char *resource = field_text(waiter, "waits_for");
    if (!*resource) {
        buffer_add_text(line, "waiting for the daemon's grace period to pass: it has restarted");
        return;
    }
    buffer_printf(line, "waiting for %s", resource);
    json_t *holder = add_holders(line, status, resource);
    json_t *view = find_by(json_object_get(status, "resources"), "name", resource);
    const char *reason = field_text(view, "drain_reason");
    if (field_flag(waiter, "needs_drained"))
        buffer_printf(line, "; what you need is drained%s%s", *reason ? ": " : "", reason);
    else if (!holder && field_number(view, "set_aside"))
        buffer_add_text(line, ", set aside for an overdue waiter");
    size_t ahead = count_ahead(status, waiter, resource);
    if (ahead)
        buffer_printf(line, "; %zu ahead of you", ahead);
    buffer_printf(gist, "%s %s %zu", resource, field_text(holder, "id"), ahead);
}

void notice_give(struct notice *notice, allot_client *client, const char *waiter_id)
{
    if (notice->needs_terminal && !isatty(STDERR_FILENO)) {
        notice->due_us = FOREVER;
        return;
    }
    struct buffer id = {0}, line = {0}, gist = {0};
    buffer_add_text(&id, waiter_id ? waiter_id : ""); /* the next call may change it */
    char *text = NULL;
    json_t *status =
        allot_status_json(client, &text) == ALLOT_OK ? json_loads(text, 0, NULL) : NULL;
    json_t *waiter = find_by(json_object_get(status, "waiters"), "id", buffer_text(&id));
    if (waiter) {
        describe(&line, &gist, status, waiter);
        uint64_t digest = table_hash_text(&(struct table){0}, buffer_text(&gist), gist.length);
        if (digest != notice->last_said)
            say("%s", buffer_text(&line));
        notice->last_said = digest;
    }
    json_decref(status);
    allot_free(text);
    buffer_free(&id);
    buffer_free(&line);
    buffer_free(&gist);
    notice->due_us = clock_now_us() + NOTICE_PERIOD_US;
}

#include "client/kept.h"

#include "client/client.h"
#include "client/clock.h"

enum {
    FIRST_RUN = 64,
    RUN_GROWTH = 4,
    REUSES_THAT_PAY = 4,
    MOST_KEPT_CLAIMS = 16,
};

static void drop(struct keeping *keeping, struct kept *kept)
{
    spin_record(&keeping->backoff, kept->number - kept->keep.first >= REUSES_THAT_PAY);
    kept->keep.flags = NULL;
    keeping->kept_count--;
}

/* ---- Wishing to keep ---- */

static void wish(allot_hold *hold, struct kept *kept, uint64_t count)
{
    hold->wish.place = (size_t)(kept - hold->client->keeping.recent);
    hold->wish.count = SMALLER(count, LONGEST_RUN);
}

/* Only a request that comes again soon is worth keeping. */
static void consider(allot_hold *hold)
{
    struct keeping *keeping = &hold->client->keeping;
    const struct request_spec *spec = &hold->terms.spec;
    struct table digest = {0};
    for (size_t i = 0; i < spec->claim_count; i++)
        digest.seed = table_hash_text(&digest, spec->claims[i].name, strlen(spec->claims[i].name));

    struct kept *stalest = NULL;
    for (struct kept *kept = keeping->recent; kept < keeping->recent + KEEPS_PER_CLIENT; kept++) {
        if (kept->is_held)
            continue;
        if (kept->digest == digest.seed && !kept->keep.flags) {
            wish(hold, kept, FIRST_RUN);
            return;
        }
        if (!stalest || kept->used_at < stalest->used_at)
            stalest = kept;
    }
    if (stalest && stalest->keep.flags)
        drop(keeping, stalest);
    if (stalest) {
        stalest->digest = digest.seed;
        stalest->used_at = ++keeping->use_count;
    }
    spin_record(&keeping->backoff, false);
}

void kept_begin(allot_hold *hold, struct keep_flags *flags, uint64_t count)
{
    struct keeping *keeping = &hold->client->keeping;
    struct kept *kept = &keeping->recent[hold->wish.place];
    buffer_truncate(&kept->names, 0);
    if (count && hold->state == HOLD_HELD)
        buffer_add(&kept->names, hold->got.bytes.bytes, hold->got.bytes.length);
    if (!kept->names.length) {
        spin_record(&keeping->backoff, false);
        return;
    }
    kept->name_count = hold->terms.spec.claim_count;
    kept->keep = (struct keep){flags, hold->number, hold->number + count};
    kept->number = hold->number;
    kept->used_at = ++keeping->use_count;
    kept->is_held = true;
    hold->kept = kept;
    keeping->kept_count++;
}

/* ---- Taking again ---- */

static bool is_the_same(const struct kept *kept, const struct request_spec *spec)
{
    if (kept->name_count != spec->claim_count)
        return false;
    const char *at = kept->names.bytes;
    for (size_t i = 0; i < spec->claim_count; i++) {
        if (strcmp(at, spec->claims[i].name) != 0)
            return false;
        if (i + 1 < spec->claim_count)
            at += strlen(at) + 1;
    }
    return true;
}

static struct kept *find(struct keeping *keeping, const struct request_spec *spec)
{
    for (struct kept *kept = keeping->recent; kept < keeping->recent + KEEPS_PER_CLIENT; kept++)
        if (kept->keep.flags && !kept->is_held && is_the_same(kept, spec))
            return kept;
    return NULL;
}

/* A daemon that has died warns nobody, and this process may have been stopped since. Within one
 * tick of seeing it alive, a hold is as safe as any: the next daemon waits for it. */
void kept_refresh(allot_client *client)
{
    if (!client->keeping.kept_count)
        return;
    long tick = clock_tick();
    if (tick == client->keeping.tick)
        return;
    client->keeping.tick = tick;
    client->keeping.tick_us = clock_now_us();
    client->backend->catch_up(client);
}

static bool take_again(allot_hold *hold, struct kept *kept)
{
    allot_client *client = hold->client;
    struct keeping *keeping = &client->keeping;
    texts_clear(&hold->got);
    texts_clear(&hold->env);
    texts_clear(&hold->shares);
    buffer_add(&hold->got.bytes, kept->names.bytes, kept->names.length);
    if (hold->got.bytes.failed || keep_is_warned(&kept->keep))
        return false;

    uint64_t number = ++kept->number;
    bool is_taken = keep_take(&kept->keep, number, keeping->tick_us);
    client->backend->adopt(hold, number);
    if (!is_taken) {
        struct failure failure;
        client->backend->release(hold, CAUSE_RELEASED, &failure);
        return false;
    }
    hold_begin(hold, &(struct grant){number, .at_us = keeping->tick_us, .max_us = FOREVER});
    kept->used_at = ++keeping->use_count;
    kept->is_held = true;
    hold->kept = kept;
    return true;
}

bool kept_take(allot_hold *hold)
{
    allot_client *client = hold->client;
    struct keeping *keeping = &client->keeping;
    const struct request_spec *spec = &hold->terms.spec;
    if (!keeping->kept_count && !spin_is_worth_trying(&keeping->backoff))
        return false;
    if (client->waiter_count > 1 || hold->terms.max_us || hold->terms.parent ||
        spec->claim_count > MOST_KEPT_CLAIMS || !keep_suits(spec))
        return false;

    struct kept *kept = find(keeping, spec);
    if (!kept) {
        if (!keeping->kept_count || spin_is_worth_trying(&keeping->backoff))
            consider(hold);
        return false;
    }
    if (kept->number == kept->keep.last)
        wish(hold, kept, (kept->keep.last - kept->keep.first) * RUN_GROWTH);
    else if (take_again(hold, kept))
        return true;
    if (kept->keep.flags) /* unless to release it lost the connection */
        drop(keeping, kept);
    return false;
}

/* ---- Giving back ---- */

bool kept_release(allot_hold *hold, enum cause cause)
{
    struct kept *kept = hold->kept;
    hold->kept = NULL;
    kept->is_held = false;
    if (cause == CAUSE_RELEASED && hold->state == HOLD_HELD &&
        keep_release(&kept->keep, hold->number)) {
        hold->client->backend->forget(hold);
        return true;
    }
    drop(&hold->client->keeping, kept);
    return false;
}

void kept_drop_all(allot_client *client)
{
    LIST_EACH (hold, &client->holds, allot_hold, link)
        hold->kept = NULL;
    for (size_t i = 0; i < KEEPS_PER_CLIENT; i++) {
        client->keeping.recent[i].keep.flags = NULL;
        client->keeping.recent[i].is_held = false;
    }
    client->keeping.kept_count = 0;
}

void kept_free(allot_client *client)
{
    for (size_t i = 0; i < KEEPS_PER_CLIENT; i++)
        buffer_free(&client->keeping.recent[i].names);
}

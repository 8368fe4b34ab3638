/* The main token stays at one home, where the product's arbiter decides. An entry is a request, a
 * grant and a release, however many nodes there are. */
#include "sim/home.h"
#include "base/memory.h"
#include "sim/groups/forum.h"

enum {
    REQUEST,
    GRANT,
    RELEASE
};

struct system {
    struct forum forum;
    struct home home;
    struct wish *waiting; /* at the home, by node */
};

static void observe(void *context, const struct effect *effect)
{
    if (effect->kind != EFFECT_GRANTED)
        return;
    const struct wish *wish = request_view(effect->request).context;
    struct message grant = {GRANT, wish->node, *wish, request_id(effect->request)};
    forum_send(context, &grant, HEADER_BYTES + sizeof grant.hold);
}

static void ask(struct system *system, const struct wish *wish)
{
    system->waiting[wish->node] = *wish;
    struct lock_name group = lock_name(wish->group);
    struct request_spec spec = {
        .claims = &(struct claim_spec){.name = "forum", .group = group.text},
        .claim_count = 1,
        .priority = wish->priority,
        .wait_us = FOREVER,
        .expect_us = wish->expect_us,
        .context = &system->waiting[wish->node],
    };
    system->forum.failed |= !arbiter_ask(system->home.arbiter, system->home.client, &spec, NULL);
}

static void receives(struct forum *forum, const struct message *message)
{
    struct system *system = CONTAINER(forum, struct system, forum);
    arbiter_advance(system->home.arbiter, forum->agenda.now_us);
    if (message->kind == REQUEST)
        ask(system, &message->wish);
    else if (message->kind == GRANT)
        forum_enter(forum, message);
    else
        arbiter_release(system->home.arbiter, message->hold, CAUSE_RELEASED, NULL);
}

static void wants(struct forum *forum, const struct wish *wish)
{
    forum_send(forum, &(struct message){REQUEST, .wish = *wish}, HEADER_BYTES + WISH_BYTES);
}

static void has_left(struct forum *forum, const struct message *entry)
{
    forum_send(forum, &(struct message){RELEASE, .hold = entry->hold},
               HEADER_BYTES + sizeof entry->hold);
}

void play_home(struct forum *forum)
{
    struct system system = {*forum,
                            .waiting = memory_allocate(forum->node_count * sizeof(struct wish))};
    struct definition lock = {.name = "forum",
                              .order = forum->order == BY_VALUE ? ORDER_VALUE : ORDER_FAIR,
                              .patience = forum->order == BY_ARRIVAL ? 0 : DEFAULT_PATIENCE};
    struct arbiter_options options = {.observe = observe, .context = &system.forum};
    struct definition_change definitions = {&lock, .definition_count = 1};
    system.forum.failed = !home_open(&system.home, &options, &definitions, NULL) || !system.waiting;
    if (!system.forum.failed)
        forum_run(&system.forum, &(struct forum_protocol){wants, has_left, receives});
    *forum = system.forum;
    home_close(&system.home);
    free(system.waiting);
}

/* The paper's protocol, repaired. A request goes to every node. The one with the main token lets
 * its session's group in with sub-tokens, and passes the main token on when all have come back. */
#include "base/memory.h"
#include "core/definition.h"
#include "sim/groups/forum.h"

#define NO_GROUP UINT32_MAX

enum {
    REQUEST,
    MAIN_TOKEN,
    SUB_TOKEN,
    RELEASE
};

struct queued {
    struct wish wish;
    uint32_t sessions_missed;
};

/* There is one, and only the node that has it touches it, so a message need not carry a copy. */
struct main_token {
    uint32_t *taken; /* for each node, the sequence number last queued */
    struct queued *queue;
    size_t queued;
    uint32_t group;
    uint32_t sub_tokens_out;
};

struct node {
    struct wish *heard; /* the latest from each node */
    bool has_main_token;
};

struct system {
    struct forum forum;
    struct main_token token;
    struct node *nodes;
};

/* ---- The queue ---- */

static void enqueue(struct main_token *token, const struct wish *wish)
{
    if (wish->sequence <= token->taken[wish->node])
        return;
    token->taken[wish->node] = wish->sequence;
    size_t place = token->queued++;
    for (; place > 0 && token->queue[place - 1].wish.asked_us > wish->asked_us; place--)
        token->queue[place] = token->queue[place - 1];
    token->queue[place] = (struct queued){.wish = *wish};
}

/* The paper's five factors, in a sum that cannot divide by zero or turn negative. */
static size_t first_of_highest_value(const struct main_token *token, int64_t now_us)
{
    double values[MOST_GROUPS] = {0};
    for (size_t i = 0; i < token->queued; i++) {
        const struct wish *wish = &token->queue[i].wish;
        double holds_waited = (double)(now_us - wish->asked_us) / (double)wish->expect_us;
        values[wish->group] += 1 + token->queue[i].sessions_missed + wish->priority * holds_waited;
    }
    size_t best = 0;
    for (size_t i = 1; i < token->queued; i++)
        if (values[token->queue[i].wish.group] > values[token->queue[best].wish.group])
            best = i;
    return best;
}

static size_t first_of_highest_priority(const struct main_token *token)
{
    if (token->queue[0].sessions_missed >= DEFAULT_PATIENCE)
        return 0;
    size_t best = 0;
    for (size_t i = 1; i < token->queued; i++)
        if (token->queue[i].wish.priority > token->queue[best].wish.priority)
            best = i;
    return best;
}

static struct wish choose_next(const struct system *system)
{
    const struct main_token *token = &system->token;
    size_t next = 0;
    if (system->forum.order == BY_VALUE)
        next = first_of_highest_value(token, system->forum.agenda.now_us);
    else if (system->forum.order == BY_PRIORITY)
        next = first_of_highest_priority(token);
    return token->queue[next].wish;
}

/* ---- At the node that has the main token ---- */

static void let_in(struct system *system, uint32_t self, const struct wish *wish)
{
    struct message sub_token = {SUB_TOKEN, wish->node, *wish, .hold = self};
    system->token.sub_tokens_out++;
    if (wish->node == self)
        forum_enter(&system->forum, &sub_token);
    else
        forum_send(&system->forum, &sub_token, HEADER_BYTES + 4);
}

/* Lets in the session's group: all of it, or only those that no other group is ahead of. */
static void admit(struct system *system, uint32_t self, bool may_pass)
{
    struct main_token *token = &system->token;
    size_t kept = 0;
    for (size_t i = 0; i < token->queued; i++) {
        if (token->queue[i].wish.group == token->group && (may_pass || kept == 0))
            let_in(system, self, &token->queue[i].wish);
        else
            token->queue[kept++] = token->queue[i];
    }
    token->queued = kept;
}

static void open_session(struct system *system, uint32_t self, uint32_t group)
{
    struct main_token *token = &system->token;
    token->group = group;
    admit(system, self, system->forum.order != BY_ARRIVAL);
    for (size_t i = 0; i < token->queued; i++)
        token->queue[i].sessions_missed++;
}

static void serve_queue(struct system *system, uint32_t self)
{
    struct main_token *token = &system->token;
    if (token->sub_tokens_out > 0)
        admit(system, self, false);
    while (token->sub_tokens_out == 0 && token->queued > 0) {
        struct wish next = choose_next(system);
        if (next.node == self) {
            open_session(system, self, next.group);
            continue;
        }
        size_t bytes =
            HEADER_BYTES + 4 * system->forum.node_count + (WISH_BYTES + 8) * token->queued;
        system->nodes[self].has_main_token = false;
        forum_send(&system->forum, &(struct message){MAIN_TOKEN, next.node, .wish = next}, bytes);
        return;
    }
}

/* ---- At every node ---- */

static void hear(struct system *system, uint32_t self, const struct wish *wish)
{
    struct node *node = &system->nodes[self];
    if (wish->sequence > node->heard[wish->node].sequence)
        node->heard[wish->node] = *wish;
    if (node->has_main_token) {
        enqueue(&system->token, wish);
        serve_queue(system, self);
    }
}

static void take_main_token(struct system *system, uint32_t self, uint32_t group)
{
    struct node *node = &system->nodes[self];
    node->has_main_token = true;
    for (uint32_t other = 0; other < system->forum.node_count; other++)
        if (node->heard[other].sequence)
            enqueue(&system->token, &node->heard[other]);
    open_session(system, self, group);
    serve_queue(system, self);
}

static void receives(struct forum *forum, const struct message *message)
{
    struct system *system = CONTAINER(forum, struct system, forum);
    if (message->kind == REQUEST) {
        hear(system, message->to, &message->wish);
    } else if (message->kind == MAIN_TOKEN) {
        take_main_token(system, message->to, message->wish.group);
    } else if (message->kind == SUB_TOKEN) {
        forum_enter(forum, message);
    } else {
        system->token.sub_tokens_out--;
        serve_queue(system, message->to);
    }
}

static void wants(struct forum *forum, const struct wish *wish)
{
    struct system *system = CONTAINER(forum, struct system, forum);
    for (uint32_t other = 0; other < forum->node_count; other++)
        if (other != wish->node && !system->nodes[wish->node].has_main_token)
            forum_send(forum, &(struct message){REQUEST, other, .wish = *wish},
                       HEADER_BYTES + WISH_BYTES);
    hear(system, wish->node, wish);
}

static void has_left(struct forum *forum, const struct message *entry)
{
    struct message release = {.kind = RELEASE, .to = (uint32_t)entry->hold};
    if (release.to == entry->wish.node)
        receives(forum, &release);
    else
        forum_send(forum, &release, HEADER_BYTES);
}

void play_broadcast(struct forum *forum)
{
    size_t count = forum->node_count;
    struct wish *heard = memory_zeroed(count * count * sizeof heard[0]);
    struct system system = {
        .forum = *forum,
        .token = {.taken = memory_zeroed(count * sizeof(uint32_t)),
                  .queue = memory_allocate(count * sizeof(struct queued)),
                  .group = NO_GROUP},
        .nodes = memory_allocate(count * sizeof(struct node)),
    };
    system.forum.failed = !heard || !system.token.taken || !system.token.queue || !system.nodes;
    if (!system.forum.failed) {
        for (size_t i = 0; i < count; i++)
            system.nodes[i] = (struct node){&heard[i * count], .has_main_token = i == 0};
        forum_run(&system.forum, &(struct forum_protocol){wants, has_left, receives});
    }
    *forum = system.forum;
    free(heard);
    free(system.token.taken);
    free(system.token.queue);
    free(system.nodes);
}

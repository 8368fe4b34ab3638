#include "sim/groups/forum.h"

#define URGENT_PRIORITY 0.9
#define ORDINARY_PRIORITY 0.1
#define NODES_FOR_EACH_URGENT 4

struct event {
    enum {
        WANTS,
        LEAVES,
        RECEIVES
    } kind;
    struct message message;
};

static int64_t draw_us(struct forum *forum, int64_t mean_us)
{
    return (int64_t)(random_exponential(forum->random) * (double)mean_us);
}

void forum_send(struct forum *forum, const struct message *message, size_t bytes)
{
    struct forum_score *score = &forum->score;
    score->messages++;
    score->bytes += bytes;
    score->largest_bytes = LARGER(score->largest_bytes, bytes);
    agenda_add(&forum->agenda, draw_us(forum, MEAN_HOP_US), &(struct event){RECEIVES, *message});
}

/* Groups' mean holds are spread evenly around `hold_us`: for four groups, from 0.4 to 1.6 of it. */
static void think(struct forum *forum, struct wish last)
{
    uint32_t group = (uint32_t)random_below(forum->random, forum->group_count);
    int64_t delay_us = draw_us(forum, forum->think_us);
    struct wish wish = {
        .node = last.node,
        .sequence = last.sequence + 1,
        .group = group,
        .priority = last.node % NODES_FOR_EACH_URGENT ? ORDINARY_PRIORITY : URGENT_PRIORITY,
        .expect_us = 1 + forum->hold_us * 2 * (group + 1) / (forum->group_count + 1),
        .asked_us = forum->agenda.now_us + delay_us,
    };
    agenda_add(&forum->agenda, delay_us, &(struct event){WANTS, {.wish = wish}});
}

static void account_for_time(struct forum *forum)
{
    double passed_us = (double)(forum->agenda.now_us - forum->last_move_us);
    forum->score.inside_us += passed_us * forum->inside;
    forum->score.occupied_us += forum->inside ? passed_us : 0;
    forum->last_move_us = forum->agenda.now_us;
}

void forum_enter(struct forum *forum, const struct message *entry)
{
    struct forum_score *score = &forum->score;
    const struct wish *wish = &entry->wish;
    int64_t now_us = forum->agenda.now_us;
    if (score->entries > 0 && wish->group != forum->group_inside) {
        score->overlaps += forum->inside > 0;
        score->changes++;
        score->change_us += now_us - LARGER(forum->last_move_us, wish->asked_us);
    }
    account_for_time(forum);
    forum->group_inside = wish->group;
    forum->inside++;
    score->most_inside = LARGER(score->most_inside, forum->inside);

    samples_add(&score->waits, (double)(now_us - wish->asked_us));
    if (wish->priority == URGENT_PRIORITY)
        samples_add(&score->urgent_waits, (double)(now_us - wish->asked_us));
    if (++score->entries % 1024 == 0)
        progress_update(forum->progress, (double)score->entries / (double)forum->wanted_entries);
    agenda_add(&forum->agenda, draw_us(forum, wish->expect_us), &(struct event){LEAVES, *entry});
}

void forum_run(struct forum *forum, const struct forum_protocol *protocol)
{
    forum->agenda = (struct agenda){.event_size = sizeof(struct event)};
    for (uint32_t node = 0; node < forum->node_count; node++)
        think(forum, (struct wish){.node = node});

    uint64_t asked = 0;
    struct event event;
    while (!forum->failed && agenda_take(&forum->agenda, &event)) {
        if (event.kind == RECEIVES) {
            protocol->receives(forum, &event.message);
        } else if (event.kind == LEAVES) {
            account_for_time(forum);
            forum->inside--;
            protocol->has_left(forum, &event.message);
            think(forum, event.message.wish);
        } else if (asked++ < forum->wanted_entries) {
            protocol->wants(forum, &event.message.wish);
        }
    }
    forum->failed |= forum->agenda.failed || forum->score.waits.values.failed ||
                     forum->score.urgent_waits.values.failed;
    agenda_free(&forum->agenda);
}

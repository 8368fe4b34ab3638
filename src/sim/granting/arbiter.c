/* The product's arbiter in the same contest. A hold lasts one round. */
#include "base/memory.h"
#include "sim/granting/contest.h"
#include "sim/home.h"

struct user {
    uint64_t hold; /* its id, or 0 */
    int64_t granted_round;
};

struct game {
    struct contest *contest;
    struct home home;
    struct user *users;
};

static void observe(void *context, const struct effect *effect)
{
    struct game *game = context;
    if (effect->kind != EFFECT_GRANTED)
        return;
    struct user *user = request_view(effect->request).context;
    *user = (struct user){request_id(effect->request), game->contest->now};
    contest_note_grant(game->contest, (uint32_t)(user - game->users));
}

static bool ask(struct game *game, uint32_t user)
{
    const struct network *network = &game->contest->network;
    struct lock_name names[MOST_WANTED];
    struct claim_spec claims[MOST_WANTED];
    for (uint32_t nth = 0; nth < network->k; nth++) {
        names[nth] = lock_name(network_wanted(network, user)[nth]);
        claims[nth] = (struct claim_spec){.name = names[nth].text};
    }
    struct request_spec spec = {.claims = claims,
                                .claim_count = network->k,
                                .priority = network_priority(network, user),
                                .wait_us = FOREVER,
                                .context = &game->users[user]};
    return arbiter_ask(game->home.arbiter, game->home.client, &spec, NULL) != 0;
}

/* A holder asks again before it lets go, so that it bids in every round as the others' users do. */
static bool play_round(struct game *game)
{
    struct contest *contest = game->contest;
    arbiter_advance(game->home.arbiter, ++contest->now);
    for (uint32_t i = 0; i < contest->network.user_count; i++) {
        uint64_t hold = game->users[i].granted_round < contest->now ? game->users[i].hold : 0;
        if ((hold || contest->now == 1) && !ask(game, i))
            return false;
        if (hold) {
            game->users[i].hold = 0;
            arbiter_release(game->home.arbiter, hold, CAUSE_RELEASED, NULL);
        }
    }
    return true;
}

bool play_arbiter(struct contest *contest)
{
    struct game game = {contest,
                        .users = memory_zeroed(contest->network.user_count * sizeof(struct user))};
    /* Priorities differ only where shares are measured: on one lock, by the lottery alone. */
    struct definition lottery = {.name = "0", .order = ORDER_LOTTERY, .patience = 1000000};
    struct definition_change definitions = {&lottery, .definition_count =
                                                          contest->network.has_rising_priorities};
    struct arbiter_options options = {random_next(contest->random), observe, .context = &game};
    bool ok = home_open(&game.home, &options, &definitions, NULL) && game.users;
    while (ok && !contest_is_over(contest))
        ok = play_round(&game);
    home_close(&game.home);
    free(game.users);
    return ok;
}

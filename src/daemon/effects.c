#include "daemon/effects.h"

#include "daemon/ledger.h"
#include "daemon/observe/history.h"
#include "daemon/observe/meters.h"
#include "daemon/outcomes.h"
#include "daemon/turns.h"
#include "daemon/watch.h"

static void record(struct server *server, const struct effect *effect)
{
    struct request_view view =
        effect->request ? request_view(effect->request) : (struct request_view){0};
    history_observe(server, effect, &view);
    meters_observe(server, effect, &view);
}

void effects_observe(void *context, const struct effect *effect)
{
    struct server *server = context;
    struct connection *connection = effect->client_context;
    if (!server->cluster)
        ledger_observe(server, effect);
    if (server->history || server->meters)
        record(server, effect);
    lender_check_effect(&server->lender, effect);
    watch_observe(server, effect);
    turn_takers_observe(server, effect);
    if (connection && connection->client && !server->lender.is_recalling)
        outcomes_observe(connection, effect);
}

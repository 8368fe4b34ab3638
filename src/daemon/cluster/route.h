/* Which node runs a client's command, and waiting until one can. */
#pragma once

#include "daemon/cluster/model.h"

/* The reply to the command that holds the connection up, or word that none will come. */
void route_take_reply(struct connection *connection, node_id from, struct span reply);
void route_lose_reply(struct connection *connection, node_id from);

/* Tries again the commands that could not be run anywhere, or not where they should. */
void route_follow_news(struct cluster *cluster);

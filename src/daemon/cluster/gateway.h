/* etcd's JSON gateway: its endpoints, TLS and logging in. Bytes travel as base64 and 64-bit numbers
 * as strings, and a field that is false, zero or empty is left out. */
#pragma once

#include <jansson.h>

#include "daemon/server.h"

struct gateway;

/* One request at a time, on a connection of its own, so that no lane waits for another. */
struct lane;

/* Runs between server_begin() and server_settle(), and never from within a function below. `reply`
 * is NULL if there is none; the next request then goes to the next endpoint. */
typedef void lane_reader(void *context, const json_t *reply);

struct gateway *gateway_open(struct server *server, struct failure *failure);

/* Close its lanes first. */
void gateway_close(struct gateway *gateway);

/* Why the last request failed, or NULL if it did not. */
const struct failure *gateway_trouble(const struct gateway *gateway);

struct lane *lane_open(struct gateway *gateway, int64_t patience_us, void *context);
void lane_close(struct lane *lane);

/* Takes over `body`; NULL stands for a want of memory. `path` must outlast the request. */
void lane_post(struct lane *lane, const char *path, json_t *body, lane_reader *read);

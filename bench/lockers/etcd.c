/* etcd's lock service through its JSON gateway, with one lease and one connection throughout. */
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <jansson.h>

#include "locker.h"

struct session {
    struct event_base *events;
    struct evhttp_connection *connection;
    json_t *reply, *lease, *lock;
};

static void read_reply(struct evhttp_request *request, void *self)
{
    struct session *session = self;
    if (!request || evhttp_request_get_response_code(request) != HTTP_OK)
        errx(1, "etcd: a call failed");
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    session->reply =
        json_loadb((char *)evbuffer_pullup(body, -1), evbuffer_get_length(body), 0, NULL);
    event_base_loopbreak(session->events);
}

static json_t *post(struct session *session, const char *path, json_t *body)
{
    struct evhttp_request *request = evhttp_request_new(read_reply, session);
    char *text = json_dumps(body, JSON_COMPACT);
    evhttp_add_header(evhttp_request_get_output_headers(request), "Host", "127.0.0.1");
    evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
    evhttp_make_request(session->connection, request, EVHTTP_REQ_POST, path);
    event_base_dispatch(session->events);
    free(text);
    json_decref(body);
    return session->reply;
}

/* `address` is a loopback port. */
static void *open_session(const char *address, int ttl_ms)
{
    struct session *session = zeroed_or_exit(sizeof *session);
    session->events = event_base_new();
    session->connection =
        evhttp_connection_base_new(session->events, NULL, "127.0.0.1", atoi(address));
    int ttl_s = LARGER(ttl_ms / 1000, 60); /* it is never renewed, and its length costs nothing */
    session->lease = post(session, "/v3/lease/grant", json_pack("{si}", "TTL", ttl_s));
    return session;
}

/* Twelve letters are valid base64 as they stand. */
static void acquire(void *self, const struct locks *locks)
{
    struct session *session = self;
    session->lock = post(session, "/v3/lock/lock",
                         json_pack("{sssO}", "name", locks->each[0].name, "lease",
                                   json_object_get(session->lease, "ID")));
}

static void release(void *self, const struct locks *locks)
{
    struct session *session = self;
    (void)locks;
    json_decref(post(session, "/v3/lock/unlock",
                     json_pack("{sO}", "key", json_object_get(session->lock, "key"))));
    json_decref(session->lock);
}

const struct locker etcd_locker = {"etcd", open_session, acquire, release};

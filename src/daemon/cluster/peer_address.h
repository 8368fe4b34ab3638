/* A node's --peer address: listening there, and dialling another's. */
#pragma once

#include <netdb.h>

#include "base/failure.h"

struct peer_address {
    char text[INET6_ADDRSTRLEN + sizeof "[%interface-name-16]:65535"]; /* in digits */
};

/* `typed` is HOST:PORT, which may follow tcp://. Returns a listening socket, or -1. */
int peer_listen(const char *typed, struct peer_address *bound, struct failure *failure);

/* A socket that has begun to connect to what peer_listen() gave another node, or -1. */
int peer_dial(const char *address);

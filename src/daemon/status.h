/* STATUS, written for one connection at a time, in slices between other work. */
#pragma once

#include "daemon/server.h"

bool status_open(struct server *server, struct failure *failure);
void status_close(struct server *server);

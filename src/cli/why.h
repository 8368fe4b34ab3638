#pragma once

#include "cli/command.h"

/* Prints what `allot why` says of a resource or an id. The call is connected. */
bool why_print(struct call *call, const char *subject);

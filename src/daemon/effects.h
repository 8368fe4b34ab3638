/* The one place from which the arbiter's effects reach everything that follows them. */
#pragma once

#include "core/arbiter.h"

/* Its context is the server. */
arbiter_observer effects_observe;

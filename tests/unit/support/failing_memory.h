/* base/memory.h, with allocations that fail on demand. */
#pragma once

#include <stdbool.h>

/* Lets `successes` allocations through, and fails the next one. */
void memory_fail_after(long successes);

/* Stops failing, and says whether an allocation did fail. */
bool memory_stop_failing(void);

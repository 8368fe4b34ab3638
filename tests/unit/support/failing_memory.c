#include "support/failing_memory.h"

#include <stdatomic.h>

#include "base/memory.h"

static atomic_bool is_armed;
static atomic_long successes_left;

void memory_fail_after(long successes)
{
    successes_left = successes;
    is_armed = true;
}

bool memory_stop_failing(void)
{
    return atomic_exchange(&is_armed, false) && successes_left < 0;
}

void *memory_resize(void *memory, size_t size)
{
    return is_armed && successes_left-- == 0 ? NULL : realloc(memory, size ? size : 1);
}

void *memory_allocate(size_t size)
{
    return memory_resize(NULL, size);
}

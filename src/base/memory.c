#include "base/memory.h"

void *memory_resize(void *memory, size_t size)
{
    return realloc(memory, size ? size : 1);
}

void *memory_allocate(size_t size)
{
    return malloc(size ? size : 1);
}

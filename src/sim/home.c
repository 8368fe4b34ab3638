#include "sim/home.h"

#include <stdio.h>

bool home_open(struct home *home, const struct arbiter_options *options,
               const struct definition_change *definitions, struct failure *failure)
{
    *home = (struct home){.arbiter = arbiter_create(options)};
    if (!home->arbiter)
        return fail_memory(failure);
    arbiter_supply(home->arbiter, 1, LARGEST_NUMBER);
    home->client = arbiter_connect(home->arbiter, &(struct identity){.user = "sim"}, NULL);
    if (!home->client)
        return fail_memory(failure);
    return arbiter_define(home->arbiter, definitions, failure);
}

void home_close(struct home *home)
{
    if (home->arbiter)
        arbiter_destroy(home->arbiter);
}

struct lock_name lock_name(uint32_t number)
{
    struct lock_name name;
    snprintf(name.text, sizeof name.text, "%u", number);
    return name;
}

/* The linker puts this in the place of arbiter_pause(), so a restarted daemon grants at once. */
#include "core/arbiter.h"

void do_not_pause(struct arbiter *arbiter, int64_t until_us) __asm__("__wrap_arbiter_pause");

void do_not_pause(struct arbiter *arbiter, int64_t until_us)
{
    (void)arbiter, (void)until_us;
}

/* Both C and C++. */
#include <allot.h>
#include <stdio.h>

int main(void)
{
    static allot_claim claims[2];
    claims[0].name = "db";
    claims[1].name = "gpu";
    claims[1].group = "llama";

    allot_client *client = NULL;
    allot_hold *hold = NULL;
    bool is_held = !allot_open(NULL, &client) && !allot_acquire(client, claims, 2, NULL, &hold);
    if (is_held)
        printf("holding %s and %s\n", allot_got(hold, 0), allot_got(hold, 1));
    else
        fprintf(stderr, "%s\n", allot_message());
    allot_close(client);
    return !is_held;
}

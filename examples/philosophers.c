/* Dining philosophers, each a process. One asks for both forks at once, so none deadlocks or
 * starves, and the longest wait depends on the neighbours rather than on the size of the table.
 *
 * Usage: philosophers [SEATS]...   (default: 5 500) */
#include <allot.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MEALS = 30,
    MEAL_MS = 20,
};

/* Returns the longest wait. */
static uint64_t dine(int seat, int seats)
{
    char left[32], right[32];
    snprintf(left, sizeof left, "fork-%d", seat);
    snprintf(right, sizeof right, "fork-%d", (seat + 1) % seats);
    allot_claim forks[] = {{.name = left}, {.name = right}};

    allot_client *client;
    if (allot_open(NULL, &client))
        errx(1, "%s", allot_message());
    uint64_t longest_ms = 0;
    for (int meal = 0; meal < MEALS; meal++) {
        allot_hold *hold;
        if (allot_acquire(client, forks, 2, NULL, &hold))
            errx(1, "%s", allot_message());
        if (allot_waited_ms(hold) > longest_ms)
            longest_ms = allot_waited_ms(hold);
        usleep(MEAL_MS * 1000);
        allot_release(hold);
    }
    allot_close(client);
    return longest_ms;
}

static void lay_table(int seats)
{
    int waits[2];
    if (seats < 2 || pipe(waits) != 0)
        errx(1, "a table needs 2 seats or more, and a pipe");
    for (int seat = 0; seat < seats; seat++) {
        if (fork() == 0) {
            uint64_t wait_ms = dine(seat, seats);
            _exit(write(waits[1], &wait_ms, sizeof wait_ms) < 0);
        }
    }
    close(waits[1]);

    uint64_t wait_ms, longest_ms = 0;
    int fed = 0;
    for (; read(waits[0], &wait_ms, sizeof wait_ms) > 0; fed++, wait(NULL))
        longest_ms = wait_ms > longest_ms ? wait_ms : longest_ms;
    close(waits[0]);
    if (fed < seats)
        errx(1, "only %d of %d philosophers ate", fed, seats);
    printf("%d philosophers: the longest wait was %.1f meals\n", seats,
           (double)longest_ms / MEAL_MS);
    fflush(stdout);
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++)
        lay_table(atoi(words[i]));
    if (count == 1) {
        lay_table(5);
        lay_table(500);
    }
    return 0;
}

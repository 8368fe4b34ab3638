/* Two-phase locking. Each account is a file. A transaction takes all its locks in one request,
 * works, and gives them all back: tellers lock two accounts, and auditors share all of them as the
 * group "read". So no audit sees money on its way, and nobody deadlocks.
 *
 * Usage: bank FOLDER */
#include <allot.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ACCOUNTS = 5,
    OPENING_BALANCE = 100,
    TELLERS = 4,
    AUDITORS = 2,
    TRANSACTIONS = 200, /* each */
};

static const char *const accounts[ACCOUNTS] = {"cash", "rent", "savings", "taxes", "wages"};

/* Adds `amount` to the account, and returns its balance. */
static int post(const char *account, int amount)
{
    int file = open(account, O_RDWR | O_CREAT, 0666), balance = 0;
    if (file < 0 || read(file, &balance, sizeof balance) < 0)
        err(1, "%s", account);
    balance += amount;
    if (amount && pwrite(file, &balance, sizeof balance, 0) < 0)
        err(1, "%s", account);
    close(file);
    return balance;
}

static allot_hold *lock(allot_client *client, const allot_claim *claims, size_t count)
{
    allot_hold *hold;
    if (allot_acquire(client, claims, count, NULL, &hold))
        errx(1, "%s", allot_message());
    return hold;
}

static void transfer(allot_client *client)
{
    long from = random() % ACCOUNTS, to = (from + 1 + random() % (ACCOUNTS - 1)) % ACCOUNTS;
    allot_claim both[] = {{.name = accounts[from]}, {.name = accounts[to]}};
    allot_hold *hold = lock(client, both, 2);
    int amount = post(accounts[from], 0) / 3;
    post(accounts[from], -amount);
    usleep(100); /* the money is in neither account */
    post(accounts[to], amount);
    allot_release(hold);
}

static void audit(allot_client *client)
{
    allot_claim all[ACCOUNTS];
    for (int i = 0; i < ACCOUNTS; i++)
        all[i] = (allot_claim){.name = accounts[i], .group = "read"};
    allot_hold *hold = lock(client, all, ACCOUNTS);
    int total = 0;
    for (int i = 0; i < ACCOUNTS; i++)
        total += post(accounts[i], 0);
    allot_release(hold);
    if (total != ACCOUNTS * OPENING_BALANCE)
        errx(1, "an audit found %d", total);
}

static void work(void (*transaction)(allot_client *client))
{
    allot_client *client;
    if (allot_open(NULL, &client))
        errx(1, "%s", allot_message());
    srandom((unsigned)getpid());
    for (int i = 0; i < TRANSACTIONS; i++)
        transaction(client);
    allot_close(client);
    exit(0);
}

int main(int count, char **words)
{
    if (count != 2 || chdir(words[1]) != 0)
        errx(64, "give it a folder to keep the accounts in");
    for (int i = 0; i < ACCOUNTS; i++)
        post(accounts[i], OPENING_BALANCE - post(accounts[i], 0));
    for (int i = 0; i < TELLERS + AUDITORS; i++)
        if (fork() == 0)
            work(i < TELLERS ? transfer : audit);

    int finished = 0;
    for (int status; wait(&status) > 0;)
        finished += status == 0;
    if (finished < TELLERS + AUDITORS)
        return 1;
    printf("%d transfers, and each of %d audits found %d\n", TELLERS * TRANSACTIONS,
           AUDITORS * TRANSACTIONS, ACCOUNTS * OPENING_BALANCE);
    return 0;
}

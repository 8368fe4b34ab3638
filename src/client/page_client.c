/* The client's side of the flags page. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/remote.h"
#include "wire/page.h"

enum {
    LONGEST_SPIN_US = 25,
    LOOKS_PER_CLOCK = 32,
};

/* ---- Mapping it ---- */

/* Whatever goes wrong, the socket still serves. */
void page_open(struct remote *remote)
{
    struct failure failure;
    words_add_number(words_begin(&remote->words, "PAGE"), PAGE_VERSION);
    bool is_offered = remote_call(remote, (struct call){.is_once_only = true}, &failure);

    struct connection *connection = &remote->connection;
    int file = connection->link.passed;
    if (file < 0)
        return;
    struct stat status;
    if (is_offered && fstat(file, &status) == 0 && status.st_size >= PAGE_BYTES) {
        void *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        connection->page = page == MAP_FAILED ? NULL : page;
    }
    if (connection->page)
        madvise(connection->page, PAGE_BYTES, MADV_DONTFORK);
    close(file);
    connection->link.passed = -1;
}

void page_close(struct connection *connection)
{
    if (connection->page)
        munmap(connection->page, PAGE_BYTES);
}

/* ---- Posting ---- */

/* NULL if the ring is full, or if a message here could overtake one on the socket. */
static struct page_slot *next_slot(struct connection *connection)
{
    if (!connection->page || connection->is_socket_ahead || connection->open_ask ||
        connection_expected(connection))
        return NULL;
    if (connection->posted - connection->known_taken >= PAGE_SLOTS)
        connection->known_taken = atomic_load(&connection->page->taken);
    if (connection->posted - connection->known_taken >= PAGE_SLOTS)
        return NULL;
    return &connection->page->slots[(connection->posted + 1) % PAGE_SLOTS];
}

/* Returns whether the daemon is watching; if not, the doorbell has been rung. A doorbell that
 * cannot be sent means a full socket or a dead daemon, and neither needs waking. */
static bool post(struct connection *connection, struct page_slot *slot, const unsigned char *bytes,
                 size_t size)
{
    memcpy(slot->bytes, bytes, size);
    atomic_store_explicit(&slot->size, (uint32_t)size, memory_order_relaxed);
    atomic_store(&slot->number, ++connection->posted);
    if (atomic_load(&connection->page->is_watched))
        return true;
    link_send(&connection->link, PAGE_DOORBELL, strlen(PAGE_DOORBELL), &connection->input, 0, NULL);
    return false;
}

bool page_release(allot_hold *hold)
{
    struct connection *connection = &remote_of(hold->client)->connection;
    struct page_slot *slot = next_slot(connection);
    if (!slot || !hold->standing.is_acknowledged)
        return false;
    const char *dash = hold->number ? NULL : strrchr(hold->id, '-');
    uint64_t number = dash ? strtoull(dash + 1, NULL, 10) : hold->number;
    unsigned char bytes[PAGE_MESSAGE_BYTES];
    post(connection, slot, bytes, page_encode_release(bytes, number));
    return true;
}

/* ---- Asking ---- */

static bool is_answered(const struct connection *connection)
{
    return atomic_load(&connection->page->answered) == connection->posted;
}

static bool spin_for_answer(const struct connection *connection, int64_t since_us)
{
    do {
        for (int i = 0; i < LOOKS_PER_CLOCK; i++) {
            if (is_answered(connection))
                return true;
            spin_pause();
        }
    } while (clock_now_us() < since_us + LONGEST_SPIN_US);
    return false;
}

bool page_ask(allot_hold *hold, bool will_wait)
{
    struct remote *remote = remote_of(hold->client);
    struct connection *connection = &remote->connection;
    struct page_slot *slot = hold->terms.parent ? NULL : next_slot(connection);
    unsigned char bytes[PAGE_MESSAGE_BYTES];
    size_t size = slot ? page_encode_ask(bytes, &hold->terms.spec, will_wait) : 0;
    if (!size)
        return false;

    connection->asker = hold;
    connection->open_ask = true;
    if (post(connection, slot, bytes, size) && spin_is_worth_trying(&connection->spin))
        spin_record(&connection->spin, spin_for_answer(connection, hold->standing.asked_us));
    if (!is_answered(connection))
        atomic_store(&connection->page->asleep_for, connection->posted);
    page_take_answer(remote);
    return true;
}

/* ---- The answer ---- */

static void keep_texts(struct texts *texts, struct page_texts given)
{
    texts_clear(texts);
    if (given.length)
        buffer_add(&texts->bytes, given.bytes, given.length);
}

static void take_grant(allot_hold *hold, const struct page_answer *answer)
{
    keep_texts(&hold->got, answer->got);
    keep_texts(&hold->env, answer->env);
    keep_texts(&hold->shares, answer->shares);
    texts_join_pairs(&hold->env);
    struct notice notice = {
        .id = answer->id,
        .grant = {.token = answer->token,
                  .max_us = answer->max_ms ? (int64_t)answer->max_ms * MILLISECOND_US : FOREVER},
        .grace_us = (int64_t)answer->grace_ms * MILLISECOND_US,
        .run = answer->run,
    };
    request_granted(hold, &notice);
    hold->number = answer->number;
}

static void take_refusal(allot_hold *hold, enum failure_kind kind, const char *text)
{
    struct failure failure;
    fail(&failure, kind, "%s", text);
    request_refused(hold, &failure);
}

void page_take_answer(struct remote *remote)
{
    struct connection *connection = &remote->connection;
    if (!connection->open_ask || !is_answered(connection))
        return;
    allot_hold *hold = connection->asker;
    connection->asker = NULL;
    connection->open_ask = false;
    connection->known_taken = connection->posted;

    struct page_answer answer;
    size_t size = atomic_load_explicit(&connection->page->answer_size, memory_order_relaxed);
    if (!page_decode_answer(&answer, connection->page->answer, SMALLER(size, PAGE_ANSWER_BYTES)))
        answer = (struct page_answer){.outcome = PAGE_REFUSED,
                                      .failure_kind = FAILURE_UNAVAILABLE,
                                      .failure_text = "the daemon's answer cannot be read"};
    if (!hold || hold->state != HOLD_WAITING) {
        if (answer.outcome != PAGE_REFUSED)
            request_unwanted(remote, answer.id);
    } else if (answer.outcome == PAGE_GRANTED) {
        take_grant(hold, &answer);
    } else if (answer.outcome == PAGE_WAITING) {
        request_waits(hold, answer.id);
    } else {
        take_refusal(hold, answer.failure_kind, answer.failure_text);
    }
}

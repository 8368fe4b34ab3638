/* The flags page. The input is read as one answer, and as a series of messages, each after a byte
 * with its size. Those go on to an arbiter, since the daemon leaves their meaning to it. */
#include "fuzz.h"
#include "wire/page.h"

static void check_round_trip(const struct page_message *message)
{
    unsigned char bytes[PAGE_MESSAGE_BYTES];
    struct page_message again;
    size_t size = page_encode_ask(bytes, &message->spec, message->sleeps_until_grant);
    INVARIANT(size && page_decode_message(&again, bytes, size));
    const struct request_spec *a = &message->spec, *b = &again.spec;
    INVARIANT(a->priority == b->priority && a->wait_us == b->wait_us &&
              a->expect_us == b->expect_us && a->under_client == b->under_client &&
              a->claim_count == b->claim_count);
    check_same_text(a->owner, b->owner);
    for (size_t i = 0; i < a->claim_count; i++)
        check_same_claim(&a->claims[i], &b->claims[i]);
}

static void take_message(struct world world, const uint8_t *bytes, size_t size)
{
    struct page_message message;
    unsigned char *copy = (unsigned char *)exact_copy(bytes, size);
    bool is_good = page_decode_message(&message, copy, size);
    if (is_good && message.verb == PAGE_ASK) {
        check_round_trip(&message);
        world_ask(world, &message.spec);
    } else if (is_good && message.verb == PAGE_RELEASE) {
        arbiter_release(world.arbiter, message.number, CAUSE_RELEASED, NULL);
    }
    free(copy);
}

static void take_answer(const uint8_t *bytes, size_t size)
{
    struct page_answer answer = {0}, again = {0};
    unsigned char once[PAGE_ANSWER_BYTES], twice[PAGE_ANSWER_BYTES];
    if (size > PAGE_ANSWER_BYTES || !page_decode_answer(&answer, bytes, size))
        return;
    size = page_encode_answer(once, &answer);
    INVARIANT(size && page_decode_answer(&again, once, size));
    INVARIANT(page_encode_answer(twice, &again) == size && memcmp(once, twice, size) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    take_answer(bytes, size);
    struct world world = world_create();
    for (size_t at = 0, length; at < size; at += 1 + length) {
        length = SMALLER(SMALLER(bytes[at], size - at - 1), (size_t)PAGE_MESSAGE_BYTES);
        take_message(world, bytes + at + 1, length);
    }
    world_destroy(world);
    return 0;
}

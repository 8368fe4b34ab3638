#include "support/unit.h"

#include "base/memory.h"
#include "core/lock_cache.h"
#include "core/view.h"
#include "wire/keywords.h"
#include "wire/page.h"
#include "wire/snapshot.h"

static const struct claim_spec DB = {.name = "db"};

/* Gives a field a value that is not its default. Numbers differ from field to field. */
static void give(const struct field_table *table, size_t tag, void *object)
{
    static const char later_fields[] = {2 * 62, 7, 2 * 63 + 1, 2, 'o', 'k'};
    const struct field_row *field = &table->rows[tag];
    if (field->kind == FIELD_BYTES)
        *(struct span *)field_at(field, object) = (struct span){later_fields, sizeof later_fields};
    else if (field->kind == FIELD_TEXT)
        *(const char **)field_at(field, object) = &"abcdefghijklmnopqrstuvwxyz"[tag % 26];
    else if (field->kind == FIELD_REAL)
        *(double *)field_at(field, object) = 0.25;
    else if (field->kind != FIELD_NONE)
        field_set(field, object, field->kind == FIELD_FLAG ? 1 : SMALLER(field->most, 1000 * tag));
}

static struct request_spec request_with(tag_set tags)
{
    struct request_spec spec = DEFAULT_REQUEST;
    spec.claims = &DB;
    spec.claim_count = 1;
    for (size_t tag = 0; tag < REQUEST_FIELDS.count; tag++)
        if (tags & TAG_BIT(tag))
            give(&REQUEST_FIELDS, tag, &spec);
    return spec;
}

static void assert_same_fields(const struct field_table *table, const void *a, const void *b)
{
    for (const struct field_row *field = table->rows; field < table->rows + table->count; field++)
        if (field->kind == FIELD_TEXT || field->kind == FIELD_BYTES
                ? !span_equals(field_span(field, a), field_span(field, b))
                : field_get(field, a) != field_get(field, b))
            fail_msg("the field with tag %td differs", field - table->rows);
}

/* `object` has all bits set but for its padding and the members that need no row. */
static void assert_rows_cover(const struct field_table *table, void *object, size_t size)
{
    unsigned char *bytes = object;
    for (const struct field_row *field = table->rows; field < table->rows + table->count; field++)
        for (size_t i = field->offset; i < (size_t)field->offset + field->size; i++) {
            assert_int_equal(bytes[i], 0xff);
            bytes[i] = 0;
        }
    for (size_t i = 0; i < size; i++)
        if (bytes[i])
            fail_msg("the member at offset %zu has no row in its table", i);
}

TEST(every_member_has_a_row)
{
#if __has_builtin(__builtin_clear_padding)
    struct request_spec spec;
    memset(&spec, 0xff, sizeof spec);
    __builtin_clear_padding(&spec);
    spec.claims = spec.context = NULL;
    spec.claim_count = spec.front_id = 0;
    spec.past_wait = NULL;
    assert_rows_cover(&REQUEST_FIELDS, &spec, sizeof spec);

    struct claim_spec claim;
    memset(&claim, 0xff, sizeof claim);
    __builtin_clear_padding(&claim);
    claim.name = NULL;
    claim.labels = NULL;
    claim.label_count = 0;
    assert_rows_cover(&CLAIM_FIELDS, &claim, sizeof claim);
#else
    (void)assert_rows_cover;
    skip();
#endif
}

TEST(every_field_makes_the_round_trip)
{
    for (size_t tag = 0; tag <= MOST_TAGS; tag++) {
        tag_set tags = tag < MOST_TAGS ? TAG_BIT(tag) : ALL_TAGS;
        struct snapshot snapshot = {.spec = request_with(tags)};
        struct claim_spec claim = {"gpu", .labels = (const char *[]){"a", "b"}, 2, .count = 1};
        for (size_t i = 0; i < MOST_TAGS; i++) {
            if (tags & TAG_BIT(i) && i < SNAPSHOT_FIELDS.count)
                give(&SNAPSHOT_FIELDS, i, &snapshot);
            if (tags & TAG_BIT(i) && i < CLAIM_FIELDS.count)
                give(&CLAIM_FIELDS, i, &claim);
        }
        struct buffer claims = {0}, bytes = {0};
        put_claim(&claims, &claim);
        snapshot.claims = span_of(&claims);
        put_snapshot(&bytes, &snapshot);

        struct reader reader = {.rest = span_of(&bytes)};
        struct snapshot again = take_snapshot(&reader);
        assert_false(reader.is_broken || reader_has_more(&reader));
        assert_same_fields(&SNAPSHOT_FIELDS, &again, &snapshot);
        assert_same_fields(&REQUEST_FIELDS, &again.spec, &snapshot.spec);
        const char *labels[MOST_LABELS] = {0};
        struct claim_spec claim_again = take_claim(&(struct reader){.rest = again.claims}, labels);
        assert_same_fields(&CLAIM_FIELDS, &claim_again, &claim);
        assert_string_equal(claim_again.name, "gpu");
        assert_int_equal(claim_again.label_count, 2);
        assert_string_equal(labels[1], "b");

        for (size_t length = 0; length < bytes.length; length++) {
            reader = (struct reader){.rest = {bytes.bytes, length}};
            take_snapshot(&reader);
            assert_true(reader.is_broken);
        }
        buffer_free(&claims);
        buffer_free(&bytes);
    }
}

#define BYTES(...) ((struct span){(const char[]){__VA_ARGS__}, sizeof(char[]){__VA_ARGS__}})

/* What is stored has these numbers, so they may never change. */
TEST(tags_keep_their_numbers)
{
    struct reader reader = {.rest = BYTES(2, 1, 4, 2, 6, 0, 9, 2, 'o', 0, 10, 5, 12, 6, 14, 1, 16,
                                          8, 18, 2, 20, 1, 22, 1, 24, 12, 0)};
    struct request_spec read = take_options(&reader);
    struct request_spec meant = {.wait_us = 1,
                                 .ttl_us = 2,
                                 .owner = "o",
                                 .nonce = 5,
                                 .parent = 6,
                                 .under_client = true,
                                 .expect_us = 8,
                                 .gives_way = GIVES_WAY_TO_ANYONE,
                                 .can_set_up = true,
                                 .drain_on_fail = true,
                                 .fingerprint = 12};
    assert_false(reader.is_broken);
    assert_same_fields(&REQUEST_FIELDS, &read, &meant);
}

TEST(later_fields_are_skipped_and_those_of_a_request_passed_on)
{
    struct span options = BYTES(2 * REQUEST_TTL, 9, 2 * 62, 7, 2 * 63 + 1, 2, 0, 'k', 0);
    struct buffer bytes = {0};
    put_bytes(&bytes, BYTES(2 * SNAPSHOT_ID, 3, 2 * 63 + 1, 1, 0, 0));
    put_bytes(&bytes, options);
    struct reader reader = {.rest = span_of(&bytes)};
    struct snapshot snapshot = take_snapshot(&reader);
    assert_false(reader.is_broken || reader_has_more(&reader));
    assert_int_equal(snapshot.past.id, 3);

    struct buffer again = {0};
    put_options(&again, &snapshot.spec);
    assert_true(span_equals(span_of(&again), options));
    buffer_free(&again);
    buffer_free(&bytes);
}

TEST(malformed_fields_are_refused)
{
    struct span cases[] = {
        BYTES(2 * REQUEST_TTL, 1, 2 * REQUEST_TTL, 1, 0),  /* twice */
        BYTES(2 * REQUEST_TTL, 1, 2 * REQUEST_WAIT, 1, 0), /* out of order */
        BYTES(2 * 63, 1, 2 * REQUEST_TTL, 1, 0),           /* after a later one */
        BYTES(2 * REQUEST_TTL + 1, 0, 0),                  /* a span for a number */
        BYTES(2 * REQUEST_CAN_SET_UP, 2, 0),               /* too great */
        BYTES(2 * REQUEST_OWNER + 1, 1, 'a', 0),           /* a text with no end */
        BYTES(1, 0, 0),                                    /* tag 0 */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reader reader = {.rest = cases[i]};
        take_options(&reader);
        assert_true(reader.is_broken);
    }
}

static void ignore(void *context, const struct effect *effect)
{
    (void)context, (void)effect;
}

TEST(the_core_keeps_every_option)
{
    struct arbiter *arbiter = arbiter_create(&(struct arbiter_options){.observe = ignore});
    struct client *client = arbiter_connect(arbiter, &(struct identity){.user = "u"}, NULL);
    arbiter_supply(arbiter, 1000 * (uint64_t)REQUEST_PARENT, LARGEST_NUMBER);
    struct request_spec outer = request_with(0);
    assert_true(arbiter_ask(arbiter, client, &outer, NULL));
    struct definition board = {"board", &(struct member_definition){.name = "0"}, 1,
                               .clean = CLEAN_ALWAYS};
    assert_true(
        arbiter_define(arbiter, &(struct definition_change){&board, .definition_count = 1}, NULL));

    for (size_t tag = 0; tag < REQUEST_FIELDS.count; tag++) {
        struct request_spec spec = request_with(TAG_BIT(tag) & ~TAG_BIT(REQUEST_WAIT));
        struct claim_spec claim = {.name = "other", .group = "g"};
        spec.claims = &claim;
        spec.has_resident |= spec.linger_us > 0;
        spec.can_set_up |= spec.has_resident && !spec.linger_us;
        if (spec.linger_us) {
            spec.gives_way = GIVES_WAY_TO_ANYONE;
            spec.priority = 0;
        }
        /* A resident is asked for beside the job that starts it. */
        struct request_spec job = {&claim, 1, .has_resident = true, .can_set_up = true};
        uint64_t starter = spec.linger_us ? arbiter_ask(arbiter, client, &job, NULL) : 0;
        if (spec.cleans) {
            claim = (struct claim_spec){.name = "board"};
            spec.can_set_up = true;
        }
        uint64_t id = arbiter_ask(arbiter, client, &spec, NULL);
        assert_true(id);
        struct request_view view = request_view(arbiter_find(arbiter, id));
        assert_same_fields(&REQUEST_FIELDS, &view.spec, &spec);
        const struct field_row *field = &REQUEST_ROWS[tag];
        if (field_span(field, &spec).length)
            assert_ptr_not_equal(field_span(field, &view.spec).bytes,
                                 field_span(field, &spec).bytes);
        arbiter_release(arbiter, id, CAUSE_RELEASED, NULL);
        arbiter_release(arbiter, starter, CAUSE_RELEASED, NULL);
    }
    arbiter_destroy(arbiter);
}

static void add_word(void *text, const char *word)
{
    buffer_printf(text, "%s ", word);
}

TEST(options_and_claims_become_keywords)
{
    struct request_spec spec = {.priority = 0.25,
                                .owner = "me",
                                .ttl_us = 1001,
                                .nonce = 7,
                                .gives_way = GIVES_WAY_TO_PRIORITY};
    struct claim_spec claim = {"gpu", "read", (const char *[]){"a", "b"}, 2, CLAIM_ALL, 8};
    struct buffer text = {0};
    keywords_visit_options(&spec, add_word, &text);
    keywords_visit_claim(&claim, add_word, &text);
    keywords_visit_claim(&DB, add_word, &text);
    assert_string_equal(buffer_text(&text),
                        "WAIT 0 TTL 2 PRIORITY 0.250000000 OWNER me YIELD "
                        "CLAIM gpu COUNT ALL SIZE 8 GROUP read LABEL a LABEL b CLAIM db ");
    buffer_free(&text);
}

TEST(the_page_carries_an_option_or_refuses_it)
{
    size_t carried = 0;
    for (size_t tag = 0; tag < REQUEST_FIELDS.count; tag++) {
        struct request_spec spec = request_with(TAG_BIT(tag));
        unsigned char bytes[PAGE_MESSAGE_BYTES];
        struct page_message message;
        size_t size = page_encode_ask(bytes, &spec, PAGE_WAIT_ON_SOCKET, (struct cache_request){0});
        if (!size)
            continue;
        assert_true(page_decode_message(&message, bytes, size));
        assert_same_fields(&REQUEST_FIELDS, &message.spec, &spec);
        carried++;
    }
    assert_true(carried >= 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_member_has_a_row),
        cmocka_unit_test(every_field_makes_the_round_trip),
        cmocka_unit_test(tags_keep_their_numbers),
        cmocka_unit_test(later_fields_are_skipped_and_those_of_a_request_passed_on),
        cmocka_unit_test(malformed_fields_are_refused),
        cmocka_unit_test(the_core_keeps_every_option),
        cmocka_unit_test(options_and_claims_become_keywords),
        cmocka_unit_test(the_page_carries_an_option_or_refuses_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

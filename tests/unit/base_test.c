#include "support/unit.h"

#include <string.h>

#include "base/failure.h"
#include "base/random.h"
#include "base/table.h"
#include "base/text.h"
#include "base/tree.h"
#include "support/failing_memory.h"

enum {
    ITEM_COUNT = 500
};

struct item {
    struct tree_node node;
    struct table_link link;
    uint64_t key;
    int visits;
};

static bool by_key(const struct tree_node *a, const struct tree_node *b)
{
    return CONTAINER(a, struct item, node)->key < CONTAINER(b, struct item, node)->key;
}

static uint64_t hash_of(__attribute__((unused)) const struct table *table,
                        const struct table_link *link)
{
    return CONTAINER(link, struct item, link)->key;
}

TEST(tree_stays_ordered_through_random_changes)
{
    struct item items[ITEM_COUNT] = {0};
    struct tree tree = {0};
    struct random random = {1};
    size_t count = 0;
    for (int step = 0; step < 5000; step++) {
        struct item *changed = &items[random_below(&random, ITEM_COUNT)];
        if (tree_is_linked(&changed->node)) {
            tree_remove(&tree, &changed->node);
            count--;
        } else {
            changed->key = random_below(&random, 100);
            tree_insert(&tree, &changed->node, by_key);
            count++;
        }
        size_t seen = 0;
        const struct item *previous = NULL;
        TREE_EACH (item, &tree, struct item, node) {
            if (previous && previous->key != item->key) {
                assert_true(previous->key < item->key);
                assert_ptr_equal(tree_seek(&tree, &item->node, by_key), &item->node);
            }
            previous = item;
            seen++;
        }
        assert_int_equal(seen, count);
        assert_ptr_equal(tree.last, previous);
    }
}

TEST(scan_sees_each_item_once_while_the_table_grows)
{
    struct item items[ITEM_COUNT] = {0};
    struct table table;
    table_init(&table, hash_of, 0);
    memory_fail_after(3);
    uint64_t cursor = 0;
    size_t added = 0;
    do {
        for (size_t most = added + (added ? 3 : 100); added < SMALLER(most, ITEM_COUNT); added++) {
            items[added].key = random_mix(added);
            table_insert(&table, &items[added].link, items[added].key);
        }
        for (struct table_link *link = table_scan(&table, &cursor); link; link = link->next)
            CONTAINER(link, struct item, link)->visits++;
    } while (cursor);
    assert_true(memory_stop_failing());
    for (size_t i = 0; i < added; i++) {
        assert_in_range(items[i].visits, i < 100, 1);
        table_remove(&table, &items[i].link, items[i].key);
    }
    assert_int_equal(table.count, 0);
    table_free(&table);
}

TEST(controls_and_stray_bytes_are_spelled_out)
{
    struct buffer out = {0};
    text_add_plain(&out, "é\x1b[2J \xc2\x9b \xff \xed\xa0\x80 日本");
    assert_string_equal(out.bytes, "é\\x1b[2J \\xc2\\x9b \\xff \\xed\\xa0\\x80 日本");
    assert_true(text_is_plain(out.bytes, out.length));
    assert_false(text_is_plain("\xe6\x97", 2));
    buffer_free(&out);
}

TEST(a_stray_byte_is_found_wherever_it_stands)
{
    for (size_t length = 1; length <= 25; length++)
        for (size_t at = 0; at < length; at++)
            for (int byte = 0; byte <= UINT8_MAX; byte++) {
                char text[] = "~ ~ ~ ~ ~ ~ ~ ~ ~ ~ ~ ~ ~";
                text[at] = (char)byte;
                assert_int_equal(text_is_plain(text, length), byte >= ' ' && byte <= '~');
            }
}

TEST(a_long_failure_is_cut_between_characters)
{
    struct failure failure = {0};
    for (int i = 0; i < 400; i++)
        fail(&failure, FAILURE_INVALID, "日%s", failure.text);
    size_t length = strlen(failure.text);
    assert_true(text_is_plain(failure.text, length));
    assert_string_equal(failure.text + length - 3, "...");
}

TEST(only_a_near_word_is_suggested)
{
    struct suggestion suggestion = {.typed = "memebers"};
    suggestion_consider(&suggestion, "seats");
    assert_null(suggestion.nearest);
    suggestion_consider(&suggestion, "members");
    assert_string_equal(suggestion.nearest, "members");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tree_stays_ordered_through_random_changes),
        cmocka_unit_test(scan_sees_each_item_once_while_the_table_grows),
        cmocka_unit_test(controls_and_stray_bytes_are_spelled_out),
        cmocka_unit_test(a_stray_byte_is_found_wherever_it_stands),
        cmocka_unit_test(a_long_failure_is_cut_between_characters),
        cmocka_unit_test(only_a_near_word_is_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

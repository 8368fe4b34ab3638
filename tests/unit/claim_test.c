#include "support/unit.h"

#include "base/memory.h"
#include "format/claim.h"

TEST(takes_every_part_apart)
{
    struct claim_spec *claim = claim_parse("board[arm64, os=linux]=2x30@fw@1.4=x", NULL);
    assert_string_equal(claim->name, "board");
    assert_int_equal(claim->label_count, 2);
    assert_string_equal(claim->labels[0], "arm64");
    assert_string_equal(claim->labels[1], "os=linux");
    assert_null(claim->labels[2]);
    assert_int_equal(claim->count, 2);
    assert_int_equal(claim->size, 30);
    assert_string_equal(claim->group, "fw@1.4=x");
    free(claim);
}

TEST(prints_the_shortest_form)
{
    static const char *const cases[][2] = {
        {"db", "db"},
        {"db=1", "db"},
        {"/var/lock/a b", "/var/lock/a b"},
        {"mem=016", "mem=16"},
        {"gpu=ALL", "gpu=all"},
        {"gpu=x30", "gpu=1x30"},
        {"gpu=allX8@a", "gpu=allx8@a"},
        {"b[x,y]@g", "b[x,y]@g"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct claim_spec *claim = claim_parse(cases[i][0], NULL);
        struct buffer out = {0};
        claim_print(&out, claim);
        assert_string_equal(buffer_text(&out), cases[i][1]);
        buffer_free(&out);
        free(claim);
    }
}

static void assert_refused(const char *text, const char *cause)
{
    struct failure failure;
    assert_null(claim_parse(text, &failure));
    if (!strstr(failure.text, cause))
        fail_msg("%s: %s", text, failure.text);
}

TEST(says_what_is_wrong)
{
    assert_refused("", "the name is empty");
    assert_refused("=2", "the name is empty");
    assert_refused("a@", "the group is empty");
    assert_refused("a=", "the count must be a whole number");
    assert_refused("a=-1", "the count must be a whole number");
    assert_refused("a=1.5", "the count must be a whole number");
    assert_refused("a=9007199254740992", "the count must be a whole number");
    assert_refused("a=0", "the count must be at least 1");
    assert_refused("a=1x", "the size must be a whole number");
    assert_refused("a=1x0", "the size must be at least 1");
    assert_refused("a[b", "lack their ]");
    assert_refused("a[]", "the label is empty");
    assert_refused("a[b,]", "the label is empty");
    assert_refused("a[b]c", "the form is");
    assert_refused("a]", "the form is");
    assert_refused("a\033[m]", "control character");
}

TEST(keeps_to_the_limit_on_labels)
{
    struct buffer text = {0};
    buffer_add_text(&text, "a[x");
    for (int i = 1; i < MOST_LABELS; i++)
        buffer_add_text(&text, ",x");
    buffer_add_text(&text, "]");
    struct claim_spec *claim = claim_parse(text.bytes, NULL);
    assert_int_equal(claim->label_count, MOST_LABELS);
    assert_null(claim->labels[MOST_LABELS]);
    free(claim);

    buffer_truncate(&text, text.length - 1);
    buffer_add_text(&text, ",x]");
    assert_refused(text.bytes, "labels are limited to 64");
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_every_part_apart),
        cmocka_unit_test(prints_the_shortest_form),
        cmocka_unit_test(says_what_is_wrong),
        cmocka_unit_test(keeps_to_the_limit_on_labels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

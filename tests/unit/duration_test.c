#include "support/unit.h"

#include <string.h>

#include "base/random.h"
#include "core/limits.h"
#include "format/duration.h"

TEST(reads_seconds_and_units)
{
    static const struct {
        const char *text;
        int64_t us;
    } cases[] = {
        {"0", 0},
        {"0.5", 500000},
        {".5", 500000},
        {"0.1", 100000},
        {"007", 7000000},
        {"500ms", 500000},
        {"1h30m", 5400000000},
        {"1.5h", 5400000000},
        {"2d", 172800000000},
        {"1H 30M", 5400000000},
        {" 10 s ", 10000000},
        {"250us", 250},
        {"0.0000001", 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t us = -1;
        assert_true(duration_parse(cases[i].text, &us, NULL));
        assert_int_equal(us, cases[i].us);
    }
}

TEST(refuses_what_is_no_duration)
{
    static const char *const texts[] = {"",    " ",  ".",    "s",     "-1",   "1e3", "inf",
                                        "1,5", "1w", "1h30", "30m1h", "1s1s", "1 2", "1.2.3"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        int64_t us;
        struct failure failure;
        assert_false(duration_parse(texts[i], &us, &failure));
        assert_non_null(strstr(failure.text, "is not a duration"));
    }
}

TEST(refuses_what_would_overflow)
{
    int64_t us;
    struct failure failure;
    assert_false(duration_parse("99999999999999999999999d99999999999999999999h", &us, &failure));
    assert_int_equal(failure.kind, FAILURE_LIMIT);
}

TEST(prints_what_matters)
{
    assert_string_equal(duration_brief(0).text, "0s");
    assert_string_equal(duration_brief(250999).text, "250ms");
    assert_string_equal(duration_brief(1050000).text, "1s");
    assert_string_equal(duration_brief(1550000).text, "1.5s");
    assert_string_equal(duration_brief(59900000).text, "59s");
    assert_string_equal(duration_brief(250700000).text, "4m10s");
    assert_string_equal(duration_brief(3659000000).text, "1h");
    assert_string_equal(duration_brief(184000000000).text, "2d3h");
}

TEST(reads_back_what_it_prints_exactly)
{
    struct random random = {1};
    for (int i = 0; i < 10000; i++) {
        int64_t us = (int64_t)random_below(&random, LONGEST_DURATION_US) >> (i % 50), back;
        assert_true(duration_parse(duration_exact(us).text, &back, NULL));
        assert_int_equal(back, us);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_seconds_and_units),
        cmocka_unit_test(refuses_what_is_no_duration),
        cmocka_unit_test(refuses_what_would_overflow),
        cmocka_unit_test(prints_what_matters),
        cmocka_unit_test(reads_back_what_it_prints_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

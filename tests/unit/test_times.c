/* Durations, moments and ranges, in a zone that has summer time. */
#include "client/times.h"

#define SECOND G_TIME_SPAN_SECOND
#define MINUTE G_TIME_SPAN_MINUTE
#define HOUR G_TIME_SPAN_HOUR

static int64_t utc(const char *text) {
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
    return g_date_time_to_unix(time) * SECOND;
}

/* 03:30 local time, half an hour after the clocks went from 02:00 to 03:00. */
#define NOW utc("2026-03-29T01:30:00Z")

static void test_durations(void) {
    const struct {
        const char *text;
        int64_t us;
    } cases[] = {{"90s", 90 * SECOND},
                 {"10", 10 * SECOND},
                 {"500ms", SECOND / 2},
                 {"1.5h", 90 * MINUTE},
                 {"0", 0},
                 {"1h30m", 90 * MINUTE},
                 {" 2 Hours ", 2 * HOUR},
                 {"1w", 168 * HOUR}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t us;
        g_assert_true(parse_duration(cases[i].text, &us, NULL));
        g_assert_cmpint(us, ==, cases[i].us);
    }
    const char *wrong[] = {"", "s", "-5s", "1e3s", "1h30", "inf", "1..2s", "5x", "99999999999999999999d"};
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        g_assert_false(parse_duration(wrong[i], &(int64_t){0}, NULL));
}

static void test_moments(void) {
    const char *cases[][2] = {
        {"now", "2026-03-29T01:30:00Z"},
        {"2h", "2026-03-28T23:30:00Z"},
        {"03:00", "2026-03-29T01:00:00Z"},
        {"1:15:30", "2026-03-29T00:15:30Z"},
        {"04:00", "2026-03-28T03:00:00Z"},
        {"2026-01-31", "2026-01-30T23:00:00Z"},
        {"2026-01-31 03:00", "2026-01-31T02:00:00Z"},
        {"2026-01-31t03:00z", "2026-01-31T03:00:00Z"},
        {"2026-01-31T03:00-05:00", "2026-01-31T08:00:00Z"},
        {"2025-07-01T03:00:07", "2025-07-01T01:00:07Z"},
        {"@1000000000", "2001-09-09T01:46:40Z"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t us;
        g_assert_true(parse_moment(cases[i][0], NOW, &us, NULL));
        g_assert_cmpint(us, ==, utc(cases[i][1]));
    }
    const char *wrong[] = {"", "5", "24:00", "3:60", "2026-02-30", "01/02/2026", "1960-01-01", "@", "soon"};
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_false(parse_moment(wrong[i], NOW, &(int64_t){0}, &error));
        g_assert_error(error, SMOLDER_ERROR, ERROR_USAGE);
    }
}

static void test_ranges(void) {
    const char *cases[][4] = {
        {"03:00", "04:00", "2026-03-29T01:00:00Z", "2026-03-29T02:00:00Z"},
        {"23:00", "01:00", "2026-03-28T22:00:00Z", "2026-03-29T00:00:00Z"},
        {"2026-03-01T03:00", "03:10", "2026-03-01T02:00:00Z", "2026-03-01T02:10:00Z"},
        {"3d", "03:00", "2026-03-26T01:30:00Z", "2026-03-29T01:00:00Z"},
    };
    int64_t since_us, until_us;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_true(parse_range(cases[i][0], cases[i][1], NOW, &since_us, &until_us, NULL));
        g_assert_cmpint(since_us, ==, utc(cases[i][2]));
        g_assert_cmpint(until_us, ==, utc(cases[i][3]));
    }
    g_assert_false(parse_range("1h", "2h", NOW, &since_us, &until_us, NULL));
    g_assert_false(parse_range("2030-01-01", NULL, NOW, &since_us, &until_us, NULL));
}

int main(int argc, char **argv) {
    g_setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/times/durations", test_durations);
    g_test_add_func("/times/moments", test_moments);
    g_test_add_func("/times/ranges", test_ranges);
    return g_test_run();
}

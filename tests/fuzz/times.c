/* Fuzzes the parsers of durations, moments and ranges. A newline parts the two ends of a range. */
#include "client/times.h"

#include <string.h>

#define NOW_US 1800000000000000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    g_autofree char *since = g_strndup((const char *)data, size);
    char *until = strchr(since, '\n');
    if (until)
        *until++ = '\0';
    int64_t duration_us, since_us, until_us;
    if (parse_duration(since, &duration_us, NULL))
        g_assert_cmpint(duration_us, >=, 0);
    if (parse_range(since, until, NOW_US, &since_us, &until_us, NULL))
        g_assert_true(since_us >= 0 && since_us <= NOW_US && (until_us == 0 || until_us > since_us));
    return 0;
}

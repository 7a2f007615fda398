/* Spaces out attempts that keep failing. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define BACKOFF_FIRST_US (G_TIME_SPAN_SECOND / 4)
#define BACKOFF_LONGEST_US (30 * G_TIME_SPAN_SECOND)

/* All zeros allows an attempt at once. */
typedef struct {
    unsigned failures; /* In a row. */
    int64_t due_us;    /* Monotonic. */
} Backoff;

/* Doubles the pause and returns it. Half of it is random, and comes on top of `at_least_us`, so that hosts
 * which failed together do not come back together. */
static inline int64_t backoff_fail(Backoff *backoff, int64_t at_least_us) {
    int64_t half_us = MIN(BACKOFF_FIRST_US << MIN(backoff->failures, 16), BACKOFF_LONGEST_US) / 2;
    int64_t pause_us = MAX(half_us, at_least_us) + g_random_int_range(0, (gint32)half_us);
    backoff->failures++;
    backoff->due_us = g_get_monotonic_time() + pause_us;
    return pause_us;
}

/* The clock that samples carry. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND INT64_C(1000000000)

static inline int64_t boot_time_ns(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* The fraction is the golden section: it keeps ticks out of step with work that recurs every second, or at
 * any other round interval. */
static inline int64_t period_of(unsigned frequency_hz) {
    return (int64_t)((double)NS_PER_SECOND / (frequency_hz + 0.382));
}

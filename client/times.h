/* Reads the durations and moments that users type. Both fail with ERROR_USAGE. */
#pragma once

#include "include/errors.h"

#include <stdint.h>

/* 500ms, 90s, 1.5h, 1h30m, 2d, 1w. A bare number is seconds. Never negative; at most 50 years. */
bool parse_duration(const char *text, int64_t *duration_us, GError **error);

/* `now`; a duration with its unit, meaning that long ago; 03:00 or 03:00:15, the last time that the local
 * clock showed it; ISO 8601, in local time unless it names a zone; or @SECONDS since the Unix epoch. The
 * result is since the epoch, and positive. */
bool parse_moment(const char *text, int64_t now_us, int64_t *moment_us, GError **error);

/* Either end may be NULL or empty, which gives 0. If `since` has a time of day, a bare one in `until` is the
 * next after it: at 03:30, from 03:00 to 04:00 is today's hour. Fails unless the range runs forwards. */
bool parse_range(const char *since, const char *until, int64_t now_us, int64_t *since_us, int64_t *until_us,
                 GError **error);

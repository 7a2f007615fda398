/* Parses durations, times of day and dates. */
#include "client/times.h"

#include <math.h>
#include <string.h>

#define DIGITS "0123456789"
#define MAX_DURATION_US (50 * 366 * G_TIME_SPAN_DAY)
#define MAX_EPOCH_SECONDS 9e9 /* The year 2255: later moments do not fit 64 bits of nanoseconds. */

/* Reads digits with an optional fraction: strtod alone would also take signs, exponents and "inf". */
static bool take_number(const char **text, double *number) {
    g_autofree char *digits = g_strndup(*text, strspn(*text, DIGITS "."));
    char *end;
    *number = g_ascii_strtod(digits, &end);
    *text += end - digits;
    return end > digits && !*end;
}

static bool take_unit(const char **text, int64_t *unit_us) {
    static const struct {
        const char *names[6];
        int64_t us;
    } UNITS[] = {
        {{"ms"}, G_TIME_SPAN_MILLISECOND},
        {{"s", "sec", "second", "seconds"}, G_TIME_SPAN_SECOND},
        {{"m", "min", "minute", "minutes"}, G_TIME_SPAN_MINUTE},
        {{"h", "hour", "hours"}, G_TIME_SPAN_HOUR},
        {{"d", "day", "days"}, G_TIME_SPAN_DAY},
        {{"w", "week", "weeks"}, 7 * G_TIME_SPAN_DAY},
    };
    const char *start = *text + strspn(*text, " "), *end = start;
    while (g_ascii_isalpha(*end))
        end++;
    g_autofree char *name = g_ascii_strdown(start, end - start);
    *text = end + strspn(end, " ");
    for (size_t i = 0; i < G_N_ELEMENTS(UNITS); i++)
        if (g_strv_contains(UNITS[i].names, name)) {
            *unit_us = UNITS[i].us;
            return true;
        }
    return false;
}

static bool read_duration(const char *text, int64_t *duration_us) {
    double total_us = 0;
    do {
        double number;
        int64_t unit_us;
        if (!take_number(&text, &number) || !take_unit(&text, &unit_us))
            return false;
        total_us += number * (double)unit_us;
    } while (*text);
    if (total_us > (double)MAX_DURATION_US)
        return false;
    *duration_us = llround(total_us);
    return true;
}

bool parse_duration(const char *text, int64_t *duration_us, GError **error) {
    g_autofree char *clean = g_strstrip(g_strdup(text));
    g_autofree char *whole = g_strconcat(clean, clean[strspn(clean, DIGITS ".")] ? "" : "s", NULL);
    return read_duration(whole, duration_us) ||
           fail(error, ERROR_USAGE, "'%s' is not a duration such as 500ms, 90s or 1h30m, of at most 50 years",
                text);
}

static int64_t microseconds_of(GDateTime *time) {
    return g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time);
}

static bool is_time_of_day(const char *text) {
    return g_regex_match_simple("^ *([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])? *$", text, G_REGEX_RAW, 0);
}

/* The nearest moment at or before `from_us` (step -1), or after it (step 1), when the local clock shows
 * `text`. */
static int64_t find_time_of_day(const char *text, int64_t from_us, int step) {
    g_auto(GStrv) fields = g_strsplit(text, ":", 3);
    int numbers[3] = {0};
    for (int i = 0; fields[i]; i++)
        numbers[i] = (int)g_ascii_strtoll(fields[i], NULL, 10);
    g_autoptr(GDateTime) from = g_date_time_new_from_unix_local(from_us / G_USEC_PER_SEC);
    for (int days = 0;; days += step) {
        g_autoptr(GDateTime) day = g_date_time_add_days(from, days);
        int year, month, day_of_month;
        g_date_time_get_ymd(day, &year, &month, &day_of_month);
        g_autoptr(GDateTime) time =
            g_date_time_new_local(year, month, day_of_month, numbers[0], numbers[1], numbers[2]);
        if ((microseconds_of(time) > from_us) == (step > 0))
            return microseconds_of(time);
    }
}

/* GLib's ISO 8601 insists on a time, with seconds. */
static bool read_date(const char *text, int64_t *moment_us) {
    g_autoptr(GString) full = g_string_ascii_up(g_string_new(text));
    char *colon = strchr(full->str, ':');
    if (!strpbrk(full->str, "T "))
        g_string_append(full, "T00:00:00");
    else if (colon && strspn(colon + 1, DIGITS) == 2 && colon[3] != ':')
        g_string_insert(full, colon + 3 - full->str, ":00");
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    g_autoptr(GDateTime) time = g_str_is_ascii(text) ? g_date_time_new_from_iso8601(full->str, zone) : NULL;
    if (time)
        *moment_us = microseconds_of(time);
    return time;
}

static bool read_moment(const char *text, int64_t now_us, int64_t *moment_us) {
    int64_t ago_us = 0;
    double seconds;
    if (g_ascii_strcasecmp(text, "now") == 0 || read_duration(text + (*text == '-'), &ago_us))
        *moment_us = now_us - ago_us;
    else if (is_time_of_day(text))
        *moment_us = find_time_of_day(text, now_us, -1);
    else if (*text != '@')
        return read_date(text, moment_us);
    else if (text++, take_number(&text, &seconds) && !*text && seconds <= MAX_EPOCH_SECONDS)
        *moment_us = llround(seconds * G_USEC_PER_SEC);
    else
        return false;
    return true;
}

bool parse_moment(const char *text, int64_t now_us, int64_t *moment_us, GError **error) {
    g_autofree char *clean = g_strstrip(g_strdup(text));
    int64_t found_us;
    if (!read_moment(clean, now_us, &found_us))
        return fail(error, ERROR_USAGE, "'%s' is not a time such as 90s, 2h, 03:00 or 2027-01-31T03:00",
                    text);
    if (found_us <= 0 || (double)found_us > MAX_EPOCH_SECONDS * G_USEC_PER_SEC)
        return fail(error, ERROR_USAGE, "the time '%s' is not between 1970 and 2255", text);
    *moment_us = found_us;
    return true;
}

bool parse_range(const char *since, const char *until, int64_t now_us, int64_t *since_us, int64_t *until_us,
                 GError **error) {
    int64_t start_us = 0, end_us = 0;
    if (since && *since && !parse_moment(since, now_us, &start_us, error))
        return false;
    if (until && *until && !parse_moment(until, now_us, &end_us, error))
        return false;
    if (start_us && end_us && strchr(since, ':') && is_time_of_day(until))
        end_us = find_time_of_day(until, start_us, 1);
    if (end_us && start_us >= end_us)
        return fail(error, ERROR_USAGE, "the range must run forwards, but '%s' is not before '%s'", since,
                    until);
    if (start_us > now_us)
        return fail(error, ERROR_USAGE, "the time '%s' is in the future", since);
    *since_us = start_us;
    *until_us = end_us;
    return true;
}

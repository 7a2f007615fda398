/* The table of hottest functions, for `top` and for the end of `run`. */
#pragma once

#include "client/terminal/terminal.h"
#include "client/views/statistics.h"

typedef enum {
    SORT_SELF,
    SORT_TOTAL,
    SORT_CALLS,
    SORT_NAME,
    SORT_COUNT,
} Sort;
static const char *const SORT_NAMES[SORT_COUNT] = {"self", "total", "calls", "name"};

/* All zeros is every function, by self time. */
typedef struct {
    View view;
    Grouping grouping; /* A view by line turns GROUP_FUNCTION into GROUP_LINE. */
    Sort sort;
    int limit;            /* Rows; 0 for all. */
    const char *filter;   /* Keeps rows whose name or place contains this, in any case; or NULL. */
    const char *function; /* Lists this function's callers and callees instead; or NULL. */
} TopOptions;

#define TOP_DEFAULT_ROWS 20

/* --limit, --sort, --group and --filter. */
GOptionGroup *top_option_group(TopOptions *options);

/* `profile` has every frame. */
void top_print(const Profile *profile, const TopOptions *options, const Terminal *terminal);
json_t *top_json(const Profile *profile, const TopOptions *options);

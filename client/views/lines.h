/* Source annotated with what each line cost, for `lines` and the web page. */
#pragma once

#include "client/terminal/terminal.h"
#include "client/views/statistics.h"

/* All zeros is every Python function that was sampled. */
typedef struct {
    View view;
    const char *function; /* A qualified name or its last part; or NULL. */
    const char *file;     /* A path or its end; or NULL. */
    int limit;            /* Functions, the hottest first; 0 for all. */
} LinesOptions;

/* `profile` has every frame. Both fail with ERROR_NOT_FOUND if a function or file was named and none matches.
 * The JSON is {samples, weight, unit, functions: [{name, file, line, total, total_weight, note?, lines:
 * [{line, source?, self, total, self_weight, total_weight, total_split}]}]}; `note` says why source is
 * missing or stale. */
bool lines_print(const Profile *profile, const LinesOptions *options, const Terminal *terminal,
                 GError **error);
json_t *lines_json(const Profile *profile, const LinesOptions *options, GError **error);

/* The table that compares two profiles. */
#pragma once

#include "client/views/top.h"

/* Both have every frame, and one mode and unit. Of the options, `function` is not used, and the sort is by
 * the size of the change in total time, or else in self time. */
void diff_print(const Profile *before, const Profile *after, const TopOptions *options,
                const Terminal *terminal);
json_t *diff_json(const Profile *before, const Profile *after, const TopOptions *options);

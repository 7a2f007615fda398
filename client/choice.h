/* Reads an option whose value is one of a few names. */
#pragma once

#include "include/errors.h"

/* The position of `value` among the names, in any case; or -1 and an ERROR_USAGE that lists them. A name may
 * be NULL, for a position that cannot be chosen. */
int parse_choice(const char *option, const char *value, const char *const *names, size_t count,
                 GError **error);

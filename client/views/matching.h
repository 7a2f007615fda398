/* Finds the same function in two profiles, even if its lines or its installation's folder have moved. */
#pragma once

#include "client/profile.h"

#define NO_MATCH UINT32_MAX

/* A new array that gives, for each function of `before`, the one of `after` or NO_MATCH. None is given twice.
 */
uint32_t *match_functions(const Profile *before, const Profile *after);

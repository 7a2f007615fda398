/* CPU counters for the hottest functions of each service, and one for the rest of it.
 * Time is counted once, under the name that is shown when it is spent, so no counter ever goes back. */
#pragma once

#include "client/fleet/exposition.h"
#include "client/profile.h"

#define DEFAULT_FUNCTIONS_PER_SERVICE 10
#define MAX_FUNCTION_SERIES 1000
#define MAX_REMEMBERED_FUNCTIONS 10000
#define MAX_FUNCTION_SERVICES 1000
#define MAX_FUNCTION_LABEL_CHARACTERS 256
#define NAME_OTHER "[other]"

typedef struct HotFunctions HotFunctions;

HotFunctions *hot_functions_new(unsigned per_service);
void hot_functions_free(HotFunctions *hot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HotFunctions, hot_functions_free)

/* Counts what was sampled since the last call. */
void hot_functions_add(HotFunctions *hot, const Profile *profile);
void hot_functions_write(const HotFunctions *hot, Exposition *exposition);

/* For a program that ends between two looks. Loading needs a new object, and fails on anything but what
 * saving gave. */
json_t *hot_functions_save(const HotFunctions *hot);
bool hot_functions_load(HotFunctions *hot, json_t *saved);

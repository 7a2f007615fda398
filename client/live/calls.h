/* `run --calls`: has the command's interpreters count calls, and adds their counts to a profile. */
#pragma once

#include "client/profile.h"
#include "include/errors.h"

typedef struct CallCounter CallCounter;

/* Makes a temporary folder with sitecustomize.py in it, and puts it on PYTHONPATH in `environment`. */
CallCounter *call_counter_new(char ***environment, GError **error);
/* Removes the folder. */
void call_counter_free(CallCounter *counter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CallCounter, call_counter_free)

/* Adds what the processes have left, and tells the user of any whose counts are missing. */
void call_counter_collect(CallCounter *counter, Profile *profile);

/* Adds one process's file; if that is not whole, adds nothing and is false. Every field ends with a NUL.
 * A record is calls, primitive calls, then name, file and first line of the function and of its caller. A
 * built-in has no file, and an unknown caller no name. The last field is "end". */
bool calls_read(Profile *profile, const char *content, size_t size);

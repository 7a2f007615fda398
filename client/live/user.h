/* Under sudo, acts for the user who typed the command rather than for root. */
#pragma once

#include "include/errors.h"

/* From now on, files are read and written with that user's rights. The real user stays root, so that a
 * private daemon can still be ended. Does nothing without sudo. */
bool user_assume(GError **error);

/* Gives up root for good, between fork and exec. Sets errno if it fails. */
bool user_commit(void);

/* The environment that a command would have had without sudo. Call it before user_assume. */
char **user_environment(void);

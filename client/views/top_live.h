/* `top` on the full screen, kept up to date. */
#pragma once

#include "client/target.h"
#include "client/views/top.h"

/* Returns when the user quits. The target must be resolved, and the daemon's. */
bool top_live(const Target *target, const char *socket_path, TopOptions options, GError **error);

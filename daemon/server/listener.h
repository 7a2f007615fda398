/* Binds the daemon's socket. */
#pragma once

#include "include/errors.h"

/* Returns a listening socket that everyone may connect to, or -1. It replaces a stale socket, but neither a
 * live one nor any other file. */
int listener_bind(const char *path, GError **error);

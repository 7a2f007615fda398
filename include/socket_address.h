/* The address of a Unix socket. */
#pragma once

#include "include/errors.h"

#include <sys/socket.h>
#include <sys/un.h>

static inline bool socket_address(const char *path, struct sockaddr_un *address, GError **error) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (g_strlcpy(address->sun_path, path, sizeof address->sun_path) < sizeof address->sun_path)
        return true;
    return fail(error, ERROR_USAGE, "the socket path %s is longer than %zu bytes", path,
                sizeof address->sun_path - 1);
}

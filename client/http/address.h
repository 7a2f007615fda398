/* Where an HTTP server listens, and by which names it may be asked for. */
#pragma once

#include "include/errors.h"

#include <stdint.h>

typedef struct {
    int socket;
    char *host; /* As the user wrote it. */
    char *url;
    bool is_loopback;
} Listener;

/* Splits HOST:PORT, [IPV6]:PORT, :PORT or PORT. The last two mean loopback. Fails with ERROR_USAGE. */
bool address_parse(const char *address, char **host, uint16_t *port, GError **error);

/* The caller closes the socket and frees the strings. */
bool address_listen(const char *address, Listener *listener, GError **error);

/* Whether a Host header holds an IP address, `localhost` or `own_host`. Any other name may be one that a
 * foreign web page has pointed at loopback, in order to read the replies (DNS rebinding). */
bool address_is_own_host(const char *header, const char *own_host);

/* A connection to the installed daemon or, when none answers, to a private one that ends with the link. */
#pragma once

#include "client/connection.h"
#include "include/errors.h"

#include <sys/types.h>

typedef struct {
    Connection *connection;
    int private_daemon; /* Its pidfd; -1 with an installed daemon. */
    int log;            /* What the private daemon has written, or -1. */
} Link;

/* A private daemon sees only `subject` and its descendants. None is started if the user named a socket. */
Link *link_new(const char *socket_path, pid_t subject, GError **error);
void link_free(Link *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Link, link_free)

/* If `error` is that a private daemon has gone, makes it say why. Is false. */
bool link_explain(const Link *link, GError **error);

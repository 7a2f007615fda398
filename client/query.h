/* Asks the daemon for profiles. */
#pragma once

#include "client/connection.h"
#include "client/profile.h"

/* Which processes, over what time. Exactly one of pid, service, unit, container and all is set. */
typedef struct {
    int pid;
    char *service, *unit, *container;
    gboolean all, children;
    Span span; /* 0 leaves that end open. */
} Selector;

/* A new request of this kind, with the selector's fields. */
json_t *query_request(const char *kind, const Selector *selector);

/* Adds the profile in one of the daemon's replies to `profile`. */
bool query_add_reply(Profile *profile, const json_t *reply, GError **error);

/* The selected history, with every frame. `by_thread` keeps threads apart. */
Profile *query_profile(Connection *connection, const Selector *selector, bool by_thread, GError **error);

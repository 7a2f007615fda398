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

/* A new request of this kind, with the selector's fields if there is one. It asks for packed profiles. */
json_t *query_request(const char *kind, const Selector *selector);

/* Adds the profile in one of the daemon's replies to `profile`. */
bool query_add_reply(Profile *profile, const json_t *reply, GError **error);

/* Sends `request`, which it takes over, and adds the reply's parts to `profile`. Returns the last part. */
json_t *query_ask(Connection *connection, json_t *request, Profile *profile, GError **error);

/* The selected history, with every frame. `by_thread` keeps threads apart; for `ignore_lines` see
 * format_load. */
Profile *query_profile(Connection *connection, const Selector *selector, bool by_thread, bool ignore_lines,
                       GError **error);

/* Adds the stored window after `cursor` to `profile`, or with `merge` all of them, leaving out those that
 * ended before `since_us`. `reader` may be NULL. Returns the reply's last part. */
json_t *query_window(Connection *connection, const char *reader, int64_t cursor, int64_t since_us, bool merge,
                     Profile *profile, GError **error);

/* Ends the open window, and gives the time at which it ended. */
bool query_close_window(Connection *connection, int64_t *time_us, GError **error);

/* Tells the user if the reply says that part of the history is missing. */
void query_print_warning(const json_t *reply);

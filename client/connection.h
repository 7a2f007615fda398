/* The client's end of the daemon's socket: one JSON object a line, each way. */
#pragma once

#include "include/protocol.h"

#include <stdbool.h>

typedef struct Connection Connection;

/* `socket_path` may be NULL for the packaged default. Fails with ERROR_NO_DAEMON if nothing listens there. */
Connection *connection_new(const char *socket_path, GError **error);
/* The same, for a daemon that may hang: it counts as down after `seconds` without progress. */
Connection *connection_new_impatient(const char *socket_path, int seconds, GError **error);
void connection_free(Connection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connection, connection_free)

/* Takes over `request`, and adds the protocol's version to it. */
bool connection_send(Connection *connection, json_t *request, GError **error);
/* Waits for the next reply. One that reports an error becomes a GError with the same code and message. */
json_t *connection_receive(Connection *connection, GError **error);
/* Sends, then receives. */
json_t *connection_ask(Connection *connection, json_t *request, GError **error);

/* For poll: when this is readable, connection_receive has a reply or an error coming. */
int connection_descriptor(const Connection *connection);

/* A field of a reply; 0 or empty if it is missing. */
static inline int64_t reply_number(const json_t *object, const char *field) {
    return json_integer_value(json_object_get(object, field));
}

static inline const char *reply_text(const json_t *object, const char *field) {
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : "";
}

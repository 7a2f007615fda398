/* The client's end of the daemon's socket. */
#include "client/connection.h"

#include "include/cleanup.h"
#include "include/errors.h"
#include "include/socket_address.h"
#include "include/text.h"

#include <string.h>

#define READ_BYTES (256 << 10)
#define MAX_REPLY_BYTES (1 << 30)

struct Connection {
    int socket;
};

Connection *connection_new(const char *socket_path, GError **error) {
    return connection_new_impatient(socket_path, 0, error);
}

Connection *connection_new_impatient(const char *socket_path, int seconds, GError **error) {
    const char *path = socket_path ? socket_path : DEFAULT_SOCKET_PATH;
    struct sockaddr_un address;
    if (!socket_address(path, &address, error))
        return NULL;
    g_auto(Descriptor) descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct timeval patience = {.tv_sec = seconds};
    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(descriptor, (struct sockaddr *)&address, sizeof address) < 0) {
        if (errno == ENOENT || errno == ECONNREFUSED)
            (void)fail(error, ERROR_NO_DAEMON,
                       "no daemon listens on %s: start it with `sudo systemctl start smolder`, "
                       "or name its socket with --socket",
                       path);
        else
            (void)fail_errno(error, "cannot connect to %s", path);
        return NULL;
    }
    Connection *connection = g_new(Connection, 1);
    connection->socket = descriptor;
    descriptor = -1;
    return connection;
}

void connection_free(Connection *connection) {
    close(connection->socket);
    g_free(connection);
}

bool connection_send(Connection *connection, json_t *request, GError **error) {
    g_autoptr(json_t) owned = request;
    if (json_object_set_new(owned, "version", json_integer(PROTOCOL_VERSION)) < 0)
        return fail(error, ERROR_USAGE, "a name in the request is not valid UTF-8");
    g_autofree char *line = json_dumps(owned, JSON_COMPACT);
    size_t length = strlen(line);
    line[length++] = '\n';
    for (size_t sent = 0; sent < length;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(send(connection->socket, line + sent, length - sent, MSG_NOSIGNAL));
        /* A daemon that turns us away says why first: the next receive reports it. */
        if (count < 0)
            return errno == EPIPE || fail_errno(error, "cannot write to the daemon");
        sent += count;
    }
    return true;
}

/* Peeks before it reads, so that later replies stay in the socket, where poll sees them. */
static bool read_line(Connection *connection, GString *line, GError **error) {
    for (const char *end = NULL; !end;) {
        size_t length = line->len;
        if (length > MAX_REPLY_BYTES)
            return fail(error, ERROR_LIMIT, "the daemon's reply is larger than 1 GiB");
        char *room = g_string_set_size(line, length + READ_BYTES)->str + length;
        ssize_t count = TEMP_FAILURE_RETRY(recv(connection->socket, room, READ_BYTES, MSG_PEEK));
        if (count > 0) {
            end = memchr(room, '\n', count);
            count = TEMP_FAILURE_RETRY(recv(connection->socket, room, end ? end + 1 - room : count, 0));
        }
        if (count == 0 || (count < 0 && errno == ECONNRESET))
            return fail(error, ERROR_NO_DAEMON, "the daemon closed the connection");
        if (count < 0 && errno == EAGAIN)
            return fail(error, ERROR_NO_DAEMON, "the daemon does not answer");
        if (count < 0)
            return fail_errno(error, "cannot read from the daemon");
        g_string_truncate(line, length + count);
    }
    return true;
}

static bool check_reply(const json_t *reply, GError **error) {
    if (!json_is_object(reply))
        return fail(error, ERROR_FAILED, "the reply is not a JSON object: is this smolderd's socket?");
    const char *name, *message;
    if (json_unpack(json_object_get(reply, "error"), "{s:s, s:s}", "code", &name, "message", &message) < 0)
        return true;
    int code = G_N_ELEMENTS(ERROR_NAMES) - 1;
    while (code != ERROR_FAILED && !g_str_equal(ERROR_NAMES[code], name))
        code--;
    return fail(error, code, "%s", message);
}

/* If the text ends in the member that `opening` begins, a string without escapes: removes and returns it. */
static json_t *cut_last_string(GString *text, const char *opening) {
    if (!text_ends_with(text->str, text->len, "\""))
        return NULL;
    const char *end = text->str + text->len - 1, *quote = memrchr(text->str, '"', text->len - 1);
    if (!quote || !text_ends_with(text->str, quote + 1 - text->str, opening) ||
        memchr(quote, '\\', end - quote))
        return NULL;
    json_t *string = json_stringn_nocheck(quote + 1, end - quote - 1);
    g_string_truncate(text, quote + 1 - text->str - strlen(opening));
    return string;
}

/* A profile ends in megabytes of base64, which jansson would read a character at a time. */
static json_t *parse_reply(GString *line) {
    if (!text_ends_with(line->str, line->len, "}\n"))
        return json_loadb(line->str, line->len, 0, NULL);
    g_string_truncate(line, line->len - strlen("}\n"));
    g_autoptr(json_t) samples = cut_last_string(line, ",\"samples\":\"");
    g_autoptr(json_t) nodes = cut_last_string(line, ",\"nodes\":\"");
    g_string_append_c(line, '}');
    json_t *reply = json_loadb(line->str, line->len, 0, NULL);
    if (nodes)
        json_object_set(reply, "nodes", nodes);
    if (samples)
        json_object_set(reply, "samples", samples);
    return reply;
}

json_t *connection_receive(Connection *connection, GError **error) {
    g_autoptr(GString) line = g_string_new(NULL);
    if (!read_line(connection, line, error))
        return NULL;
    g_autoptr(json_t) reply = parse_reply(line);
    return check_reply(reply, error) ? g_steal_pointer(&reply) : NULL;
}

json_t *connection_ask(Connection *connection, json_t *request, GError **error) {
    return connection_send(connection, request, error) ? connection_receive(connection, error) : NULL;
}

int connection_descriptor(const Connection *connection) {
    return connection->socket;
}

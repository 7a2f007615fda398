/* Serves HTTP with libmicrohttpd: one thread and one request for each connection. */
#include "client/http/server.h"

#include "client/http/address.h"
#include "include/text.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define NO_DEADLINE INT64_MAX

struct HttpServer {
    struct MHD_Daemon *daemon;
    Listener listener;
    char *token_digest;
    HttpHandler handler;
    void *data;
    sigset_t stop_signals;
    GMutex lock;
    /* From connection to monotonic time. The library's own time-out starts anew with every byte, so a client
     * that trickles could hold its place for ever. */
    GHashTable *deadlines;
};

struct HttpRequest {
    HttpServer *server;
    struct MHD_Connection *connection;
    const char *path;
    bool lacks_token;
};

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* 0 seconds lifts the deadline. */
static void set_deadline(HttpServer *server, struct MHD_Connection *connection, int64_t seconds) {
    int64_t deadline_us = seconds ? g_get_monotonic_time() + seconds * G_USEC_PER_SEC : NO_DEADLINE;
    g_mutex_lock(&server->lock);
    g_hash_table_insert(server->deadlines, connection, g_memdup2(&deadline_us, sizeof deadline_us));
    g_mutex_unlock(&server->lock);
}

/* The library reports the end of a connection before it closes the socket. */
static void track_connection(void *data, struct MHD_Connection *connection, void **context G_GNUC_UNUSED,
                             enum MHD_ConnectionNotificationCode event) {
    HttpServer *server = data;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        set_deadline(server, connection, HTTP_REQUEST_SECONDS);
        return;
    }
    g_mutex_lock(&server->lock);
    g_hash_table_remove(server->deadlines, connection);
    g_mutex_unlock(&server->lock);
}

static void cut_if_late(void *connection, void *deadline_us, void *data G_GNUC_UNUSED) {
    if (*(int64_t *)deadline_us < g_get_monotonic_time())
        (void)shutdown(socket_of(connection), SHUT_RDWR);
}

void http_server_run(HttpServer *server) {
    while (sigtimedwait(&server->stop_signals, NULL, &(struct timespec){.tv_sec = 1}) < 0) {
        g_mutex_lock(&server->lock);
        g_hash_table_foreach(server->deadlines, cut_if_late, NULL);
        g_mutex_unlock(&server->lock);
    }
}

const char *http_request_path(const HttpRequest *request) {
    return request->path;
}

const char *http_request_parameter(const HttpRequest *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

const char *http_request_header(const HttpRequest *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

bool http_request_integer(const HttpRequest *request, const char *name, int64_t minimum, int64_t maximum,
                          int64_t *value, GError **error) {
    const char *text = http_request_parameter(request, name);
    if (!text || !*text || g_ascii_string_to_signed(text, 10, minimum, maximum, value, NULL))
        return true;
    return fail(error, ERROR_USAGE,
                "'%s' must be a whole number from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT, name, minimum,
                maximum);
}

static char *digest_of(const char *token) {
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
}

/* Compares digests, and all of their bytes: the time tells neither the token's length nor its beginning. */
static bool is_token(const HttpServer *server, const char *offered) {
    if (!server->token_digest || !offered)
        return false;
    g_autofree char *digest = digest_of(offered);
    volatile int difference = 0;
    for (size_t i = 0; digest[i]; i++)
        difference |= digest[i] ^ server->token_digest[i];
    return difference == 0;
}

static bool has_token(const HttpRequest *request) {
    static const char scheme[] = "Bearer ";
    const char *header = http_request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    if (header && g_ascii_strncasecmp(header, scheme, strlen(scheme)) == 0)
        return is_token(request->server, header + strlen(scheme));
    return is_token(request->server, http_request_parameter(request, "token"));
}

bool http_request_require_token(HttpRequest *request, GError **error) {
    request->lacks_token = !has_token(request);
    return !request->lacks_token || fail(error, ERROR_DENIED, "the token is missing or wrong");
}

bool http_request_wait(const HttpRequest *request, int milliseconds, GError **error) {
    /* A server that stops shuts its sockets down. */
    struct pollfd hang_up = {.fd = socket_of(request->connection), .events = POLLRDHUP};
    return TEMP_FAILURE_RETRY(poll(&hang_up, 1, milliseconds)) == 0 ||
           fail(error, ERROR_FAILED, "the connection ended");
}

static unsigned status_of(const HttpRequest *request, const GError *error) {
    switch (error->domain == SMOLDER_ERROR ? error->code : ERROR_FAILED) {
    case ERROR_USAGE:
        return MHD_HTTP_BAD_REQUEST;
    case ERROR_DENIED:
        return request->lacks_token ? MHD_HTTP_UNAUTHORIZED : MHD_HTTP_FORBIDDEN;
    case ERROR_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case ERROR_LIMIT:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case ERROR_NO_DAEMON:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

static void refuse(HttpReply *reply, unsigned status, const char *reason) {
    g_autofree char *printable = text_printable(reason, strlen(reason));
    reply->status = status;
    reply->content_type = PLAIN_TEXT;
    g_string_printf(reply->body, "%s\n", printable);
}

static void answer(HttpRequest *request, const char *method, HttpReply *reply) {
    const HttpServer *server = request->server;
    const char *host = http_request_header(request, MHD_HTTP_HEADER_HOST);
    g_autoptr(GError) error = NULL;
    if (!g_str_equal(method, MHD_HTTP_METHOD_GET) && !g_str_equal(method, MHD_HTTP_METHOD_HEAD))
        refuse(reply, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served");
    else if (server->listener.is_loopback && host && !address_is_own_host(host, server->listener.host))
        refuse(reply, MHD_HTTP_FORBIDDEN, "ask for this server as localhost or by its IP address");
    else if (!server->handler(request, reply, server->data, &error))
        refuse(reply, status_of(request, error), error->message);
}

/* Takes over the body. */
static enum MHD_Result send_reply(struct MHD_Connection *connection, const HttpReply *reply) {
    size_t length = reply->body->len;
    char *body = g_string_free(reply->body, FALSE);
    struct MHD_Response *response = MHD_create_response_from_buffer(length, body, MHD_RESPMEM_MUST_FREE);
    if (!response) {
        g_free(body);
        return MHD_NO;
    }
    const char *const headers[][2] = {
        {"Content-Type", reply->content_type},
        {"Content-Security-Policy", reply->content_policy},
        {"Cache-Control", "no-store"},
        {"Connection", "close"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Referrer-Policy", "no-referrer"},
        {"X-Content-Type-Options", "nosniff"},
        {"X-Frame-Options", "DENY"},
        {"Allow", reply->status == MHD_HTTP_METHOD_NOT_ALLOWED ? "GET, HEAD" : NULL},
        {"WWW-Authenticate", reply->status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
    };
    bool whole = true;
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
        whole &= !headers[i][1] || MHD_add_response_header(response, headers[i][0], headers[i][1]) == MHD_YES;
    enum MHD_Result result = whole ? MHD_queue_response(connection, reply->status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

/* Replies as soon as the headers are in, so that a request's body is never read. */
static enum MHD_Result serve(void *server, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version G_GNUC_UNUSED,
                             const char *upload G_GNUC_UNUSED, size_t *upload_size G_GNUC_UNUSED,
                             void **context G_GNUC_UNUSED) {
    HttpRequest request = {.server = server, .connection = connection, .path = path};
    HttpReply reply = {.status = MHD_HTTP_OK,
                       .content_type = PLAIN_TEXT,
                       .content_policy = "default-src 'none'",
                       .body = g_string_new(NULL)};
    set_deadline(server, connection, 0);
    answer(&request, method, &reply);
    set_deadline(server, connection, HTTP_REPLY_SECONDS);
    return send_reply(connection, &reply);
}

HttpServer *http_server_new(const char *address, const char *token, HttpHandler handler, void *data,
                            GError **error) {
    Listener listener;
    if (!address_listen(address, &listener, error))
        return NULL;
    g_autoptr(HttpServer) server = g_new(HttpServer, 1);
    *server = (HttpServer){.listener = listener,
                           .token_digest = token && *token ? digest_of(token) : NULL,
                           .handler = handler,
                           .data = data,
                           .deadlines = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    g_mutex_init(&server->lock);
    sigemptyset(&server->stop_signals);
    sigaddset(&server->stop_signals, SIGINT);
    sigaddset(&server->stop_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &server->stop_signals, NULL);

    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener.socket, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, HTTP_MAX_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, HTTP_MAX_REQUEST_BYTES, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    server->daemon =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL,
                         NULL, serve, server, MHD_OPTION_NOTIFY_CONNECTION, track_connection, server,
                         MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->daemon) {
        (void)fail_errno(error, "cannot serve on %s", address);
        return NULL;
    }
    return g_steal_pointer(&server);
}

void http_server_free(HttpServer *server) {
    if (server->daemon)
        MHD_stop_daemon(server->daemon); /* Closes the listening socket too. */
    g_hash_table_unref(server->deadlines);
    g_mutex_clear(&server->lock);
    g_free(server->token_digest);
    g_free(server->listener.host);
    g_free(server->listener.url);
    g_free(server);
}

const char *http_server_url(const HttpServer *server) {
    return server->listener.url;
}

bool http_server_is_loopback(const HttpServer *server) {
    return server->listener.is_loopback;
}

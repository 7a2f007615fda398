/* A small read-only HTTP server with fixed limits, for `web` and `serve`. */
#pragma once

#include "include/errors.h"

#include <microhttpd.h> /* For the MHD_HTTP_* status codes. */

#define HTTP_MAX_CONNECTIONS 64
#define HTTP_MAX_REQUEST_BYTES (32 * 1024)
#define HTTP_REQUEST_SECONDS 10 /* For a client to send its whole request, */
#define HTTP_REPLY_SECONDS 60   /* and to take the whole reply. */

typedef struct HttpServer HttpServer;
typedef struct HttpRequest HttpRequest;

/* Starts as an empty 200 in plain text. */
typedef struct {
    unsigned status;
    const char *content_type;
    const char *content_policy; /* Content-Security-Policy. The default allows nothing. */
    GString *body;
} HttpReply;

/* Answers a GET or a HEAD. Each request has a thread of its own, so a handler may block, and must lock what
 * it shares. If it fails, the error's message is the body, and its code picks the status: ERROR_USAGE 400,
 * ERROR_DENIED 403, ERROR_NOT_FOUND 404, ERROR_LIMIT 429, ERROR_NO_DAEMON 503, else 500. */
typedef bool (*HttpHandler)(HttpRequest *request, HttpReply *reply, void *data, GError **error);

/* Starts to serve at `address`: HOST:PORT, [IPV6]:PORT, or :PORT or PORT for loopback. Port 0 takes a free
 * one. `token` is copied, and may be NULL. Blocks SIGINT and SIGTERM, so call it before starting threads. */
HttpServer *http_server_new(const char *address, const char *token, HttpHandler handler, void *data,
                            GError **error);
/* Waits for the handlers that are running. */
void http_server_free(HttpServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpServer, http_server_free)

/* Such as http://127.0.0.1:8080, with the port that was really bound. */
const char *http_server_url(const HttpServer *server);
bool http_server_is_loopback(const HttpServer *server);
/* Enforces the time limits until SIGINT or SIGTERM comes. */
void http_server_run(HttpServer *server);

/* These are untrusted, and last as long as the request. The last two are NULL if absent. */
const char *http_request_path(const HttpRequest *request);
const char *http_request_parameter(const HttpRequest *request, const char *name);
const char *http_request_header(const HttpRequest *request, const char *name);

/* Leaves *value alone if the parameter is absent or empty. Fails with ERROR_USAGE. */
bool http_request_integer(const HttpRequest *request, const char *name, int64_t minimum, int64_t maximum,
                          int64_t *value, GError **error);

/* Fails with ERROR_DENIED, which then is a 401, unless the server has a token and the request bears it:
 * `Authorization: Bearer TOKEN` or `?token=`. */
bool http_request_require_token(HttpRequest *request, GError **error);

/* Sleeps. Fails early if the client goes or the server stops. */
bool http_request_wait(const HttpRequest *request, int milliseconds, GError **error);

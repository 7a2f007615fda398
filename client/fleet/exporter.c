/* Routes a scraper's requests, and reads their parameters. */
#include "client/fleet/exporter.h"

#include "client/formats/pprof.h"
#include "client/query.h"

#define PROFILE_PATH "/debug/pprof/profile"
#define DAEMON_TIMEOUT_SECONDS 20

static bool require_token(const Exporter *exporter, HttpRequest *request, GError **error) {
    return exporter->has_token
               ? http_request_require_token(request, error)
               : fail(error, ERROR_DENIED, "stacks need a token: start `smolder serve` with --token-file");
}

static bool answer_metrics(Exporter *exporter, HttpRequest *request, HttpReply *reply, GError **error) {
    /* A wrong token should fail the scrape, not thin it out unnoticed. */
    bool offers_token = exporter->has_token && (http_request_header(request, MHD_HTTP_HEADER_AUTHORIZATION) ||
                                                http_request_parameter(request, "token"));
    if (offers_token && !http_request_require_token(request, error))
        return false;
    reply->content_type = EXPOSITION_CONTENT_TYPE;
    g_autoptr(GError) cause = NULL;
    if (!metrics_write(exporter->metrics, offers_token && exporter->shows_functions,
                       &(Exposition){.text = reply->body}, &cause))
        g_string_append_printf(reply->body, "# The reason: %s\n", g_strdelimit(cause->message, "\r\n", ' '));
    return true;
}

static char *name_parameter(const HttpRequest *request, const char *name) {
    const char *value = http_request_parameter(request, name);
    return value && *value ? (char *)value : NULL;
}

/* The selector borrows the request's strings. */
static bool read_selector(const HttpRequest *request, Selector *selector, GError **error) {
    int64_t pid = 0, children = 0;
    if (!http_request_integer(request, "pid", 1, INT32_MAX, &pid, error) ||
        !http_request_integer(request, "children", 0, 1, &children, error))
        return false;
    *selector = (Selector){.pid = (int)pid,
                           .children = children != 0,
                           .service = name_parameter(request, "service"),
                           .unit = name_parameter(request, "unit"),
                           .container = name_parameter(request, "container")};
    int given = !!pid + !!selector->service + !!selector->unit + !!selector->container;
    selector->all = given == 0;
    if (children && !pid)
        return fail(error, ERROR_USAGE, "'children' needs a 'pid'");
    return given <= 1 || fail(error, ERROR_USAGE, "give at most one of pid, service, unit and container");
}

static bool read_view(const HttpRequest *request, View *view, GError **error) {
    const char *frames = name_parameter(request, "frames"), *by = name_parameter(request, "by");
    *view = (View){.frames = FRAMES_MIXED, .by_line = true, .bare = true};
    return (!frames || view_set(view, "frames", frames, error)) && (!by || view_set(view, "by", by, error));
}

/* No connection is kept during the wait, so the daemon may restart in it. */
static bool close_window(const Exporter *exporter, int64_t *time_us, GError **error) {
    g_autoptr(Connection) connection =
        connection_new_impatient(exporter->socket_path, DAEMON_TIMEOUT_SECONDS, error);
    return connection && query_close_window(connection, time_us, error);
}

static bool append_profile(Exporter *exporter, const Selector *selector, const View *view, GString *body,
                           GError **error) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&exporter->encoding);
    g_autoptr(Connection) connection =
        connection_new_impatient(exporter->socket_path, DAEMON_TIMEOUT_SECONDS, error);
    g_autoptr(Profile) profile = connection ? query_profile(connection, selector, false, false, error) : NULL;
    if (!profile)
        return false;
    profile->span = selector->span;
    g_autoptr(Profile) shown = view_apply(profile, view);
    g_autoptr(GBytes) bytes = pprof_encode(shown, PPROF_GZIP);
    g_string_append_len(body, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
    return true;
}

/* Like Go's handler, waits, and then gives the time that it waited. */
static bool answer_profile(Exporter *exporter, HttpRequest *request, HttpReply *reply, GError **error) {
    int64_t seconds = DEFAULT_PROFILE_SECONDS;
    Selector selector;
    View view;
    reply->content_type = "application/octet-stream";
    return http_request_integer(request, "seconds", 1, MAX_PROFILE_SECONDS, &seconds, error) &&
           read_selector(request, &selector, error) && read_view(request, &view, error) &&
           close_window(exporter, &selector.span.since_us, error) &&
           http_request_wait(request, (int)seconds * 1000, error) &&
           close_window(exporter, &selector.span.until_us, error) &&
           append_profile(exporter, &selector, &view, reply->body, error);
}

bool exporter_answer(HttpRequest *request, HttpReply *reply, void *data, GError **error) {
    Exporter *exporter = data;
    const char *path = http_request_path(request);
    if (g_str_equal(path, "/metrics"))
        return answer_metrics(exporter, request, reply, error);
    if (!g_str_equal(path, PROFILE_PATH))
        return fail(error, ERROR_NOT_FOUND, "this server has /metrics and " PROFILE_PATH);
    if (!require_token(exporter, request, error))
        return false;
    bool answered = g_atomic_int_add(&exporter->profile_requests, 1) < MAX_PROFILE_REQUESTS
                        ? answer_profile(exporter, request, reply, error)
                        : fail(error, ERROR_LIMIT, "%d profiles are under way already", MAX_PROFILE_REQUESTS);
    (void)g_atomic_int_add(&exporter->profile_requests, -1);
    return answered;
}

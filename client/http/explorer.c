/* Answers the requests of the page of `smolder web`. */
#include "client/http/explorer.h"

#include "client/flame/data.h"
#include "client/flame/flame.h"
#include "client/flame/page.h"
#include "client/views/lines.h"
#include "include/cleanup.h"

#include <string.h>

#define JSON "application/json"
#define TIMELINE_POINTS 400
#define LAST_SECOND 253402300799 /* Of the year 9999. */

static char *after_prefix(const char *text, const char *prefix) {
    return g_str_has_prefix(text, prefix) && text[strlen(prefix)] ? (char *)text + strlen(prefix) : NULL;
}

bool explorer_parse_target(const char *text, Selector *selector, GError **error) {
    const char *tree = after_prefix(text, "tree:"), *pid = tree ? tree : after_prefix(text, "pid:");
    gint64 number = 0;
    if (pid)
        (void)g_ascii_string_to_signed(pid, 10, 1, INT_MAX, &number, NULL);
    *selector = (Selector){.pid = (int)number,
                           .children = tree != NULL,
                           .service = after_prefix(text, "service:"),
                           .unit = after_prefix(text, "unit:"),
                           .container = after_prefix(text, "container:"),
                           .all = g_str_equal(text, "all")};
    bool names_one =
        selector->pid || selector->service || selector->unit || selector->container || selector->all;
    return (names_one && g_utf8_validate(text, -1, NULL)) ||
           fail(error, ERROR_USAGE, "'%s' is no target", text);
}

bool explorer_parse_span(const char *text, Span *span, GError **error) {
    g_auto(GStrv) ends = g_strsplit(*text ? text : "-", "-", 2);
    gint64 seconds[2] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(seconds); i++)
        if (!ends[i] ||
            (*ends[i] && !g_ascii_string_to_signed(ends[i], 10, 0, LAST_SECOND, &seconds[i], NULL)))
            return fail(error, ERROR_USAGE, "'%s' is no range of time", text);
    if (seconds[1] && seconds[1] <= seconds[0])
        return fail(error, ERROR_USAGE, "the range ends before it begins");
    *span = (Span){seconds[0] * G_USEC_PER_SEC, seconds[1] * G_USEC_PER_SEC};
    return true;
}

char *explorer_fragment(const Selector *selector) {
    GString *fields = g_string_new(NULL);
    const char *name = selector->service ? selector->service
                       : selector->unit  ? selector->unit
                                         : selector->container;
    if (name) {
        g_string_append_printf(fields, "&target=%s:",
                               selector->service ? "service"
                               : selector->unit  ? "unit"
                                                 : "container");
        g_string_append_uri_escaped(fields, name, NULL, FALSE);
    } else if (selector->pid) {
        g_string_append_printf(fields, "&target=%s:%d", selector->children ? "tree" : "pid", selector->pid);
    }
    Span span = selector->span;
    if (span.since_us || span.until_us)
        g_string_append_printf(fields, "&window=%" G_GINT64_FORMAT "-", span.since_us / G_USEC_PER_SEC);
    if (span.until_us)
        g_string_append_printf(fields, "%" G_GINT64_FORMAT, (span.until_us - 1) / G_USEC_PER_SEC + 1);
    if (fields->len)
        fields->str[0] = '#';
    return g_string_free(fields, FALSE);
}

/* One request, on its way to a reply. */
typedef struct {
    const Explorer *explorer;
    const HttpRequest *request;
    Connection *connection; /* NULL for a saved profile. */
    HttpReply *reply;
    FILE *body;
} Exchange;

static const char *parameter(const Exchange *exchange, const char *name) {
    const char *value = http_request_parameter(exchange->request, name);
    return value ? value : "";
}

/* `range_name` is the parameter that holds the span. */
static bool read_selector(const Exchange *exchange, const char *range_name, Selector *selector,
                          GError **error) {
    const char *target = parameter(exchange, "target");
    return explorer_parse_target(*target ? target : "all", selector, error) &&
           explorer_parse_span(parameter(exchange, range_name), &selector->span, error);
}

static Profile *read_profile(const Exchange *exchange, const char *range_name, bool ignore_lines,
                             GError **error) {
    if (exchange->explorer->saved)
        return profile_share(exchange->explorer->saved);
    Selector selector;
    if (!read_selector(exchange, range_name, &selector, error))
        return NULL;
    return query_profile(exchange->connection, &selector, exchange->explorer->view.by_thread, ignore_lines,
                         error);
}

/* Leaves *before NULL unless the request compares two ranges. */
static bool read_before(const Exchange *exchange, Profile **before, GError **error) {
    return !*parameter(exchange, "before") || (*before = read_profile(exchange, "before", false, error));
}

/* Takes over `value`, which is NULL after a failure. */
static bool write_json(const Exchange *exchange, json_t *value) {
    g_autoptr(json_t) owned = value;
    if (owned)
        json_dumpf(owned, exchange->body, JSON_COMPACT);
    return owned != NULL;
}

static bool answer_processes(const Exchange *exchange, GError **error) {
    if (!exchange->connection)
        return write_json(exchange, json_pack("{sb}", "saved", true));
    Selector selector = {0};
    return explorer_parse_span(parameter(exchange, "range"), &selector.span, error) &&
           write_json(exchange,
                      connection_ask(exchange->connection, query_request("processes", &selector), error));
}

static bool answer_timeline(const Exchange *exchange, GError **error) {
    if (!exchange->connection)
        return fail(error, ERROR_NOT_FOUND, "a saved profile has no timeline");
    Selector selector;
    if (!read_selector(exchange, "range", &selector, error))
        return false;
    json_t *request = query_request("timeline", &selector);
    json_object_set_new(request, "points", json_integer(TIMELINE_POINTS));
    return write_json(exchange, connection_ask(exchange->connection, request, error));
}

static bool answer_graph(const Exchange *exchange, GError **error) {
    g_autoptr(Profile) before = NULL;
    g_autoptr(Profile) profile = read_profile(exchange, "range", !exchange->explorer->view.by_line, error);
    if (!profile || !read_before(exchange, &before, error))
        return false;
    g_autoptr(Graph) graph = graph_new(before, profile, &exchange->explorer->view, PAGE_MAX_NODES, error);
    if (!graph)
        return false;
    graph->names_files = true;
    graph_write_data(graph, exchange->body);
    return true;
}

static bool answer_lines(const Exchange *exchange, GError **error) {
    g_autoptr(Profile) profile = read_profile(exchange, "range", false, error);
    LinesOptions options = {.view = exchange->explorer->view,
                            .function = parameter(exchange, "function"),
                            .file = parameter(exchange, "file")};
    return profile && write_json(exchange, lines_json(profile, &options, error));
}

static bool answer_download(const Exchange *exchange, GError **error) {
    const char *name = parameter(exchange, "format");
    const Format *format = *parameter(exchange, "before") ? flame_choose_format(name, NULL, error)
                                                          : format_choose(name, NULL, NULL, error);
    g_autoptr(Profile) before = NULL;
    g_autoptr(Profile) profile = format ? read_profile(exchange, "range", false, error) : NULL;
    if (!profile || !read_before(exchange, &before, error))
        return false;
    View view = exchange->explorer->view;
    view.root_at_bottom = g_str_equal(parameter(exchange, "root"), "bottom");
    if (*parameter(exchange, "python"))
        view.frames = FRAMES_PYTHON;
    exchange->reply->content_type = "application/octet-stream";
    return before ? flame_write_comparison(exchange->body, format, before, profile, &view, error)
                  : format->write(exchange->body, profile, &view, error);
}

static const struct {
    const char *path;
    bool (*answer)(const Exchange *exchange, GError **error);
} ROUTES[] = {
    {"/api/processes", answer_processes}, {"/api/timeline", answer_timeline}, {"/api/graph", answer_graph},
    {"/api/lines", answer_lines},         {"/api/download", answer_download},
};

static ssize_t append_to_string(void *string, const char *bytes, size_t length) {
    g_string_append_len(string, bytes, (gssize)length);
    return (ssize_t)length;
}

bool explorer_answer(HttpRequest *request, HttpReply *reply, void *data, GError **error) {
    if (!http_request_require_token(request, error)) {
        g_prefix_error(error, "open the whole address that `smolder web` printed: ");
        return false;
    }
    g_autoptr(FILE) body = fopencookie(reply->body, "w", (cookie_io_functions_t){.write = append_to_string});
    if (!body)
        return fail_errno(error, "cannot make the reply");
    const char *path = http_request_path(request);
    if (g_str_equal(path, "/")) {
        reply->content_type = "text/html; charset=utf-8";
        reply->content_policy = "frame-ancestors 'none'"; /* The page carries the rest of its policy. */
        page_write_explorer(body);
        return true;
    }
    size_t route = 0;
    while (route < G_N_ELEMENTS(ROUTES) && !g_str_equal(path, ROUTES[route].path))
        route++;
    if (route == G_N_ELEMENTS(ROUTES))
        return fail(error, ERROR_NOT_FOUND, "there is no such page");

    Explorer *explorer = data;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&explorer->lock);
    if (!http_request_wait(request, 0, error)) /* The reader has moved on while this one queued. */
        return false;
    g_autoptr(Connection) connection = explorer->saved ? NULL : connection_new(explorer->socket_path, error);
    reply->content_type = JSON;
    return (explorer->saved || connection) &&
           ROUTES[route].answer(&(Exchange){explorer, request, connection, reply, body}, error);
}

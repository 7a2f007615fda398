/* Fuzzes the daemon's requests, and answers those that read history from a small one. */
#include "tests/history/simulation.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static Host *small_host(void) {
    Host *host = host_new(NULL, INT64_C(1800000000000000));
    host_start_daemon(host);
    Frame frame = {host_function(host, "work", "app.py"), 1};
    for (pid_t pid = 2; pid < 9; pid++) {
        host_sample(
            host,
            (Sample){.process = host_spawn(host, pid, "api", pid % 2, NULL), .frames = &frame, .depth = 1});
        host_pass(host, 9 * G_TIME_SPAN_HOUR);
    }
    host_settle(host);
    return host;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Host *host;
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    host = host ? host : small_host();
    g_auto(Request) request = {0};
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) line = NULL;
    if (!request_parse(&request, (const char *)data, size, &error)) {
        line = reply_error_line(error);
    } else if (request.kind == REQUEST_PROFILE || request.kind == REQUEST_TIMELINE ||
               request.kind == REQUEST_PROCESSES || request.kind == REQUEST_WINDOW) {
        request.criteria.viewer.sees_all = size % 2;
        g_autoptr(Query) query = query_new(&request, host->history);
        query_step(query);
        line = g_steal_pointer(&query->line);
    }
    g_autoptr(json_t) reply = line ? json_loadb(line->str, line->len, 0, NULL) : json_object();
    g_assert_true(json_is_object(reply));
    return 0;
}

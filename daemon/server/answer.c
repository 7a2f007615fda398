/* Answers each kind of request: from memory at once, or by handing it to the scheduler or to a stream. */
#include "daemon/server/caller.h"

#include <time.h>

#define MAX_STATUS_PROBLEMS 100
#define MIN_CLOSE_INTERVAL_US G_TIME_SPAN_SECOND

static GArray *live_processes(Caller *caller) {
    profiler_scan(caller->server->profiler);
    return history_live_processes(caller->server->history, &caller->peer.viewer);
}

static json_t *describe_live(const ProcessUsage *process) {
    return reply_process(process->record, true, &process->usage, process->elapsed_us);
}

static json_t *list_processes(Caller *caller) {
    g_autoptr(GArray) live = live_processes(caller);
    json_t *processes = json_array();
    for (size_t i = 0; i < live->len; i++)
        json_array_append_new(processes, describe_live(&g_array_index(live, ProcessUsage, i)));
    return json_pack("{s:o, s:i}", "processes", processes, "omitted", 0);
}

static json_t *count_processes(Caller *caller) {
    g_autoptr(GArray) live = live_processes(caller);
    json_t *problems = json_array();
    int unreadable = 0;
    for (size_t i = 0; i < live->len; i++) {
        const ProcessUsage *process = &g_array_index(live, ProcessUsage, i);
        if (*process->record->info.problem && unreadable++ < MAX_STATUS_PROBLEMS)
            json_array_append_new(problems, describe_live(process));
    }
    return json_pack("{s:i, s:i, s:o}", "live", live->len, "unreadable", unreadable, "problems", problems);
}

static json_t *own_usage(const Server *server) {
    struct timespec cpu;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    g_autofree char *status = NULL;
    const char *line =
        g_file_get_contents("/proc/self/status", &status, NULL, NULL) ? strstr(status, "RssAnon:") : NULL;
    json_int_t memory_bytes = line ? g_ascii_strtoll(line + strlen("RssAnon:"), NULL, 10) * 1024 : 0;
    return json_pack("{s:I, s:I, s:i, s:i}", "cpu_ns", (json_int_t)cpu.tv_sec * 1000000000 + cpu.tv_nsec,
                     "memory_bytes", memory_bytes, "clients", server->callers.length, "recordings",
                     server->recordings);
}

static json_t *status(Caller *caller) {
    Server *server = caller->server;
    json_t *reply =
        json_pack("{s:s, s:i, s:I, s:I, s:b, s:o, s:o, s:o}", "version", SMOLDER_VERSION, "pid", getpid(),
                  "started_us", (json_int_t)server->started_us, "now_us", (json_int_t)g_get_real_time(),
                  "sees_all", caller->peer.viewer.sees_all, "processes", count_processes(caller), "daemon",
                  own_usage(server), "history", writer_status(history_writer(server->history)));
    json_object_update_new(reply, profiler_status(server->profiler));
    return reply;
}

static json_t *counters(Caller *caller) {
    Server *server = caller->server;
    profiler_drain(server->profiler);
    return json_pack("{s:I, s:o}", "started_us", (json_int_t)server->started_us, "services",
                     counters_list(history_counters(server->history), &caller->peer.viewer));
}

static json_t *close_window(Caller *caller) {
    Server *server = caller->server;
    if (caller->peer.viewer.sees_all ||
        ABS(g_get_real_time() - server->closed_window_us) >= MIN_CLOSE_INTERVAL_US) {
        profiler_drain(server->profiler);
        server->closed_window_us = history_close_window(server->history);
    }
    return json_pack("{s:I}", "time_us", (json_int_t)server->closed_window_us);
}

static GString *dump(Caller *caller, const Request *request, GError **error) {
    Server *server = caller->server;
    pid_t pid = request->criteria.pid;
    const ProcessInfo *process = profiler_find_process(server->profiler, pid, error);
    if (!process || !viewer_check_process(&caller->peer.viewer, process, error))
        return NULL;
    g_autofree char *title = g_strdup_printf("%s (PID %d)", process->name, pid);
    g_autoptr(Capture) capture = capture_new(server->functions, &caller->peer.viewer);
    if (!profiler_dump(server->profiler, pid, capture_sink(capture), error))
        return NULL;
    json_int_t now_us = g_get_real_time();
    json_t *heading = json_pack("{s:s, s:i, s:s, s:I, s:I}", "mode", MODE_NAMES[MODE_WALL], "period_ns", 0,
                                "title", title, "since_us", now_us, "until_us", now_us);
    return capture_take_line(capture, heading, request->packed);
}

void answer_start_query(Caller *caller) {
    Server *server = caller->server;
    g_autofree Request *request = g_steal_pointer(&caller->waiting);
    Criteria *criteria = &request->criteria;
    criteria->viewer = caller->peer.viewer;
    if (request->kind == REQUEST_PROCESSES)
        profiler_scan(server->profiler);
    else if (request->kind != REQUEST_WINDOW)
        profiler_drain(server->profiler);
    g_autoptr(GError) absence = NULL;
    if (criteria->pid && !profiler_find_process(server->profiler, criteria->pid, &absence))
        criteria->absence = g_strdup(absence->message);
    caller->query = query_new(request, server->history);
}

static bool send_reply(Caller *caller, GString *line) {
    if (line)
        caller_send(caller, line);
    return line != NULL;
}

static bool dispatch(Caller *caller, Request *request, GError **error) {
    if (!caller->stream != (request->kind != REQUEST_STOP))
        return fail(error, ERROR_USAGE, "%s",
                    caller->stream ? "stop the recording before another request"
                                   : "there is no recording to stop");
    if (request->criteria.pid && !peer_check_pid_namespace(&caller->peer, error))
        return false;
    switch (request->kind) {
    case REQUEST_STATUS:
        return send_reply(caller, reply_line(status(caller)));
    case REQUEST_COUNTERS:
        return send_reply(caller, reply_line(counters(caller)));
    case REQUEST_CLOSE_WINDOW:
        return send_reply(caller, reply_line(close_window(caller)));
    case REQUEST_DUMP:
        return send_reply(caller, dump(caller, request, error));
    case REQUEST_RECORD:
        return stream_start(caller, request, error);
    case REQUEST_STOP:
        stream_stop(caller, true);
        return true;
    default:
        if (request->kind == REQUEST_PROCESSES && !request->criteria.since_us && !request->criteria.until_us)
            return send_reply(caller, reply_line(list_processes(caller)));
        caller->waiting = g_memdup2(request, sizeof *request);
        *request = (Request){0};
        return true;
    }
}

void answer_request(Caller *caller, const char *line, size_t length) {
    g_auto(Request) request = {0};
    g_autoptr(GError) error = NULL;
    if (!request_parse(&request, line, length, &error) || !dispatch(caller, &request, &error))
        caller_send(caller, reply_error_line(error));
}

/* A caller's recording, sent in parts while it runs. */
#include "daemon/clock.h"
#include "daemon/server/caller.h"

#include <sys/stat.h>

#define PART_INTERVAL_US G_TIME_SPAN_SECOND
/* For users who do not see everything. */
#define MAX_RECORDINGS_PER_USER 4
#define MAX_USER_FREQUENCY_HZ 1000

struct Stream {
    Recording *recording;
    Capture *capture;
    sd_event_source *timer;
    RecordingRequest request;
    int64_t since_us, period_ns;
    bool packed;
};

static void send_part(Caller *caller, bool more) {
    Stream *stream = caller->stream;
    const char *name = capture_first_name(stream->capture);
    pid_t pid = stream->request.pid;
    g_autofree char *title = stream->request.descendants ? g_strdup_printf("PID %d and its descendants", pid)
                             : name                      ? g_strdup_printf("%s (PID %d)", name, pid)
                                                         : g_strdup_printf("PID %d", pid);
    json_t *heading =
        json_pack("{s:s, s:I, s:I, s:I, s:s, s:b}", "mode", MODE_NAMES[stream->request.mode], "period_ns",
                  (json_int_t)stream->period_ns, "since_us", (json_int_t)stream->since_us, "until_us",
                  (json_int_t)g_get_real_time(), "title", title, "more", more);
    caller_send(caller, capture_take_line(stream->capture, heading, stream->packed));
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *data) {
    (void)due_us;
    Caller *caller = data;
    if (caller->unsent_bytes > MAX_UNSENT_BYTES_PER_USER) {
        caller_free(caller);
        return 0;
    }
    profiler_drain(caller->server->profiler);
    send_part(caller, true);
    sd_event_source_set_time_relative(source, PART_INTERVAL_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static bool check_limits(const Caller *caller, const Request *request, GError **error) {
    bool sees_all = caller->peer.viewer.sees_all;
    unsigned max_hz = sees_all ? MAX_FREQUENCY_HZ : MAX_USER_FREQUENCY_HZ;
    if (request->frequency_hz > max_hz)
        return fail(error, ERROR_LIMIT, "you can record at up to %u Hz", max_hz);
    return sees_all || caller->user->recordings < MAX_RECORDINGS_PER_USER ||
           fail(error, ERROR_LIMIT, "you have %d recordings running already: end one first",
                MAX_RECORDINGS_PER_USER);
}

/* Samples are filtered one by one as well. This gives a reason, and keeps users from slowing others down. */
static bool check_target(const Caller *caller, const RecordingRequest *request, GError **error) {
    const Viewer *viewer = &caller->peer.viewer;
    if (!request->pid)
        return fail(error, ERROR_DENIED,
                    "you are outside the daemon's PID namespace, where it cannot see you");
    if (request->descendants && request->pid == caller->peer.pid)
        return true;
    g_autoptr(GError) absence = NULL;
    const ProcessInfo *process = profiler_find_process(caller->server->profiler, request->pid, &absence);
    if (process)
        return viewer_check_process(viewer, process, error);
    /* The kernel gives a process's files in /proc to root unless its own user could ptrace it. */
    g_autofree char *path = g_strdup_printf("/proc/%d/status", request->pid);
    struct stat owner;
    if (!request->descendants || stat(path, &owner) < 0)
        return fail(error, absence->code, "%s", absence->message);
    return viewer_check_process(
        viewer, &(ProcessInfo){.key.pid = request->pid, .uid = owner.st_uid, .gid = owner.st_gid}, error);
}

static int64_t period_ns_of(Server *server, const RecordingRequest *request) {
    if (request->mode == MODE_MEMORY)
        return 0;
    if (request->frequency_hz)
        return period_of(request->frequency_hz);
    g_autoptr(json_t) sampling = profiler_status(server->profiler);
    return json_integer_value(json_object_get(sampling, "period_ns"));
}

static void free_stream(Stream *stream) {
    sd_event_source_disable_unref(stream->timer);
    capture_free(stream->capture);
    g_free(stream);
}

bool stream_start(Caller *caller, const Request *request, GError **error) {
    Server *server = caller->server;
    RecordingRequest wanted = {
        .mode = request->mode,
        .pid = request->criteria.pid ? request->criteria.pid : caller->peer.pid,
        .descendants = request->descendants,
        .frequency_hz = request->frequency_hz,
    };
    if (!check_limits(caller, request, error) || !check_target(caller, &wanted, error))
        return false;
    Stream *stream = g_new(Stream, 1);
    *stream = (Stream){
        .capture = capture_new(server->functions, &caller->peer.viewer),
        .request = wanted,
        .period_ns = period_ns_of(server, &wanted),
        .packed = request->packed,
    };
    errno = -sd_event_add_time_relative(server->loop, &stream->timer, CLOCK_MONOTONIC, PART_INTERVAL_US,
                                        PART_INTERVAL_US / 20, on_timer, caller);
    if (errno <= 0 || fail_errno(error, "cannot set a timer"))
        stream->recording =
            profiler_start_recording(server->profiler, &wanted, capture_sink(stream->capture), error);
    if (!stream->recording) {
        free_stream(stream);
        return false;
    }
    stream->since_us = g_get_real_time();
    caller->stream = stream;
    caller->user->recordings++;
    server->recordings++;
    caller_send(caller, reply_line(json_pack("{s:b}", "recording", true)));
    return true;
}

void stream_stop(Caller *caller, bool reply) {
    profiler_stop_recording(caller->server->profiler, caller->stream->recording);
    if (reply)
        send_part(caller, false);
    g_clear_pointer(&caller->stream, free_stream);
    caller->user->recordings--;
    caller->server->recordings--;
}

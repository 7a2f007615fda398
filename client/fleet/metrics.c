/* Asks the daemon for its status, counters and new windows, and names each figure for Prometheus. */
#include "client/fleet/metrics.h"

#include "client/fleet/hot_functions.h"
#include "client/query.h"

#define NANO 1e9
#define MICRO 1e6
/* The first ranking of functions looks back this far. */
#define FIRST_LOOK_US (5 * G_TIME_SPAN_MINUTE)

struct Metrics {
    const char *socket_path;
    GMutex lock; /* For what follows. */
    int64_t cursor;
    bool lags; /* The last question for windows failed. */
    HotFunctions *hot;
};

static const struct {
    const char *name, *help;
    const char *part, *field; /* In the status reply. */
    double per_unit;
} HEALTH[] = {
    {"start_time_seconds", "When the daemon started.", NULL, "started_us", MICRO},
    {"sees_all", "Whether this client may see every process.", NULL, "sees_all", 1},
    {"sampling_frequency_hertz", "The sampling rate.", NULL, "frequency_hz", 1},
    {"samples_taken_total", "Samples of Python processes, kept or lost.", "samples", "taken", 1},
    {"samples_kept_total", "Samples that reached the history.", "samples", "kept", 1},
    {"python_processes", "Live Python processes.", "processes", "live", 1},
    {"unreadable_processes", "Those whose Python frames cannot be read.", "processes", "unreadable", 1},
    {"daemon_cpu_seconds_total", "CPU time of the daemon.", "daemon", "cpu_ns", NANO},
    {"daemon_memory_bytes", "Anonymous resident memory of the daemon.", "daemon", "memory_bytes", 1},
    {"bpf_cpu_seconds_total", "Run time of the BPF programs, while kernel.bpf_stats_enabled is set.", "bpf",
     "run_time_ns", NANO},
    {"bpf_memory_bytes", "Memory of the BPF maps.", "bpf", "memory_bytes", 1},
    {"store_bytes", "Size of the history on disk.", "history", "bytes", 1},
    {"store_limit_bytes", "Size at which old history is removed.", "history", "max_bytes", 1},
    {"store_unwritten_windows", "Windows that wait to be written.", "history", "unwritten_windows", 1},
    {"store_lost_samples_total", "Samples that could not be written.", "history", "lost_samples", 1},
};

Metrics *metrics_new(const char *socket_path, unsigned functions_per_service) {
    Metrics *metrics = g_new(Metrics, 1);
    *metrics = (Metrics){.socket_path = socket_path, .hot = hot_functions_new(functions_per_service)};
    g_mutex_init(&metrics->lock);
    return metrics;
}

void metrics_free(Metrics *metrics) {
    hot_functions_free(metrics->hot);
    g_mutex_clear(&metrics->lock);
    g_free(metrics);
}

static double number_at(const json_t *object, const char *field) {
    const json_t *value = json_object_get(object, field);
    return json_is_true(value) ? 1 : json_number_value(value);
}

static const char *text_at(const json_t *object, const char *field) {
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : "";
}

static void write_health(const json_t *status, Exposition *exposition) {
    exposition_family(exposition, "build_info", "The daemon's release.");
    exposition_sample(exposition, 1, "version", text_at(status, "version"), NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(HEALTH); i++) {
        const json_t *part = HEALTH[i].part ? json_object_get(status, HEALTH[i].part) : status;
        exposition_single(exposition, HEALTH[i].name, HEALTH[i].help,
                          number_at(part, HEALTH[i].field) / HEALTH[i].per_unit);
    }
    exposition_single(exposition, "store_failing", "Whether the history cannot be written.",
                      g_str_equal(text_at(json_object_get(status, "history"), "state"), "failing"));

    exposition_family(exposition, "samples_lost_total", "Samples that were lost, by reason.");
    const char *reason;
    json_t *count;
    json_object_foreach(json_object_get(json_object_get(status, "samples"), "lost"), reason, count) {
        exposition_sample(exposition, json_number_value(count), "reason", reason, NULL);
    }
    const json_t *stacks = json_object_get(status, "stacks");
    exposition_family(exposition, "stacks_total", "Stacks that were walked.");
    exposition_sample(exposition, number_at(stacks, "python"), "kind", "python", NULL);
    exposition_sample(exposition, number_at(stacks, "native"), "kind", "native", NULL);
    exposition_family(exposition, "whole_stacks_total", "Those that were read to their root.");
    exposition_sample(exposition, number_at(stacks, "python_whole"), "kind", "python", NULL);
    exposition_sample(exposition, number_at(stacks, "native_whole"), "kind", "native", NULL);
}

static void write_each_service(const json_t *services, const char *field, Exposition *exposition) {
    for (size_t i = 0; i < json_array_size(services); i++) {
        const json_t *service = json_array_get(services, i);
        exposition_sample(exposition, number_at(service, field) / NANO, "service",
                          text_at(service, "service"), NULL);
    }
}

static void write_services(const json_t *services, Exposition *exposition) {
    exposition_family(exposition, "cpu_seconds_total", "Sampled CPU time, by where the innermost frame ran.");
    for (size_t i = 0; i < json_array_size(services); i++) {
        const json_t *service = json_array_get(services, i);
        const char *name = text_at(service, "service");
        double python_ns = number_at(service, "python_ns") + number_at(service, "interpreter_ns");
        exposition_sample(exposition, python_ns / NANO, "service", name, "kind", "python", NULL);
        exposition_sample(exposition, number_at(service, "native_ns") / NANO, "service", name, "kind",
                          "native", NULL);
        exposition_sample(exposition, number_at(service, "kernel_ns") / NANO, "service", name, "kind",
                          "kernel", NULL);
    }
    exposition_family(exposition, "gil_cpu_seconds_total", "The part of the CPU time that held the GIL.");
    write_each_service(services, "gil_ns", exposition);
    exposition_family(exposition, "gc_cpu_seconds_total", "The part of the CPU time that collected garbage.");
    write_each_service(services, "collecting_ns", exposition);
}

static bool write_functions(Metrics *metrics, Connection *connection, Exposition *exposition,
                            GError **error) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&metrics->lock);
    /* After weeks without a scrape, a question for all that is new might run out of time for ever. */
    int64_t since_us = metrics->cursor && !metrics->lags ? 0 : g_get_real_time() - FIRST_LOOK_US;
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    g_autoptr(json_t) reply = query_window(connection, NULL, metrics->cursor, since_us, true, profile, error);
    metrics->lags = !reply;
    if (!reply)
        return false;
    metrics->cursor = json_integer_value(json_object_get(reply, "cursor"));
    hot_functions_add(metrics->hot, profile);
    hot_functions_write(metrics->hot, exposition);
    return true;
}

static bool write_all(Metrics *metrics, bool with_functions, Exposition *exposition, GError **error) {
    g_autoptr(Connection) connection =
        connection_new_impatient(metrics->socket_path, METRICS_TIMEOUT_SECONDS, error);
    g_autoptr(json_t) counters =
        connection ? connection_ask(connection, query_request("counters", NULL), error) : NULL;
    g_autoptr(json_t) status =
        counters ? connection_ask(connection, query_request("status", NULL), error) : NULL;
    if (!status)
        return false;
    write_health(status, exposition);
    write_services(json_object_get(counters, "services"), exposition);
    return !with_functions || write_functions(metrics, connection, exposition, error);
}

bool metrics_write(Metrics *metrics, bool with_functions, Exposition *exposition, GError **error) {
    bool is_up = write_all(metrics, with_functions, exposition, error);
    exposition_single(exposition, "up", "Whether the daemon answered.", is_up);
    return is_up;
}

bool metrics_load(Metrics *metrics, const char *path, GError **error) {
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(json_t) saved = json_load_file(path, 0, NULL);
    json_t *functions;
    json_int_t cursor;
    int lags;
    if (json_unpack(saved, "[Ibo]", &cursor, &lags, &functions) ||
        !hot_functions_load(metrics->hot, functions))
        return fail(error, ERROR_FAILED, "cannot read %s; remove it to start the counters again", path);
    metrics->cursor = cursor;
    metrics->lags = lags;
    return true;
}

bool metrics_save(const Metrics *metrics, const char *path, GError **error) {
    g_autoptr(json_t) saved =
        json_pack("[Ibo]", (json_int_t)metrics->cursor, metrics->lags, hot_functions_save(metrics->hot));
    g_autofree char *text = json_dumps(saved, JSON_COMPACT);
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, error);
}

/* A history on a simulated host, whose clocks and processes a test moves by hand. */
#pragma once

#include "client/query.h"
#include "daemon/server/query.h"

#define SIMULATED_PERIOD_NS 10062185

typedef struct {
    Settings settings;
    Instant now;
    FunctionTable *functions;
    History *history;
    const SampleSink *sink;
    GPtrArray *live; /* ProcessInfo */
} Host;

static inline void host_start_daemon(Host *host) {
    g_autoptr(GError) error = NULL;
    host->history = history_new_simulated(&host->settings, &host->now, host->functions, &error);
    g_assert_no_error(error);
    host->sink = history_sink(host->history);
    for (size_t i = 0; i < host->live->len; i++)
        host->sink->process_seen(host->sink->self, host->live->pdata[i]);
}

static inline void host_stop_daemon(Host *host) {
    g_clear_pointer(&host->history, history_free);
}

/* The daemon is not started. */
static inline Host *host_new(const char *state_dir, int64_t wall_us) {
    Host *host = g_new0(Host, 1);
    host->settings.state_dir = g_strdup(state_dir);
    host->now = (Instant){.boot = 1, .boot_us = G_TIME_SPAN_MINUTE, .wall_us = wall_us};
    host->functions = function_table_new();
    host->live = g_ptr_array_new_with_free_func(g_free);
    return host;
}

static inline void host_free(Host *host) {
    host_stop_daemon(host);
    function_table_free(host->functions);
    g_ptr_array_unref(host->live);
    g_free(host->settings.state_dir);
    g_free(host);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Host, host_free)

static inline void host_pass(Host *host, int64_t time_us) {
    host->now.boot_us += time_us;
    host->now.wall_us += time_us;
}

/* Waits for the windows that have closed, and for the upkeep. */
static inline void host_settle(Host *host) {
    writer_wait(history_writer(host->history));
}

/* Takes a minute, and ends every process unseen. */
static inline void host_reboot(Host *host) {
    host_stop_daemon(host);
    g_ptr_array_set_size(host->live, 0);
    host->now = (Instant){host->now.boot + 1, G_TIME_SPAN_MINUTE, host->now.wall_us + G_TIME_SPAN_MINUTE};
    host_start_daemon(host);
}

static inline ProcessInfo *host_spawn(Host *host, pid_t pid, const char *service, uid_t uid,
                                      const ProcessKey *parent) {
    ProcessInfo *process = g_new(ProcessInfo, 1);
    char *name = (char *)g_intern_string(service);
    *process = (ProcessInfo){
        .key = {pid, host->now.boot_us * 1000},
        .ancestors = {parent ? *parent : (ProcessKey){1, 0}},
        .ancestor_count = 1,
        .uid = uid,
        .gid = uid,
        .name = name,
        .service = name,
        .unit = "",
        .container = "",
        .pod = "",
        .python = "3.12.1",
        .problem = "",
    };
    g_ptr_array_add(host->live, process);
    host->sink->process_seen(host->sink->self, process);
    return process;
}

static inline void host_exit(Host *host, ProcessInfo *process) {
    host->sink->process_ended(host->sink->self, process, host->now.boot_us * 1000);
    g_ptr_array_remove(host->live, process);
}

static inline uint32_t host_function(Host *host, const char *name, const char *file) {
    return function_table_intern(
        host->functions, &(Function){.kind = KIND_PYTHON, .first_line = 1, .name = name, .file = file});
}

/* Fills in the time and, if it is 0, the value. */
static inline void host_sample(Host *host, Sample sample) {
    sample.time_ns = host->now.boot_us * 1000;
    sample.value = sample.value ? sample.value : SIMULATED_PERIOD_NS;
    host->sink->add_sample(host->sink->self, &sample);
}

static inline void host_clear_functions(Host *host) {
    host->sink->functions_expire(host->sink->self);
    function_table_clear(host->functions);
}

/* Takes the request over. */
static inline Query *host_start_query(Host *host, Viewer viewer, json_t *fields) {
    g_autoptr(json_t) object = fields;
    json_object_set_new(object, "version", json_integer(PROTOCOL_VERSION));
    g_autofree char *line = json_dumps(object, 0);
    g_auto(Request) request = {0};
    g_assert_true(request_parse(&request, line, strlen(line), NULL));
    request.criteria.viewer = viewer;
    return query_new(&request, host->history);
}

/* Returns the next part, which may be an error, and adds it to `profile`, if there is one. */
static inline json_t *host_step_query(Query *query, Profile *profile) {
    query_step(query);
    g_autoptr(GString) text = g_steal_pointer(&query->line);
    json_t *reply = json_loadb(text->str, text->len, 0, NULL);
    g_assert_nonnull(reply);
    if (profile && !json_object_get(reply, "error"))
        g_assert_true(query_add_reply(profile, reply, NULL));
    return reply;
}

/* Takes the request over, answers it as the server would, and returns the last part. */
static inline json_t *host_ask(Host *host, Viewer viewer, json_t *fields, Profile *profile) {
    g_autoptr(Query) query = host_start_query(host, viewer, fields);
    for (;;) {
        g_autoptr(json_t) reply = host_step_query(query, profile);
        if (query->finished)
            return g_steal_pointer(&reply);
    }
}

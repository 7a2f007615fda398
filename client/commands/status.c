/* smolder status: how well the daemon is doing, and what it costs. */
#include "client/commands.h"
#include "client/query.h"
#include "client/terminal/quantity.h"
#include "client/terminal/terminal.h"

#define LABEL "%-10s "

static Quantity share_of(const json_t *object, const char *part, const char *whole) {
    int64_t count = reply_number(object, whole);
    return count ? quantity_share((double)reply_number(object, part) / (double)count) : (Quantity){"-"};
}

static void print_daemon(const Terminal *terminal, const json_t *status) {
    const json_t *own = json_object_get(status, "daemon"), *bpf = json_object_get(status, "bpf");
    int64_t up_ns = MAX(reply_number(status, "now_us") - reply_number(status, "started_us"), 1) * 1000;
    int64_t cpu_ns = reply_number(own, "cpu_ns") + reply_number(bpf, "run_time_ns");
    terminal_line(terminal, STYLE_PLAIN, LABEL "smolderd %s, PID %" PRId64 ", up for %s", "Daemon",
                  reply_text(status, "version"), reply_number(status, "pid"), quantity_duration(up_ns).text);
    terminal_line(terminal, STYLE_PLAIN, LABEL "%s of CPU (%.3f%% of a core), %s of memory, %s of BPF maps",
                  "Cost", quantity_duration(cpu_ns).text, 100.0 * (double)cpu_ns / (double)up_ns,
                  quantity_bytes(reply_number(own, "memory_bytes")).text,
                  quantity_bytes(reply_number(bpf, "memory_bytes")).text);
}

static void print_samples(const Terminal *terminal, const json_t *status) {
    const json_t *samples = json_object_get(status, "samples"), *stacks = json_object_get(status, "stacks");
    terminal_line(terminal, STYLE_PLAIN,
                  LABEL "%" PRId64 " kept of %" PRId64 " taken, at %" PRId64 " Hz on %" PRId64 " CPUs",
                  "Samples", reply_number(samples, "kept"), reply_number(samples, "taken"),
                  reply_number(status, "frequency_hz"), reply_number(status, "cpus"));
    const char *reason;
    json_t *count;
    json_object_foreach(json_object_get(samples, "lost"), reason, count) {
        g_autofree char *words = g_strdelimit(g_strdup(reason), "_", ' ');
        if (json_integer_value(count))
            terminal_line(terminal, STYLE_YELLOW, LABEL "%lld lost: %s", "", json_integer_value(count),
                          words);
    }
    if (reply_number(samples, "kept"))
        terminal_line(terminal, STYLE_PLAIN, LABEL "%s of Python stacks and %s of C stacks are whole",
                      "Stacks", share_of(stacks, "python_whole", "python").text,
                      share_of(stacks, "native_whole", "native").text);
}

static void print_processes(const Terminal *terminal, const json_t *status) {
    const json_t *processes = json_object_get(status, "processes");
    const json_t *problems = json_object_get(processes, "problems");
    terminal_line(terminal, STYLE_PLAIN, LABEL "%" PRId64 " running Python, %" PRId64 " unreadable%s",
                  "Processes", reply_number(processes, "live"), reply_number(processes, "unreadable"),
                  json_is_true(json_object_get(status, "sees_all")) ? "" : " (yours only)");
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *process = json_array_get(problems, i);
        terminal_line(terminal, STYLE_YELLOW, LABEL "%" PRId64 " %s: %s", "", reply_number(process, "pid"),
                      reply_text(process, "name"), reply_text(process, "problem"));
    }
}

static void print_history(const Terminal *terminal, const json_t *history) {
    int64_t max_bytes = reply_number(history, "max_bytes"),
            retention_us = reply_number(history, "retention_us");
    const char *path = reply_text(history, "path");
    terminal_line(terminal, STYLE_PLAIN, LABEL "%s%s%s in %s", "History",
                  quantity_bytes(reply_number(history, "bytes")).text, max_bytes ? " of " : "",
                  max_bytes ? quantity_bytes(max_bytes).text : "", *path ? path : "memory");
    if (reply_number(history, "oldest_us"))
        terminal_line(terminal, STYLE_PLAIN, LABEL "back to %s%s%s", "",
                      quantity_moment(reply_number(history, "oldest_us")).text,
                      retention_us ? ", kept for " : "",
                      retention_us ? quantity_duration(retention_us * 1000).text : "");
    if (*reply_text(history, "problem"))
        terminal_line(terminal, STYLE_RED,
                      LABEL "cannot be written: %s (windows waiting in memory: %" PRId64 ")", "",
                      reply_text(history, "problem"), reply_number(history, "unwritten_windows"));
    if (reply_number(history, "lost_samples"))
        terminal_line(terminal, STYLE_RED, LABEL "%" PRId64 " samples were lost before they could be written",
                      "", reply_number(history, "lost_samples"));
    const json_t *set_aside = json_object_get(history, "set_aside");
    for (size_t i = 0; i < json_array_size(set_aside); i++)
        terminal_line(terminal, STYLE_YELLOW, LABEL "a damaged store was set aside as %s", "",
                      json_string_value(json_array_get(set_aside, i)));
}

static bool run(Invocation *invocation, GError **error) {
    gboolean as_json = FALSE;
    const GOptionEntry entries[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print JSON", NULL},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, NULL))
        return false;
    g_autoptr(Connection) connection = connection_new(invocation->socket_path, error);
    g_autoptr(json_t) status =
        connection ? connection_ask(connection, query_request("status", NULL), error) : NULL;
    if (!status)
        return false;
    if (as_json) {
        print_json(g_steal_pointer(&status));
        return true;
    }
    Terminal terminal = terminal_of(stdout);
    print_daemon(&terminal, status);
    print_samples(&terminal, status);
    print_processes(&terminal, status);
    print_history(&terminal, json_object_get(status, "history"));
    return true;
}

const Command status_command = {
    .name = "status",
    .arguments = "",
    .summary = "Show the daemon's health and cost, and the state of its history",
    .examples = "  smolder status\n  smolder status --json | jq .samples.lost",
    .run = run,
};

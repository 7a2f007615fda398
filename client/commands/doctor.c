/* smolder doctor: checks the host, the daemon and its store, and gives the cure for each failure. */
#include "client/commands.h"
#include "client/connection.h"
#include "client/terminal/terminal.h"
#include "include/prerequisites.h"
#include "include/text.h"

#include <poll.h>

#define PATIENCE_SECONDS 20

/* Takes over *problem. A check without one passed, and shows `finding`. */
static void add_check(json_t *checks, const char *name, const char *finding, GError **problem) {
    const char *message = *problem ? (*problem)->message : finding;
    g_autofree char *text = text_printable(message, strlen(message));
    json_array_append_new(checks,
                          json_pack("{s:s, s:b, s:s}", "name", name, "ok", !*problem, "message", text));
    g_clear_error(problem);
}

static json_t *ask_status(const char *socket_path, GError **error) {
    g_autoptr(Connection) connection = connection_new(socket_path, error);
    if (!connection || !connection_send(connection, json_pack("{s:s}", "request", "status"), error))
        return NULL;
    /* systemd holds the socket open even while the daemon cannot start. */
    struct pollfd reply = {.fd = connection_descriptor(connection), .events = POLLIN};
    bool answered =
        poll(&reply, 1, PATIENCE_SECONDS * 1000) > 0 ||
        fail(error, ERROR_FAILED, "the daemon has not answered in %d s: `sudo systemctl restart smolder`",
             PATIENCE_SECONDS);
    return answered ? connection_receive(connection, error) : NULL;
}

static bool check_daemon(const json_t *status, GError **error) {
    return g_str_equal(reply_text(status, "version"), SMOLDER_VERSION) ||
           fail(error, ERROR_FAILED,
                "the daemon is version %s and this program " SMOLDER_VERSION
                ": `sudo systemctl restart smolder`",
                reply_text(status, "version"));
}

static bool check_store(const json_t *history, GError **error) {
    if (g_str_equal(reply_text(history, "state"), "failing"))
        return fail(
            error, ERROR_FAILED,
            "%s: make room beside %s and let the daemon's user write there; sampling goes on meanwhile",
            reply_text(history, "problem"), reply_text(history, "path"));
    const char *damaged = json_string_value(json_array_get(json_object_get(history, "set_aside"), 0));
    return !damaged ||
           fail(error, ERROR_FAILED,
                "a damaged store was set aside as %s: check the disk, then move or delete that file",
                damaged);
}

static json_t *run_checks(const char *socket_path) {
    json_t *checks = json_array();
    GError *problem = NULL, *no_answer = NULL;
    g_autoptr(json_t) status = ask_status(socket_path, &no_answer);
    Host host;
    host_read(&host);

    host_check_kernel(&host, &problem);
    add_check(checks, "kernel", host.kernel.release, &problem);
    host_check_btf(&host, &problem);
    add_check(checks, "btf", KERNEL_BTF_PATH, &problem);
    if (!status) {
        host_check_permission(&host, &problem);
        add_check(checks, "privileges", "enough for `smolder run` without a daemon", &problem);
        g_autofree char *cure =
            g_strconcat(no_answer->message, "; if it fails, see `journalctl -u smolder`", NULL);
        g_set_error_literal(&problem, no_answer->domain, no_answer->code, cure);
        g_error_free(no_answer);
        add_check(checks, "socket", "", &problem);
        return checks;
    }
    add_check(checks, "privileges",
              json_is_true(json_object_get(status, "sees_all"))
                  ? "the daemon samples, and you see every process"
                  : "the daemon samples, and you see your own processes; the group `smolder` sees all",
              &problem);
    check_daemon(status, &problem);
    add_check(checks, "socket", socket_path ?: DEFAULT_SOCKET_PATH, &problem);
    const json_t *history = json_object_get(status, "history");
    check_store(history, &problem);
    bool in_memory = g_str_equal(reply_text(history, "state"), "memory");
    add_check(checks, "store", in_memory ? "in memory alone" : reply_text(history, "path"), &problem);
    return checks;
}

static bool run_doctor(Invocation *invocation, GError **error) {
    gboolean as_json = FALSE;
    const GOptionEntry entries[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print JSON", NULL},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, NULL))
        return false;

    json_t *checks = run_checks(invocation->socket_path), *check;
    g_autoptr(json_t) report = json_pack("{s:o}", "checks", checks);
    size_t index;
    json_array_foreach(checks, index, check) {
        bool ok = json_is_true(json_object_get(check, "ok"));
        invocation->exit_status |= !ok;
        if (!as_json)
            printf("%-5s %-11s %s\n", ok ? "ok" : "FAIL", reply_text(check, "name"),
                   reply_text(check, "message"));
    }
    if (as_json)
        print_json(g_steal_pointer(&report));
    return true;
}

const Command doctor_command = {
    .name = "doctor",
    .arguments = "",
    .summary = "Check the kernel, privileges, daemon and store, and say how to fix them",
    .examples = "  smolder doctor\n  smolder doctor --json | jq '.checks[] | select(.ok | not)'\n",
    .run = run_doctor,
};

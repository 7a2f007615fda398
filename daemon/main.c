/* smolderd: joins the profiler to history and the socket, and lives by systemd's rules. */
#include "daemon/history/history.h"
#include "daemon/profiler.h"
#include "daemon/server/server.h"
#include "daemon/stand_in.h"
#include "include/prerequisites.h"
#include "include/text.h"

#include <locale.h>
#include <stdio.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_event, sd_event_unref)

typedef struct {
    char **command_line;
    Settings *settings;
    Profiler *profiler;
    History *history;
} Daemon;

/* Messages quote the profiled programs, so none may pass for two or reach a terminal raw. */
static void write_log(const char *domain, GLogLevelFlags level, const char *message,
                      G_GNUC_UNUSED void *unused) {
    if (g_log_writer_default_would_drop(level, domain))
        return;
    const char *priority = level & G_LOG_LEVEL_DEBUG                          ? SD_DEBUG
                           : level & (G_LOG_LEVEL_INFO | G_LOG_LEVEL_MESSAGE) ? SD_INFO
                           : level & G_LOG_LEVEL_WARNING                      ? SD_WARNING
                                                                              : SD_ERR;
    g_autofree char *text = text_printable(message, strlen(message));
    fprintf(stderr, "%s%s\n", g_log_writer_is_journald(STDERR_FILENO) ? priority : "smolderd: ", text);
}

static void report_ready(const Settings *settings, const char *remark) {
    sd_notifyf(false, "READY=1\nSTATUS=Sampling at %u Hz%s", settings->frequency_hz, remark);
}

static bool reload(Daemon *daemon, GError **error) {
    g_autoptr(Settings) settings = settings_load(daemon->command_line, error);
    if (!settings)
        return false;
    if (g_strcmp0(settings->socket_path, daemon->settings->socket_path) != 0 ||
        g_strcmp0(settings->state_dir, daemon->settings->state_dir) != 0)
        return fail(error, ERROR_FAILED, "a new socket or state-dir needs a restart");
    /* Swapped in place, because a stage may keep the address. */
    Settings old = *daemon->settings;
    *daemon->settings = *settings;
    if (!profiler_configure(daemon->profiler, daemon->settings, error)) {
        *daemon->settings = old;
        return false;
    }
    history_configure(daemon->history, daemon->settings);
    *settings = old;
    return true;
}

static int on_hangup(G_GNUC_UNUSED sd_event_source *source, G_GNUC_UNUSED const struct signalfd_siginfo *info,
                     void *self) {
    Daemon *daemon = self;
    sd_notify(false, "RELOADING=1");
    g_autoptr(GError) error = NULL;
    if (reload(daemon, &error))
        g_message("reloaded the settings");
    else
        g_warning("keeping the old settings: %s", error->message);
    report_ready(daemon->settings, error ? "; the last reload failed" : "");
    return 0;
}

/* Blocks the signals, so it must come before any thread starts. */
static sd_event *loop_new(Daemon *daemon, GError **error) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    g_autoptr(sd_event) loop = NULL;
    int result = sd_event_new(&loop);
    /* A signal without a handler ends the loop. */
    if (result >= 0)
        result = sd_event_add_signal(loop, NULL, SIGTERM, NULL, NULL);
    if (result >= 0)
        result = sd_event_add_signal(loop, NULL, SIGINT, NULL, NULL);
    if (result >= 0)
        result = sd_event_add_signal(loop, NULL, SIGHUP, on_hangup, daemon);
    if (result >= 0)
        result = sd_event_set_watchdog(loop, true);
    if (result >= 0)
        return g_steal_pointer(&loop);
    g_set_error(error, SMOLDER_ERROR, ERROR_FAILED, "cannot set up the event loop: %s", g_strerror(-result));
    return NULL;
}

static void prepare_process(void) {
    /* A client that left, or a limit on file size, must be an error from write, not the end. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* A core file would hold pieces of other programs' stacks. */
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* Each CPU, library and client takes a descriptor. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

/* The socket that systemd opened, or -1. */
static bool inherit_listener(int *listener, GError **error) {
    int count = sd_listen_fds(true);
    *listener = count > 0 ? SD_LISTEN_FDS_START : -1;
    return count <= 0 || (count == 1 && sd_is_socket_unix(*listener, SOCK_STREAM, true, NULL, 0) > 0) ||
           fail(error, ERROR_FAILED, "the socket unit must have one ListenStream=, and it must be a path");
}

static bool serve(char **command_line, Settings *settings, pid_t *stand_in, GError **error) {
    int64_t started_us = g_get_real_time();
    int listener = -1;
    prepare_process();
    if (!host_check(error) || !inherit_listener(&listener, error) || !stand_in_start(stand_in, error))
        return false;

    /* These are freed last to first, so the profiler's last samples reach history before it closes. */
    Daemon daemon = {.command_line = command_line, .settings = settings};
    g_autoptr(sd_event) loop = loop_new(&daemon, error);
    if (!loop)
        return false;
    g_autoptr(FunctionTable) functions = function_table_new();
    g_autoptr(History) history = daemon.history = history_new(settings, loop, functions, error);
    if (!history)
        return false;
    g_autoptr(Profiler) profiler = daemon.profiler =
        profiler_new(settings, loop, functions, history_sink(history), error);
    if (!profiler)
        return false;
    g_autoptr(Server) server =
        server_new(settings, listener, loop, functions, profiler, history, started_us, error);
    if (!server)
        return false;

    report_ready(settings, "");
    g_message("version " SMOLDER_VERSION ", sampling at %u Hz", settings->frequency_hz);
    int result = sd_event_loop(loop);
    sd_notify(false, "STOPPING=1");
    return result >= 0 || fail(error, ERROR_FAILED, "the event loop failed: %s", g_strerror(-result));
}

static bool run(char **command_line, pid_t *stand_in, GError **error) {
    g_autoptr(Settings) settings = settings_load(command_line, error);
    if (!settings)
        return false;
    if (!settings->show_version && !settings->check_only)
        return serve(command_line, settings, stand_in, error);
    g_autofree char *description = settings_describe(settings);
    fputs(settings->show_version ? "smolderd " SMOLDER_VERSION "\n" : description, stdout);
    return true;
}

int main(G_GNUC_UNUSED int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* All our text is UTF-8, but libraries would go by the locale. */
    g_set_prgname("smolderd");
    g_log_set_default_handler(write_log, NULL);
    g_autoptr(GError) error = NULL;
    pid_t stand_in = 0;
    int status = EXIT_SUCCESS;
    if (!run(argv, &stand_in, &error)) {
        write_log(NULL, G_LOG_LEVEL_CRITICAL, error->message, NULL);
        status = g_error_matches(error, SMOLDER_ERROR, ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILURE;
    }
    stand_in_dismiss(stand_in, status);
    return status;
}

/* smolder record: profiles a running process for a while, in any mode and at any rate. */
#include "client/commands.h"
#include "client/live/recorder.h"
#include "client/terminal/quantity.h"
#include "client/times.h"
#include "include/cleanup.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>

#define DEFAULT_DURATION "10s"
#define PROGRESS_STEP_MS 250

/* Until the time is up (never, for 0), the process ends, or the user has had enough. */
static void record_for(Recorder *recorder, int process, int64_t duration_us) {
    sigset_t endings, earlier;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, &earlier);
    g_auto(Descriptor) signals = signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK);

    g_auto(Progress) progress = {0};
    int64_t started_us = g_get_monotonic_time();
    for (bool ended = false; !ended && !recorder->failure;) {
        int64_t elapsed_us = g_get_monotonic_time() - started_us;
        int64_t left_ms = duration_us ? (duration_us - elapsed_us + 999) / 1000 : PROGRESS_STEP_MS;
        progress_show(&progress, "Recording: %s%s%s. Ctrl-C ends it and keeps the result.",
                      quantity_duration(elapsed_us * 1000).text, duration_us ? " of " : "",
                      duration_us ? quantity_duration(duration_us * 1000).text : "");
        ended = left_ms <= 0 || recorder_wait(recorder, signals, process, MIN(left_ms, PROGRESS_STEP_MS));
    }
    progress_clear(&progress);
    recorder_stop(recorder);
    while (sigtimedwait(&endings, NULL, &(struct timespec){0}) > 0)
        ;
    sigprocmask(SIG_SETMASK, &earlier, NULL);
}

static void report(const Recorder *recorder) {
    bool output_taken = recorder->outputs && g_strv_contains((const char **)recorder->outputs, "-");
    Terminal table = terminal_of(output_taken ? stderr : stdout), notes = terminal_of(stderr);
    if (recorder->json && !output_taken)
        print_json(top_json(recorder->profile, &recorder->top));
    else if (recorder->profile->samples->len)
        top_print(recorder->profile, &recorder->top, &table);
    else if (recorder->mode == MODE_MEMORY)
        terminal_line(&notes, STYLE_PLAIN, "No samples: its resident memory did not change.");
    else
        terminal_line(&notes, STYLE_PLAIN, "No samples: no Python ran.%s",
                      recorder->mode == MODE_CPU ? " To see what it waits for, add --mode wall." : "");
}

static bool record(Invocation *invocation, GError **error) {
    g_auto(Recorder) recorder = {0};
    g_autofree char *duration = NULL;
    gboolean children = FALSE;
    const GOptionEntry entries[] = {
        {"duration", 'd', 0, G_OPTION_ARG_STRING, &duration,
         "How long to record (default " DEFAULT_DURATION "; 0 until Ctrl-C)", "TIME"},
        {"children", 0, 0, G_OPTION_ARG_NONE, &children, "Add its descendants, present and future", NULL},
        G_OPTION_ENTRY_NULL,
    };
    pid_t pid;
    int64_t duration_us;
    if (!recorder_parse(&recorder, invocation, entries, error) || !command_pid(invocation, &pid, error) ||
        !parse_duration(duration ? duration : DEFAULT_DURATION, &duration_us, error))
        return false;
    g_auto(Descriptor) process = pidfd_open(pid, 0);
    if (!recorder_start(&recorder, invocation->socket_path, pid, children, error))
        return false;
    record_for(&recorder, process, duration_us);

    report(&recorder);
    return recorder_save(&recorder, error);
}

const Command record_command = {
    .name = "record",
    .arguments = "PID",
    .summary = "Record a running process: its CPU time, its waiting or its memory",
    .examples = "  smolder record 1234 --mode wall -o waiting.html\n"
                "  smolder record 1234 --mode memory --duration 5m -o growth.pb.gz\n"
                "  smolder record 1234 --children --frequency 999\n",
    .run = record,
};

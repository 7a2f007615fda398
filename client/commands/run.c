/* smolder run: profiles a command and its descendants from their first instant. */
#include "client/commands.h"
#include "client/live/calls.h"
#include "client/live/child.h"
#include "client/live/recorder.h"
#include "client/live/timings.h"
#include "client/live/user.h"
#include "include/text.h"

#include <sys/wait.h>

#define MAX_REPEAT 100000

typedef struct {
    Recorder recorder;
    char **command;
    int repeat;
    gboolean calls;
    int status; /* Of the last run, as waitpid gives it. */
} Run;

static bool parse(Run *run, Invocation *invocation, GError **error) {
    const GOptionEntry entries[] = {
        {"repeat", 0, 0, G_OPTION_ARG_INT, &run->repeat, "Run it this many times, and merge the profiles",
         "N"},
        {"calls", 0, 0, G_OPTION_ARG_NONE, &run->calls, "Count every call too, which slows the command",
         NULL},
        G_OPTION_ENTRY_NULL,
    };
    if (!recorder_parse(&run->recorder, invocation, entries, error))
        return false;
    /* The parser leaves the separator in if the command has options. */
    run->command = invocation->argv + 1 + (g_strcmp0(invocation->argv[1], "--") == 0);
    if (!run->command[0])
        return fail(error, ERROR_USAGE, "name a command after --, as in `smolder run -- python3 script.py`");
    if (run->repeat < 1 || run->repeat > MAX_REPEAT)
        return fail(error, ERROR_USAGE, "--repeat is from 1 to %d", MAX_REPEAT);
    run->recorder.merge_processes = run->repeat > 1;
    return true;
}

/* Adds each run's Usage to `usages`. A run that fails is the last. */
static bool run_repeatedly(Run *run, char **environment, GArray *usages, GError **error) {
    g_autoptr(Child) child = child_new(error);
    if (!child)
        return false;
    bool started = true;
    while (usages->len < (guint)run->repeat && child->status == 0 && !child->interrupted &&
           (started = child_start(child, run->command, environment, error))) {
        while (child->pid)
            if (recorder_wait(&run->recorder, child->signals, -1, -1))
                child_attend(child);
        g_array_append_val(usages, child->usage);
    }
    run->status = child->status;
    /* While signals are still held: one that was meant for the command must not cost the profile. */
    recorder_stop(&run->recorder);
    return started;
}

/* Arguments may hold secrets, so a saved profile is named after the script alone. */
static void set_title(Profile *profile, const char *program) {
    g_autofree char *name = g_path_get_basename(program);
    const char *script = profile->processes->len > 1 ? profile_process(profile, 1)->name : "";
    profile->title = profile_add_string(profile, *script ? script : name);
}

/* On standard error, as `time` does: standard output is the command's. */
static void report(const Run *run, const GArray *usages) {
    const Recorder *recorder = &run->recorder;
    const Profile *profile = recorder->profile;
    if (recorder->json) {
        g_autoptr(json_t) result = top_json(profile, &recorder->top);
        json_object_set_new(result, "runs", timings_json(usages));
        (void)json_dumpf(result, stderr, JSON_COMPACT | JSON_REAL_PRECISION(12));
        fputc('\n', stderr);
        return;
    }
    Terminal terminal = terminal_of(stderr);
    fputc('\n', stderr);
    if (WIFSIGNALED(run->status))
        terminal_line(&terminal, STYLE_YELLOW, "Ended by a signal: %s", g_strsignal(WTERMSIG(run->status)));
    if (usages->len < (guint)run->repeat)
        terminal_line(&terminal, STYLE_YELLOW, "Stopped after %u of %d runs", usages->len, run->repeat);
    timings_print(usages, &terminal);
    fputc('\n', stderr);
    if (profile->samples->len || profile->calls->len)
        top_print(profile, &recorder->top, &terminal);
    else
        terminal_line(&terminal, STYLE_YELLOW,
                      "No Python was seen: the command ran no CPython, or ran it too briefly to be sampled. "
                      "For a short one, add --frequency 999 or --repeat 20.");
}

static bool profile_command(Run *run, const char *socket_path, GError **error) {
    g_auto(GStrv) environment = user_environment();
    if (!recorder_start(&run->recorder, socket_path, 0, true, error))
        return false;
    g_autoptr(CallCounter) counter = run->calls ? call_counter_new(&environment, error) : NULL;
    g_autoptr(GArray) usages = g_array_new(FALSE, FALSE, sizeof(Usage));
    if ((run->calls && !counter) || !run_repeatedly(run, environment, usages, error))
        return false;
    if (counter)
        call_counter_collect(counter, run->recorder.profile);
    set_title(run->recorder.profile, run->command[0]);
    /* Nobody may be reading any more, as in `smolder run ... 2>&1 | head`; the files are still wanted. */
    (void)signal(SIGPIPE, SIG_IGN);
    report(run, usages);
    return recorder_save(&run->recorder, error);
}

static bool run_command_line(Invocation *invocation, GError **error) {
    Run run = {.repeat = 1};
    bool succeeded = parse(&run, invocation, error) && profile_command(&run, invocation->socket_path, error);
    recorder_clear(&run.recorder);
    if (run.status == 0)
        return succeeded;
    /* The command's failure counts for more than ours. */
    if (!succeeded) {
        g_autofree char *message = text_printable((*error)->message, strlen((*error)->message));
        fprintf(stderr, "smolder: %s\n", message);
        g_clear_error(error);
    }
    invocation->exit_status = child_pass_on(run.status);
    return true;
}

const Command run_command = {
    .name = "run",
    .arguments = "-- COMMAND...",
    .summary = "Run a command, and show where its Python spent the time",
    .examples = "  sudo smolder run -- python3 report.py\n"
                "  smolder run -o flame.html -o saved.pb.gz -- pytest -q\n"
                "  smolder run --mode wall -- python3 -m crawler\n"
                "  smolder run --calls -o counts.pstats -- python3 report.py\n",
    .run = run_command_line,
    .options_first = true,
};

/* smolder dump: prints what every thread and suspended task of a process is doing now. */
#include "client/commands.h"
#include "client/live/link.h"
#include "client/query.h"
#include "client/terminal/terminal.h"
#include "client/views/hiding.h"

typedef struct {
    const Profile *profile;
    const bool *shown; /* For each node. */
    bool all_frames;
} Dump;

static bool is_kernel(const Dump *dump, uint32_t node) {
    return profile_function(dump->profile, profile_node(dump->profile, node)->frame.function)->kind ==
           KIND_KERNEL;
}

/* Innermost first. Of the kernel's frames, that one says what a thread waits on, and the rest say little. */
static GArray *shown_frames(const Dump *dump, const ProfileSample *sample) {
    GArray *frames = g_array_new(FALSE, FALSE, sizeof(Frame));
    for (uint32_t node = sample->node; node != ROOT_NODE; node = profile_node(dump->profile, node)->parent)
        if (dump->shown[node] && (dump->all_frames || frames->len == 0 || !is_kernel(dump, node)))
            g_array_append_vals(frames, &profile_node(dump->profile, node)->frame, 1);
    return frames;
}

static const ProfileProcess *process_of(const Dump *dump) {
    return profile_process(dump->profile, dump->profile->processes->len - 1);
}

static json_t *frames_json(const Dump *dump, const ProfileSample *sample) {
    json_t *frames = json_array();
    g_autoptr(GArray) shown = shown_frames(dump, sample);
    for (guint i = 0; i < shown->len; i++) {
        Frame frame = g_array_index(shown, Frame, i);
        const Function *function = profile_function(dump->profile, frame.function);
        json_array_append_new(frames,
                              json_pack("{s:s, s:s, s:s, s:I, s:s}", "kind", KIND_NAMES[function->kind],
                                        "name", function->name, "file", function->file, "line",
                                        (json_int_t)frame.line, "object", function->object));
    }
    return frames;
}

/* The daemon ends the list with this mark when some tasks may be missing. */
static bool marks_missing_tasks(const Dump *dump, const ProfileSample *sample) {
    const Node *node = profile_node(dump->profile, sample->node);
    return profile_context(dump->profile, sample->context)->state == STATE_SUSPENDED_TASK &&
           node->parent == ROOT_NODE &&
           g_str_equal(profile_function(dump->profile, node->frame.function)->name, NAME_TRUNCATED);
}

static json_t *dump_json(const Dump *dump) {
    json_t *threads = json_array(), *tasks = json_array();
    bool tasks_cut_short = false;
    for (guint i = 0; i < dump->profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(dump->profile, i);
        if (marks_missing_tasks(dump, sample)) {
            tasks_cut_short = true;
            continue;
        }
        const SampleContext *thread = profile_context(dump->profile, sample->context);
        json_t *entry = json_pack("{s:s}", "name", thread->thread_name);
        if (thread->state != STATE_SUSPENDED_TASK)
            json_object_update_new(entry,
                                   json_pack("{s:i, s:s, s:s, s:b, s:b}", "id", thread->thread_id, "state",
                                             STATE_NAMES[thread->state], "system_call", thread->system_call,
                                             "holds_gil", (thread->flags & SAMPLE_HOLDS_GIL) != 0,
                                             "collecting", (thread->flags & SAMPLE_COLLECTING) != 0));
        json_object_set_new(entry, "frames", frames_json(dump, sample));
        json_array_append_new(thread->state == STATE_SUSPENDED_TASK ? tasks : threads, entry);
    }
    const ProfileProcess *process = process_of(dump);
    return json_pack("{s:i, s:s, s:s, s:o, s:o, s:b}", "pid", process->pid, "name", process->name, "python",
                     process->python, "threads", threads, "tasks", tasks, "tasks_cut_short", tasks_cut_short);
}

static void print_heading(const SampleContext *thread, const Terminal *terminal) {
    g_autoptr(GString) text = g_string_new("Task");
    if (thread->state != STATE_SUSPENDED_TASK)
        g_string_printf(text, "Thread %d", thread->thread_id);
    if (*thread->thread_name)
        g_string_append_printf(text, " \"%s\"", thread->thread_name);
    g_string_append_printf(text, ": %s", STATE_NAMES[thread->state]);
    if (*thread->system_call && thread->state != STATE_WAITING_FOR_GIL)
        g_string_append_printf(text, " in %s", thread->system_call);
    if (thread->flags & SAMPLE_COLLECTING)
        g_string_append(text, ", collecting garbage");
    terminal_write(terminal, STYLE_BOLD, text->str);
    if (thread->flags & SAMPLE_HOLDS_GIL)
        terminal_write(terminal, STYLE_YELLOW, ", holds the GIL");
    putchar('\n');
}

static void print_frame(const Dump *dump, Frame frame, const Terminal *terminal) {
    const Function *function = profile_function(dump->profile, frame.function);
    bool python = function->kind == KIND_PYTHON;
    fputs("    ", stdout);
    terminal_write(terminal, python ? STYLE_CYAN : STYLE_DIM, function->name);
    if (python)
        printf(" (%s:%u)", function->file, frame.line ? frame.line : function->first_line);
    else if (function->kind != KIND_MARKER)
        printf(" (%s)", function->kind == KIND_KERNEL ? "kernel" : function->object);
    putchar('\n');
}

static void print_dump(const Dump *dump) {
    Terminal terminal = terminal_of(stdout);
    const ProfileProcess *process = process_of(dump);
    printf("Process %d: %s, Python %s. Innermost call first.\n", process->pid, process->name,
           process->python);
    for (guint i = 0; i < dump->profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(dump->profile, i);
        putchar('\n');
        if (marks_missing_tasks(dump, sample)) {
            puts("There may be more tasks: the list was cut short.");
            continue;
        }
        print_heading(profile_context(dump->profile, sample->context), &terminal);
        g_autoptr(GArray) frames = shown_frames(dump, sample);
        for (guint depth = 0; depth < frames->len; depth++)
            print_frame(dump, g_array_index(frames, Frame, depth), &terminal);
    }
}

static Profile *ask_dump(const char *socket_path, pid_t pid, GError **error) {
    g_autoptr(Link) link = link_new(socket_path, pid, error);
    if (!link)
        return NULL;
    g_autoptr(Profile) profile = profile_new(MODE_WALL);
    g_autoptr(json_t) last =
        query_ask(link->connection, query_request("dump", &(Selector){.pid = pid}), profile, error);
    return last || link_explain(link, error) ? g_steal_pointer(&profile) : NULL;
}

static bool dump_process(Invocation *invocation, GError **error) {
    g_autofree char *frames = NULL;
    gboolean json = FALSE;
    const GOptionEntry entries[] = {
        {"frames", 0, 0, G_OPTION_ARG_STRING, &frames, "python, mixed (the default) or all", "WHICH"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON", NULL},
        G_OPTION_ENTRY_NULL,
    };
    View view = {0};
    pid_t pid;
    if (!command_parse(invocation, entries, error, NULL) || !command_pid(invocation, &pid, error) ||
        (frames && !view_set(&view, "frames", frames, error)))
        return false;
    g_autoptr(Profile) profile = ask_dump(invocation->socket_path, pid, error);
    if (!profile)
        return false;
    if (profile->samples->len == 0)
        return fail(error, ERROR_NOT_FOUND, "process %d has ended", pid);
    g_autofree bool *shown = hiding_shown_nodes(profile, view.frames);
    Dump dump = {profile, shown, view.frames == FRAMES_ALL};
    if (json)
        print_json(dump_json(&dump));
    else
        print_dump(&dump);
    return true;
}

const Command dump_command = {
    .name = "dump",
    .arguments = "PID",
    .summary = "Show what every thread of a process is doing now, without stopping it",
    .examples = "  smolder dump 1234\n"
                "  smolder dump 1234 --frames python\n"
                "  smolder dump 1234 --json | jq '.threads[] | select(.holds_gil)'\n",
    .run = dump_process,
};

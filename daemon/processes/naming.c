/* Gives a process its name, service, unit, container and pod. */
#include "daemon/processes/naming.h"

#include "daemon/processes/placement.h"
#include "daemon/processes/program_name.h"
#include "include/cleanup.h"
#include "include/text.h"

#include <fcntl.h>
#include <string.h>

#define MAX_PLACEMENTS 1024
#define MAX_PROGRAM_NAME_BYTES 255

struct Naming {
    Sampler *sampler;
    Deadline *deadline;
    GHashTable *placements; /* cgroup id -> Placement */
    Placement *nowhere;
};

Naming *naming_new(Sampler *sampler, Deadline *deadline) {
    Naming *naming = g_new(Naming, 1);
    *naming =
        (Naming){sampler, deadline, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)placement_free),
                 placement_new("")};
    return naming;
}

void naming_free(Naming *naming) {
    g_hash_table_unref(naming->placements);
    placement_free(naming->nowhere);
    g_free(naming);
}

/* What was read under its PID is this process's only if it has not ended or exec'd since. */
static bool is_still_there(const Naming *naming, const Process *process) {
    return sampler_follows(naming->sampler, process->id, process->info.key.started_ns, process->info.image);
}

typedef struct {
    pid_t pid;
    char *name;
} NameReading;

static void clear_name_reading(gpointer job) {
    g_free(((NameReading *)job)->name);
}

static void read_name(void *job) {
    NameReading *reading = job;
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", reading->pid);
    g_auto(Descriptor) file = open(path, O_RDONLY | O_CLOEXEC);
    char arguments[MAX_ARGUMENT_BYTES];
    ssize_t bytes = read(file, arguments, sizeof arguments);
    reading->name = bytes > 0 ? program_name_from_arguments(arguments, bytes) : NULL;
    explicit_bzero(arguments, sizeof arguments);
}

static char *find_script(Naming *naming, const Process *process, const struct process_record *record) {
    if (record->argument_bytes)
        return program_name_from_arguments(record->arguments,
                                           MIN(record->argument_bytes, MAX_ARGUMENT_BYTES));
    NameReading *reading = g_atomic_rc_box_new0(NameReading);
    reading->pid = process->info.key.pid;
    char *script = NULL;
    if (deadline_run_rationed(naming->deadline, record->account, read_name, reading, clear_name_reading) &&
        is_still_there(naming, process))
        script = g_steal_pointer(&reading->name);
    g_atomic_rc_box_release_full(reading, clear_name_reading);
    return script;
}

static char *find_name(Naming *naming, const Process *process, const struct process_record *record,
                       const Process *ancestor) {
    g_autofree char *script = find_script(naming, process, record);
    if (!script)
        return text_printable(record->name, strnlen(record->name, sizeof record->name));
    if (ancestor && g_str_equal(script, NAME_MULTIPROCESSING))
        return g_strdup(ancestor->info.name);
    return text_printable(script, strnlen(script, MAX_PROGRAM_NAME_BYTES));
}

/* Kept by cgroup, which also places processes that are gone by now. */
static const Placement *find_placement(Naming *naming, const Process *process, uint64_t cgroup) {
    Placement *placement = g_hash_table_lookup(naming->placements, GSIZE_TO_POINTER(cgroup));
    if (placement)
        return placement;
    g_autofree char *path = g_strdup_printf("/proc/%d/cgroup", process->info.key.pid), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !is_still_there(naming, process))
        return naming->nowhere;
    if (g_hash_table_size(naming->placements) == MAX_PLACEMENTS) {
        sampler_wake_for_new_processes(naming->sampler);
        g_hash_table_remove_all(naming->placements);
    }
    placement = placement_new(text);
    g_hash_table_insert(naming->placements, GSIZE_TO_POINTER(cgroup), placement);
    return placement;
}

static void forget_placement(Naming *naming, uint64_t cgroup) {
    sampler_controls(naming->sampler)->placed_cgroups[cgroup % PLACED_CGROUP_SLOTS] = 0;
    g_hash_table_remove(naming->placements, GSIZE_TO_POINTER(cgroup));
}

static void replace_text(char **field, const char *text) {
    g_free(*field);
    *field = g_strdup(text);
}

void naming_apply(Naming *naming, Process *process, const struct process_record *record,
                  const Process *parent, const Process *ancestor) {
    ProcessInfo *info = &process->info;
    if (!info->name)
        info->name = parent ? g_strdup(parent->info.name) : find_name(naming, process, record, ancestor);
    if (info->service && process->cgroup == record->cgroup)
        return;
    if (info->service) /* It may have moved already when its old cgroup was read from it. */
        forget_placement(naming, process->cgroup);
    process->cgroup = record->cgroup;
    const Placement *placement = find_placement(naming, process, record->cgroup);
    if (placement != naming->nowhere)
        sampler_controls(naming->sampler)->placed_cgroups[record->cgroup % PLACED_CGROUP_SLOTS] =
            record->cgroup;
    replace_text(&info->unit, placement->unit);
    replace_text(&info->container, placement->container);
    replace_text(&info->pod, placement->pod);
    replace_text(&info->service, *placement->service ? placement->service : info->name);
}

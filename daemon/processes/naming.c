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
    char arguments[4096];
    ssize_t bytes = read(file, arguments, sizeof arguments);
    reading->name = bytes > 0 ? program_name_from_arguments(arguments, bytes) : NULL;
    explicit_bzero(arguments, sizeof arguments);
}

static char *find_name(Naming *naming, const Process *process, const struct process_record *record,
                       const Process *ancestor) {
    NameReading *reading = g_atomic_rc_box_new0(NameReading);
    reading->pid = process->info.key.pid;
    bool found =
        deadline_run_rationed(naming->deadline, record->uid, read_name, reading, clear_name_reading) &&
        reading->name && is_still_there(naming, process);
    char *name = !found ? text_printable(record->name, strnlen(record->name, sizeof record->name))
                 : ancestor && g_str_equal(reading->name, NAME_MULTIPROCESSING)
                     ? g_strdup(ancestor->info.name)
                     : text_printable(reading->name, strnlen(reading->name, MAX_PROGRAM_NAME_BYTES));
    g_atomic_rc_box_release_full(reading, clear_name_reading);
    return name;
}

/* Kept by cgroup, which also places processes that are gone by now. */
static const Placement *find_placement(Naming *naming, const Process *process, uint64_t cgroup) {
    Placement *placement = g_hash_table_lookup(naming->placements, GSIZE_TO_POINTER(cgroup));
    if (placement)
        return placement;
    g_autofree char *path = g_strdup_printf("/proc/%d/cgroup", process->info.key.pid), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !is_still_there(naming, process))
        return naming->nowhere;
    if (g_hash_table_size(naming->placements) == MAX_PLACEMENTS)
        g_hash_table_remove_all(naming->placements);
    placement = placement_new(text);
    g_hash_table_insert(naming->placements, GSIZE_TO_POINTER(cgroup), placement);
    return placement;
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
    process->cgroup = record->cgroup;
    const Placement *placement = find_placement(naming, process, record->cgroup);
    replace_text(&info->unit, placement->unit);
    replace_text(&info->container, placement->container);
    replace_text(&info->pod, placement->pod);
    replace_text(&info->service, *placement->service ? placement->service : info->name);
}

/* The table of live Python processes. */
#include "daemon/processes/processes.h"

#include "daemon/clock.h"
#include "daemon/processes/naming.h"

#include <fnmatch.h>

/* Past this, code objects are forgotten, and the kernel side describes again those that still run. */
#define CODE_BUDGET_BYTES (8 << 20)
/* A program that makes code without pause cannot wait for the next tidying. It gets a share of this. */
#define CODE_LIMIT_BYTES (32 << 20)

struct Processes {
    Sampler *sampler;
    const SampleSink *sink;
    Files *files;
    Naming *naming;
    CodePool *code;
    GHashTable *by_id, *by_pid;
    char **include, **exclude;
    struct shares code_shares; /* Of what the pool has gained since the last tidying. */
    bool has_older_code, has_refused_code;
    uint64_t lost_exits;
};

#define FOR_EACH_PROCESS(processes, iterator, process)       \
    GHashTableIter iterator;                                 \
    g_hash_table_iter_init(&(iterator), (processes)->by_id); \
    for (Process * (process); g_hash_table_iter_next(&(iterator), NULL, (gpointer *)&(process));)

Processes *processes_new(Sampler *sampler, Deadline *deadline, FunctionTable *functions,
                         const SampleSink *sink) {
    Processes *processes = g_new(Processes, 1);
    *processes = (Processes){
        .sampler = sampler,
        .sink = sink,
        .files = files_new(sampler, deadline),
        .naming = naming_new(sampler, deadline),
        .code = code_pool_new(functions, deadline),
        .by_id = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)process_free),
        .by_pid = g_hash_table_new(NULL, NULL),
    };
    return processes;
}

void processes_free(Processes *processes) {
    g_hash_table_unref(processes->by_pid);
    g_hash_table_unref(processes->by_id);
    code_pool_free(processes->code);
    naming_free(processes->naming);
    files_free(processes->files);
    g_strfreev(processes->include);
    g_strfreev(processes->exclude);
    g_free(processes);
}

Process *processes_by_id(const Processes *processes, uint32_t id) {
    return g_hash_table_lookup(processes->by_id, GUINT_TO_POINTER(id));
}

Process *processes_by_pid(const Processes *processes, pid_t pid) {
    return g_hash_table_lookup(processes->by_pid, GINT_TO_POINTER(pid));
}

unsigned processes_count(const Processes *processes) {
    return g_hash_table_size(processes->by_id);
}

GArray *processes_in_recording(const Processes *processes, unsigned slot) {
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    FOR_EACH_PROCESS (processes, iterator, process)
        if (process->is_wanted && process->recordings >> slot & 1)
            g_array_append_val(pids, process->info.key.pid);
    return pids;
}

static bool matches_any(char **patterns, const ProcessInfo *info) {
    for (; patterns && *patterns; patterns++)
        if (fnmatch(*patterns, info->service, 0) == 0 || fnmatch(*patterns, info->name, 0) == 0 ||
            (*info->unit && fnmatch(*patterns, info->unit, 0) == 0))
            return true;
    return false;
}

static void report_end(const Processes *processes, Process *process, int64_t time_ns) {
    if (process->is_known)
        processes->sink->process_ended(processes->sink->self, &process->info, time_ns);
    process->is_known = false;
}

static void report(const Processes *processes, Process *process) {
    bool is_included =
        !processes->include || !*processes->include || matches_any(processes->include, &process->info);
    process->is_wanted = is_included && !matches_any(processes->exclude, &process->info);
    if (process->is_wanted) {
        process->is_known = true;
        processes->sink->process_seen(processes->sink->self, &process->info);
    } else {
        report_end(processes, process, boot_time_ns());
        sampler_ignore(processes->sampler, process->id);
    }
}

void processes_set_patterns(Processes *processes, const Settings *settings) {
    g_strfreev(processes->include);
    g_strfreev(processes->exclude);
    processes->include = g_strdupv(settings->include);
    processes->exclude = g_strdupv(settings->exclude);
    FOR_EACH_PROCESS (processes, iterator, process)
        if (process->is_wanted)
            report(processes, process);
}

/* Leaves it to the caller to take it out of `by_id`. */
static void retire(Processes *processes, Process *process, int64_t time_ns) {
    report_end(processes, process, time_ns);
    if (processes_by_pid(processes, process->info.key.pid) == process)
        g_hash_table_remove(processes->by_pid, GINT_TO_POINTER(process->info.key.pid));
}

void processes_take_exit(Processes *processes, const struct record_header *record) {
    Process *process = processes_by_id(processes, record->process);
    if (!process)
        return;
    retire(processes, process, (int64_t)record->time_ns);
    g_hash_table_remove(processes->by_id, GUINT_TO_POINTER(record->process));
}

static const Process *nearest_python_ancestor(const Processes *processes, const ProcessInfo *info) {
    for (size_t i = 0; i < info->ancestor_count; i++) {
        const Process *ancestor = processes_by_pid(processes, info->ancestors[i].pid);
        if (ancestor && ancestor->info.key.started_ns == info->ancestors[i].started_ns)
            return ancestor;
    }
    return NULL;
}

static bool judge_files(Processes *processes, const struct process_record *record) {
    bool found = false;
    for (size_t i = 0; i < record->mapping_count; i++)
        found |= files_python(processes->files, record, &record->mappings[i]) != NULL;
    return found;
}

bool processes_take_record(Processes *processes, const struct process_record *record, size_t bytes) {
    if (bytes != sizeof *record + record->mapping_count * sizeof *record->mappings)
        return false;
    if (record->interpreter == SAME_MAPPINGS) {
        Process *known = processes_by_id(processes, record->header.process);
        if (known) {
            process_update_facts(known, record);
            naming_apply(processes->naming, known, record, NULL, NULL);
            report(processes, known);
        }
        return false;
    }
    if (record->interpreter >= record->mapping_count)
        return judge_files(processes, record);
    const Python *python = files_python(processes->files, record, &record->mappings[record->interpreter]);
    if (!python)
        return false;

    Process *process = processes_by_id(processes, record->header.process);
    if (process && (process->info.key.started_ns != (int64_t)record->key.started_ns ||
                    process->info.image != record->image)) {
        processes_take_exit(processes, &record->header);
        process = NULL;
    }
    bool is_new = !process;
    if (is_new)
        process = process_new(record);
    const Process *parent =
        record->forked_from != process->id ? processes_by_id(processes, record->forked_from) : NULL;
    process_update_facts(process, record);
    process_update_mappings(process, record, python, processes->files, parent);
    naming_apply(processes->naming, process, record, parent,
                 nearest_python_ancestor(processes, &process->info));
    if (is_new) {
        g_hash_table_insert(processes->by_id, GUINT_TO_POINTER(process->id), process);
        g_hash_table_insert(processes->by_pid, GINT_TO_POINTER(process->info.key.pid), process);
    }
    report(processes, process);
    return false;
}

static void forget_code(Processes *processes) {
    sampler_controls(processes->sampler)->code_generation++;
    FOR_EACH_PROCESS (processes, iterator, process)
        process_age_code(process);
    processes->has_older_code = true;
    processes->has_refused_code = false;
}

void processes_take_code(Processes *processes, const struct code_record *record, size_t bytes) {
    Process *process = processes_by_id(processes, record->header.process);
    if (!process || bytes < sizeof *record)
        return;
    CodeOwner owner = {&process->python->interpreter.layout, process->info.key.pid, process->account};
    struct taker taker = {process->id, process->account};
    int64_t used_bytes = (int64_t)code_pool_bytes(processes->code);
    bool has_room = shares_allow(&processes->code_shares, taker, CODE_LIMIT_BYTES - used_bytes);
    Code *code = has_room ? code_from_record(processes->code, &owner, record, bytes) : NULL;
    shares_take(&processes->code_shares, taker, code_pool_bytes(processes->code) - used_bytes);
    processes->has_refused_code |= !has_room;
    process->lacks_something |= has_room && (!code || !code_has_lines(code));
    process_set_code(process, record->address, code);
}

static void find_lost_exits(Processes *processes) {
    FOR_EACH_PROCESS (processes, iterator, process)
        if (!sampler_follows(processes->sampler, process->id, process->info.key.started_ns,
                             process->info.image)) {
            retire(processes, process, boot_time_ns());
            g_hash_table_iter_remove(&iterator);
        }
}

/* At intervals that double, since some things never become readable. */
static void try_again(Processes *processes) {
    FOR_EACH_PROCESS (processes, iterator, process) {
        process->ticks_lacking += process->lacks_something;
        if (process->lacks_something && !(process->ticks_lacking & (process->ticks_lacking - 1))) {
            process->lacks_something = false;
            sampler_describe_again(processes->sampler, process->id);
        }
    }
}

void processes_tidy(Processes *processes) {
    try_again(processes);
    files_rest(processes->files);
    uint64_t lost_exits = sampler_counters(processes->sampler)->lost_exits;
    if (lost_exits != processes->lost_exits)
        find_lost_exits(processes);
    processes->lost_exits = lost_exits;

    processes->code_shares.round++;
    if (processes->has_older_code) {
        FOR_EACH_PROCESS (processes, iterator, process)
            process_drop_older_code(process);
        processes->has_older_code = false;
        code_pool_trim(processes->code);
        return;
    }
    if (code_pool_bytes(processes->code) > CODE_BUDGET_BYTES)
        code_pool_trim(processes->code);
    if (processes->has_refused_code || code_pool_bytes(processes->code) > CODE_BUDGET_BYTES)
        forget_code(processes);
}

void processes_trim(Processes *processes) {
    code_pool_trim(processes->code);
    g_autoptr(GHashTable) mapped = g_hash_table_new(NULL, NULL);
    FOR_EACH_PROCESS (processes, iterator, process) {
        size_t bytes;
        const Mapping *mappings = g_bytes_get_data(process->mappings, &bytes);
        for (size_t i = 0; i < bytes / sizeof *mappings; i++)
            g_hash_table_add(mapped, mappings[i].binary);
    }
    files_trim(processes->files, mapped);
}

void processes_leave_recording(Processes *processes, unsigned slot) {
    FOR_EACH_PROCESS (processes, iterator, process)
        process->recordings &= ~(1U << slot);
}

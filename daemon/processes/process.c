/* One live Python process. */
#include "daemon/processes/process.h"

#include <string.h>

G_STATIC_ASSERT(MAX_ANCESTORS == MAX_RECORDED_ANCESTORS);

static ProcessKey key_of(const struct process_key *key) {
    return (ProcessKey){(pid_t)key->pid, (int64_t)key->started_ns};
}

Process *process_new(const struct process_record *record) {
    Process *process = g_new0(Process, 1);
    process->id = record->header.process;
    process->code_stamp = mix(mix(0, record->header.time_ns), process->id);
    ProcessInfo *info = &process->info;
    *info = (ProcessInfo){
        .key = key_of(&record->key), .image = record->image, .uid = record->uid, .gid = record->gid};
    /* As they were at first: an orphan still counts among its first parent's children. */
    info->ancestor_count = MIN(record->ancestor_count, MAX_ANCESTORS);
    for (size_t i = 0; i < info->ancestor_count; i++)
        info->ancestors[i] = key_of(&record->ancestors[i]);
    return process;
}

void process_free(Process *process) {
    g_free(process->info.name);
    g_free(process->info.service);
    g_free(process->info.unit);
    g_free(process->info.container);
    g_free(process->info.pod);
    g_clear_pointer(&process->python, g_rc_box_release);
    g_clear_pointer(&process->mappings, g_bytes_unref);
    g_clear_pointer(&process->code, g_hash_table_unref);
    g_clear_pointer(&process->older_code, g_hash_table_unref);
    g_free(process);
}

static void set_python(Process *process, const Python *python, const Process *parent) {
    g_clear_pointer(&process->python, g_rc_box_release);
    bool is_parents = parent && memcmp(parent->python, python, sizeof *python) == 0; // NOLINT: copies of one
    process->python =
        is_parents ? g_rc_box_acquire(parent->python) : (Python *)g_rc_box_dup(sizeof *python, python);
    process->info.python = process->python->version;
    process->info.problem = process->python->problem;
}

static void set_mappings(Process *process, const struct process_record *record, Files *files,
                         const Process *parent) {
    Mapping *mappings = g_new(Mapping, record->mapping_count);
    for (size_t i = 0; i < record->mapping_count; i++) {
        const struct mapping_record *mapped = &record->mappings[i];
        bool is_missed = false;
        Binary *binary = files_binary(files, record, mapped, &is_missed);
        process->lacks_something |= is_missed;
        mappings[i] =
            (Mapping){mapped->start, mapped->end, binary_bias(binary, mapped->start, mapped->offset), binary};
    }
    g_autoptr(GBytes) own = g_bytes_new_take(mappings, record->mapping_count * sizeof *mappings);
    g_clear_pointer(&process->mappings, g_bytes_unref);
    process->mappings = g_bytes_ref(parent && g_bytes_equal(parent->mappings, own) ? parent->mappings : own);
}

void process_update_facts(Process *process, const struct process_record *record) {
    ProcessInfo *info = &process->info;
    info->restricted |= record->restricted || record->uid != info->uid || record->gid != info->gid;
    info->uid = record->uid;
    info->gid = record->gid;
    process->account = record->account;
    process->recordings = record->recordings;
}

void process_update_mappings(Process *process, const struct process_record *record, const Python *python,
                             Files *files, const Process *parent) {
    const struct mapping_record *mapping = &record->mappings[record->interpreter];
    process->bias = mapping->start - mapping->offset - python->interpreter.text_shift;
    set_python(process, python, parent);
    set_mappings(process, record, files, parent);
}

static guint hash_address(gconstpointer address) {
    return (guint)(GPOINTER_TO_SIZE(address) >> 4);
}

static void renew_code_stamp(Process *process) {
    process->code_stamp = mix(process->code_stamp, process->id);
}

void process_set_code(Process *process, uint64_t address, Code *code) {
    const Code *replaced = process_code(process, address);
    if (replaced && replaced != code)
        renew_code_stamp(process);
    if (!process->code)
        process->code = g_hash_table_new_full(hash_address, NULL, NULL, (GDestroyNotify)code_release);
    if (process->older_code)
        g_hash_table_remove(process->older_code, GSIZE_TO_POINTER(address));
    if (code)
        g_hash_table_insert(process->code, GSIZE_TO_POINTER(address), code);
    else
        g_hash_table_remove(process->code, GSIZE_TO_POINTER(address));
}

Code *process_code(const Process *process, uint64_t address) {
    Code *code = process->code ? g_hash_table_lookup(process->code, GSIZE_TO_POINTER(address)) : NULL;
    return code || !process->older_code ? code
                                        : g_hash_table_lookup(process->older_code, GSIZE_TO_POINTER(address));
}

void process_age_code(Process *process) {
    process_drop_older_code(process);
    process->older_code = g_steal_pointer(&process->code);
}

void process_drop_older_code(Process *process) {
    renew_code_stamp(process);
    g_clear_pointer(&process->older_code, g_hash_table_unref);
}

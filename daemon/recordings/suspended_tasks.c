/* Turns asyncio's suspended tasks into samples, a batch at a time. */
#include "daemon/recordings/suspended_tasks.h"

#include "daemon/clock.h"
#include "daemon/python/image.h"
#include "daemon/python/tasks.h"

#include <string.h>

/* The daemon does nothing else meanwhile, and holds the whole reply. */
#define MAX_TIME_NS (5 * NS_PER_SECOND)
#define MAX_FRAMES 1000000
#define MAX_TEXT_BYTES (64 << 20)

typedef struct {
    const Recording *recording;
    const Process *process;
    TaskReader *reader; /* A GAtomicRcBox. */
    CodePool *pool;
    GHashTable *codes; /* code_fields_hash -> Code, or NULL if it is unreadable. */
    GArray *stack;     /* Frame */
    int64_t began_ns;
    size_t frames, name_bytes;
} Listing;

/* The section is in the _asyncio extension, or in the interpreter if that is built in. */
static bool find_offsets(const Process *process, AsyncioOffsets *offsets) {
    size_t bytes;
    const Mapping *mappings = g_bytes_get_data(process->mappings, &bytes);
    for (size_t i = 0; i < bytes / sizeof *mappings; i++) {
        const ElfFile *file = binary_elf(mappings[i].binary);
        if (file && bytes_copy(elf_file_named_contents(file, ".AsyncioDebug"), 0, offsets, sizeof *offsets))
            return true;
    }
    return false;
}

static void clear_reader(gpointer reader) {
    task_reader_clear(reader);
}

static void find_rings(void *reader) {
    task_reader_find_rings(reader);
}

static void read_batch(void *reader) {
    task_reader_read_batch(reader);
}

static bool run_job(const Listing *listing, void (*job)(void *reader)) {
    return deadline_run(listing->recording->workshop->deadline, listing->process->account, job,
                        listing->reader, clear_reader);
}

static bool is_within_limits(const Listing *listing) {
    return listing->frames < MAX_FRAMES &&
           listing->name_bytes + code_pool_bytes(listing->pool) < MAX_TEXT_BYTES &&
           boot_time_ns() - listing->began_ns < MAX_TIME_NS;
}

static Code *find_code(Listing *listing, uint64_t address) {
    const Process *process = listing->process;
    CodeOwner owner = {&process->python->interpreter.layout, process->info.key.pid, process->account};
    const struct object_copy *object = g_hash_table_lookup(listing->reader->codes, GSIZE_TO_POINTER(address));
    gpointer key = GSIZE_TO_POINTER(code_fields_hash(owner.layout, object)), code = NULL;
    if (!g_hash_table_lookup_extended(listing->codes, key, NULL, &code) && is_within_limits(listing)) {
        struct code_record record = {.address = address, .object = *object};
        for (int i = 0; i < CODE_PART_COUNT; i++)
            record.parts[i].bytes = PART_MISSING;
        code = code_from_record(listing->pool, &owner, &record, sizeof record);
        g_hash_table_insert(listing->codes, key, code);
    }
    return code;
}

static void add_marker(Listing *listing, const char *name) {
    Frame marker = {function_table_marker(listing->recording->workshop->functions, name), 0};
    g_array_append_val(listing->stack, marker);
    listing->name_bytes += strlen(name);
}

static void emit_stack(Listing *listing, const char *name) {
    recording_emit(listing->recording, &(Sample){.process = &listing->process->info,
                                                 .time_ns = listing->began_ns,
                                                 .frames = &g_array_index(listing->stack, Frame, 0),
                                                 .depth = listing->stack->len,
                                                 .thread_name = name,
                                                 .state = STATE_SUSPENDED_TASK,
                                                 .system_call = ""});
    listing->frames += listing->stack->len;
    listing->name_bytes += strlen(name);
    g_array_set_size(listing->stack, 0);
}

static void emit_task(Listing *listing, const Task *task) {
    if (task->awaited_by) {
        g_autofree char *awaiters = g_strdup_printf("[awaited by %s]", task->awaited_by);
        add_marker(listing, awaiters);
    }
    for (guint i = 0; i < task->frames->len; i++) {
        const struct python_frame *read = &g_array_index(task->frames, struct python_frame, i);
        Code *code = find_code(listing, read->code & ~(uint64_t)FRAME_FLAGS);
        Frame frame;
        if (code && code_locate(code, read, &frame) == PLACE_FOUND)
            g_array_append_val(listing->stack, frame);
        else
            add_marker(listing, NAME_UNREADABLE);
    }
    if (task->is_cut || !task->frames->len)
        add_marker(listing, task->is_cut ? NAME_TRUNCATED : NAME_NO_STACK);
    emit_stack(listing, task->name);
}

/* Returns whether none is missing. */
static bool emit_tasks(Listing *listing) {
    const TaskReader *reader = listing->reader;
    if (!run_job(listing, find_rings))
        return false;
    while (task_reader_has_more(reader)) {
        if (!is_within_limits(listing) || !run_job(listing, read_batch))
            return false;
        for (guint i = 0; i < reader->tasks->len; i++)
            emit_task(listing, &g_array_index(reader->tasks, Task, i));
    }
    return !reader->is_cut_short;
}

void suspended_tasks_emit(const Recording *recording, const Process *process) {
    AsyncioOffsets offsets;
    if (process->python->interpreter.layout.version < PYTHON_VERSION(3, 14) ||
        !find_offsets(process, &offsets))
        return;
    Listing listing = {
        .recording = recording,
        .process = process,
        .reader = g_atomic_rc_box_new(TaskReader),
        .pool = code_pool_new(recording->workshop->functions, recording->workshop->deadline),
        .codes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)code_release),
        .stack = g_array_new(FALSE, FALSE, sizeof(Frame)),
        .began_ns = boot_time_ns(),
    };
    task_reader_init(listing.reader, process->info.key.pid, process->python, process->bias, &offsets);
    if (!emit_tasks(&listing)) {
        add_marker(&listing, NAME_TRUNCATED);
        emit_stack(&listing, "");
    }
    g_atomic_rc_box_release_full(listing.reader, clear_reader);
    g_hash_table_unref(listing.codes);
    code_pool_free(listing.pool);
    g_array_unref(listing.stack);
}

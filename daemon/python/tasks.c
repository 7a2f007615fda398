/* Reads asyncio's suspended tasks. Their loop may be running, so all is read twice and must agree. */
#include "daemon/python/tasks.h"

#include "include/text.h"

#include <inttypes.h>
#include <string.h>

#define ATTEMPTS 4
#define GROUP_TASKS 64
/* Small enough for a busy host to finish well within the deadline. */
#define READS_PER_BATCH 30000
#define MAX_AWAITER_SLOTS 32
#define WORD sizeof(uint64_t)

static void clear_task(gpointer data) {
    Task *task = data;
    g_free(task->name);
    g_free(task->awaited_by);
    g_clear_pointer(&task->frames, g_array_unref);
}

void task_reader_init(TaskReader *reader, pid_t pid, const Python *python, uint64_t bias,
                      const AsyncioOffsets *offsets) {
    *reader = (TaskReader){
        .offsets = *offsets,
        .rings = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .walked = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .listed = g_hash_table_new(NULL, NULL),
        .tasks = g_array_new(FALSE, FALSE, sizeof(Task)),
        .codes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    g_array_set_clear_func(reader->tasks, clear_task);
    heap_init(&reader->heap, pid, python, bias);
}

void task_reader_clear(TaskReader *reader) {
    heap_clear(&reader->heap);
    g_array_unref(reader->rings);
    g_array_unref(reader->walked);
    g_array_unref(reader->addresses);
    g_hash_table_unref(reader->listed);
    g_array_unref(reader->tasks);
    g_hash_table_unref(reader->codes);
}

/* A link of the ring that a thread or an interpreter keeps its tasks in. Zeros once the task is done. */
typedef struct {
    uint64_t next, previous;
} Node;

void task_reader_find_rings(TaskReader *reader) {
    Heap *heap = &reader->heap;
    const struct python_layout *layout = &heap->python.interpreter.layout;
    uint64_t interpreters[MAX_INTERPRETERS];
    heap_begin_job(heap);
    for (size_t i = 0, count = heap_interpreters(heap, interpreters); i < count; i++) {
        /* It inherits the tasks of threads that have ended. */
        uint64_t head = interpreters[i] + reader->offsets.interpreter_tasks;
        g_array_append_val(reader->rings, head);
        for (uint64_t thread = heap_word(heap, interpreters[i] + layout->interpreter_threads);
             thread && reader->rings->len <= MAX_THREADS;
             thread = heap_word(heap, thread + layout->thread_next)) {
            head = thread + reader->offsets.thread_tasks;
            g_array_append_val(reader->rings, head);
        }
    }
}

static uint64_t last_of(const GArray *addresses) {
    return g_array_index(addresses, uint64_t, addresses->len - 1);
}

static void finish_ring(TaskReader *reader) {
    for (GArray *walked = reader->walked; walked->len; g_array_set_size(walked, walked->len - 1)) {
        uint64_t task = last_of(walked) - reader->offsets.task_node;
        if (g_hash_table_add(reader->listed, GSIZE_TO_POINTER(task)))
            g_array_append_val(reader->addresses, task);
    }
    g_array_set_size(reader->rings, reader->rings->len - 1);
    reader->older = 0;
}

/* Goes from the newest task to the oldest, so that tasks that are made meanwhile cannot keep it going. When a
 * task ends under the walk, it takes a step back. */
static void step_along_ring(TaskReader *reader) {
    GArray *walked = reader->walked;
    uint64_t head = last_of(reader->rings), last = walked->len ? last_of(walked) : head;
    uint64_t older = reader->older ?: heap_word(&reader->heap, last + offsetof(Node, previous));
    Node node = {0};
    bool is_linked = heap_read(&reader->heap, older, &node, sizeof node) && node.next == last;
    reader->older = is_linked ? node.previous : 0;
    if (is_linked && older == head) {
        finish_ring(reader);
    } else if (is_linked ? reader->addresses->len + walked->len == MAX_TASKS
                         : (!older && last == head) || ++reader->setbacks > MAX_TASKS) {
        reader->is_cut_short = true;
        finish_ring(reader);
    } else if (is_linked) {
        g_array_append_val(walked, older);
    } else if (walked->len) {
        g_array_set_size(walked, walked->len - 1);
    }
}

/* A default name is kept as its number until someone asks for it. */
static char *read_name(Heap *heap, uint64_t name) {
    const uint64_t *of = heap->python.debug_offsets.of;
    if (!(heap_type_of(heap, name)->flags & TYPE_IS_INT)) {
        g_autofree char *text = heap_text(heap, name);
        return text ? text_printable(text, strlen(text)) : g_strdup("");
    }
    const unsigned count_shift = 3, digit_bits = 30;
    uint32_t digits[2] = {0};
    uint64_t count = heap_word(heap, name + of[DEBUG_LONG_TAG]) >> count_shift;
    if (count > G_N_ELEMENTS(digits) ||
        !heap_read(heap, name + of[DEBUG_LONG_DIGITS], digits, count * sizeof *digits))
        return g_strdup("");
    return g_strdup_printf("Task-%" PRIu64, (uint64_t)digits[1] << digit_bits | digits[0]);
}

static void add_awaiter(TaskReader *reader, uint64_t awaiter, GString *names) {
    if (!g_hash_table_contains(reader->listed, GSIZE_TO_POINTER(awaiter)))
        return;
    g_autofree char *name =
        read_name(&reader->heap, heap_word(&reader->heap, awaiter + reader->offsets.task_name));
    if (*name)
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
}

static char *read_awaiters(TaskReader *reader, uint64_t awaited_by, bool is_set) {
    Heap *heap = &reader->heap;
    const uint64_t *of = heap->python.debug_offsets.of;
    GString *names = g_string_new(NULL);
    if (is_set) {
        struct {
            uint64_t key, hash;
        } slots[MAX_AWAITER_SLOTS];
        uint64_t mask = heap_word(heap, awaited_by + of[DEBUG_SET_MASK]);
        size_t count = MIN(mask, MAX_AWAITER_SLOTS - 1) + 1;
        if (heap_read(heap, heap_word(heap, awaited_by + of[DEBUG_SET_TABLE]), slots, count * sizeof *slots))
            for (size_t i = 0; i < count; i++)
                add_awaiter(reader, slots[i].key, names);
        if (mask >= MAX_AWAITER_SLOTS)
            g_string_append(names, names->len ? " and others" : "other tasks");
    } else {
        add_awaiter(reader, awaited_by, names);
    }
    return g_string_free(names, !names->len);
}

static const struct object_copy *read_code(TaskReader *reader, uint64_t address) {
    const struct python_layout *layout = &reader->heap.python.interpreter.layout;
    struct object_copy *known = g_hash_table_lookup(reader->codes, GSIZE_TO_POINTER(address)), code = {0};
    if (!known && heap_read(&reader->heap, address, &code, layout->code_bytes) &&
        g_str_equal(heap_type_at(&reader->heap, FIELD(u64, &code, layout->object_type))->name, "code"))
        g_hash_table_insert(reader->codes, GSIZE_TO_POINTER(address), known = g_memdup2(&code, sizeof code));
    return known;
}

/* Adds the frame of a generator or coroutine and finds what it awaits, if anything. False unless it is at
 * rest. */
static bool add_frame(TaskReader *reader, uint64_t generator, GArray *frames, uint64_t *awaited) {
    Heap *heap = &reader->heap;
    const struct python_layout *layout = &heap->python.interpreter.layout;
    const uint64_t *of = heap->python.debug_offsets.of, at = of[DEBUG_GENERATOR_FRAME];
    GeneratorLayout states = generator_layout_of(&heap->python);
    struct object_copy copy = {0};
    if (!heap_read(heap, generator, &copy, MIN(at + of[DEBUG_FRAME_LOCALS], OBJECT_BYTES)))
        return false;
    int8_t state = (int8_t)copy.bytes[(uint8_t)of[DEBUG_GENERATOR_STATE]];
    uint64_t code = FIELD(u64, &copy, at + layout->frame_code) & ~(uint64_t)FRAME_FLAGS, origin = code;
    if (state < states.created || state > states.last_suspended || !read_code(reader, code))
        return false;
    /* Free-threaded builds run each thread on a copy of the bytecode. Copy 0 is the one in the object. */
    uint64_t bytecode_copy =
        layout->frame_bytecode_copy ? FIELD(u32, &copy, at + layout->frame_bytecode_copy) : 0;
    if (bytecode_copy)
        origin = heap_word(heap, heap_word(heap, code + layout->code_bytecode_copies) +
                                     (1 + bytecode_copy) * WORD) -
                 layout->code_bytecode;
    struct python_frame frame = {code | FRAME_OF_GENERATOR,
                                 (int32_t)(FIELD(u64, &copy, at + layout->frame_instruction) - origin), 0};
    g_array_append_val(frames, frame);
    uint64_t slot = FIELD(u64, &copy, at + of[DEBUG_FRAME_STACK_POINTER]) - states.awaited_depth * WORD;
    *awaited = state >= states.first_awaiting ? heap_word(heap, slot) & ~(uint64_t)FRAME_FLAGS : 0;
    return true;
}

/* Follows the awaits as far as a future, or anything else that has no frame. */
static bool read_chain(TaskReader *reader, uint64_t awaited, Task *task) {
    static const char *const WITH_FRAMES[] = {"coroutine", "generator", "async_generator", NULL};
    static const char *const WRAPPERS[] = {"coroutine_wrapper", "async_generator_asend",
                                           "async_generator_athrow", "anext_awaitable", NULL};
    Heap *heap = &reader->heap;
    for (unsigned step = 0; awaited && step < 2 * MAX_PYTHON_FRAMES; step++) {
        const char *type = heap_type_of(heap, awaited)->name;
        if (g_strv_contains(WRAPPERS, type))
            awaited = heap_word(heap, awaited + heap->objects.header_bytes);
        else if (!g_strv_contains(WITH_FRAMES, type))
            return *type;
        else if (!add_frame(reader, awaited, task->frames, &awaited))
            return false;
    }
    task->is_cut = awaited;
    return true;
}

/* Either neighbour may vouch for it: on a busy loop the newer one changes between any two reads. */
static bool is_in_a_ring(Heap *heap, const struct object_copy *task, uint64_t address, uint64_t node_at) {
    uint64_t older = FIELD(u64, task, node_at + offsetof(Node, previous));
    uint64_t newer = FIELD(u64, task, node_at + offsetof(Node, next));
    return heap_word(heap, older + offsetof(Node, next)) == address + node_at ||
           heap_word(heap, newer + offsetof(Node, previous)) == address + node_at;
}

/* False if the task is running or done. */
static bool read_task(TaskReader *reader, uint64_t address, Task *task) {
    const AsyncioOffsets *at = &reader->offsets;
    struct object_copy copy = {0};
    *task = (Task){.frames = g_array_new(FALSE, FALSE, sizeof(struct python_frame))};
    if (!heap_read(&reader->heap, address, &copy, MIN(at->task_bytes, OBJECT_BYTES)) ||
        copy.bytes[(uint8_t)at->task_is_task] != 1 ||
        !is_in_a_ring(&reader->heap, &copy, address, at->task_node) ||
        !read_chain(reader, FIELD(u64, &copy, at->task_coroutine), task))
        return false;
    task->name = read_name(&reader->heap, FIELD(u64, &copy, at->task_name));
    task->awaited_by = read_awaiters(reader, FIELD(u64, &copy, at->task_awaited_by),
                                     copy.bytes[(uint8_t)at->task_awaited_by_set]);
    return true;
}

static bool equal_tasks(const Task *one, const Task *other) {
    size_t bytes = one->frames->len * sizeof(struct python_frame);
    return g_str_equal(one->name, other->name) && g_strcmp0(one->awaited_by, other->awaited_by) == 0 &&
           one->frames->len == other->frames->len &&
           (!bytes || memcmp(one->frames->data, other->frames->data, bytes) == 0);
}

static void add_task(TaskReader *reader, uint64_t address) {
    Task last = {0};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        Task task;
        bool agrees = read_task(reader, address, &task) && last.name && equal_tasks(&task, &last);
        clear_task(&last);
        last = task;
        if (agrees) {
            g_array_append_val(reader->tasks, task);
            return;
        }
    }
    clear_task(&last);
}

/* Tasks that were made together mostly lie together. If their pages change, add_task takes over. */
static void add_group(TaskReader *reader) {
    guint before = reader->tasks->len;
    reader->next_group = MIN(reader->next + GROUP_TASKS, reader->addresses->len);
    heap_begin_snapshot(&reader->heap);
    for (guint i = reader->next; i < reader->next_group; i++) {
        Task task;
        if (read_task(reader, g_array_index(reader->addresses, uint64_t, i), &task))
            g_array_append_val(reader->tasks, task);
        else
            clear_task(&task);
    }
    if (heap_end_snapshot(&reader->heap) && reader->heap.reads_left >= 0)
        reader->next = reader->next_group;
    else
        g_array_set_size(reader->tasks, before);
}

bool task_reader_has_more(const TaskReader *reader) {
    return reader->rings->len || reader->next < reader->addresses->len;
}

void task_reader_read_batch(TaskReader *reader) {
    heap_begin_job(&reader->heap);
    g_array_set_size(reader->tasks, 0);
    g_hash_table_remove_all(reader->codes);
    int64_t enough = reader->heap.reads_left - READS_PER_BATCH;
    while (task_reader_has_more(reader) && reader->heap.reads_left > enough)
        if (reader->rings->len)
            step_along_ring(reader);
        else if (reader->next == reader->next_group)
            add_group(reader);
        else
            add_task(reader, g_array_index(reader->addresses, uint64_t, reader->next++));
}

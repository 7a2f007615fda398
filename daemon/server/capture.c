/* Turns live samples into profile replies. */
#include "daemon/server/capture.h"

#include <xxhash.h>

typedef struct {
    uint32_t node, context;
    uint64_t count, value;
} Count;

/* Names go into the reply at once. The tables that find them again are keyed by secretly seeded hashes. */
struct Capture {
    SampleSink sink;
    const FunctionTable *table;
    Viewer viewer;
    uint64_t seed;
    int64_t wall_offset_us; /* Read once, so that every part gives a process the same start. */
    char *first_name;

    ProfileReply *reply;
    GHashTable *functions, *stacks; /* By the table's numbers, so they expire with it. */
    GHashTable *processes, *contexts, *count_indexes;
    GArray *counts;
    GArray *last_stack; /* Frame, with the reply's functions. */
};

/* Each table holds the reply's index plus one. */
static bool find_index(GHashTable *table, uint64_t key, uint32_t *index) {
    *index = GPOINTER_TO_UINT(g_hash_table_lookup(table, GSIZE_TO_POINTER(key))) - 1;
    return *index != UINT32_MAX;
}

static uint32_t keep_index(GHashTable *table, uint64_t key, uint32_t index) {
    g_hash_table_insert(table, GSIZE_TO_POINTER(key), GUINT_TO_POINTER(index + 1));
    return index;
}

static uint64_t hash_text(const char *text, uint64_t seed) {
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

static uint32_t process_index(Capture *capture, const ProcessInfo *process) {
    uint64_t identity[] = {process->key.pid, process->key.started_ns, process->image}, key;
    key = XXH3_64bits_withSeed(identity, sizeof identity, capture->seed);
    uint32_t index;
    if (find_index(capture->processes, key, &index))
        return index;
    if (!capture->first_name)
        capture->first_name = g_strdup(process->name);
    return keep_index(capture->processes, key,
                      profile_reply_add_process(capture->reply, process,
                                                capture->wall_offset_us + process->key.started_ns / 1000));
}

static uint32_t context_index(Capture *capture, const Sample *sample) {
    uint32_t process = process_index(capture, sample->process), index;
    uint32_t numbers[] = {process, sample->thread_id, sample->flags, sample->state};
    uint64_t key = XXH3_64bits_withSeed(numbers, sizeof numbers, capture->seed);
    key = hash_text(sample->system_call, hash_text(sample->thread_name, key));
    return find_index(capture->contexts, key, &index)
               ? index
               : keep_index(capture->contexts, key,
                            profile_reply_add_context(capture->reply, process, sample));
}

static uint32_t stack_node(Capture *capture, const Sample *sample) {
    uint64_t key = XXH3_64bits_withSeed(sample->frames, sample->depth * sizeof(Frame), capture->seed);
    uint32_t node;
    if (find_index(capture->stacks, key, &node))
        return node;
    size_t shared = MIN(capture->last_stack->len, sample->depth);
    Frame *frames = (Frame *)(void *)g_array_set_size(capture->last_stack, sample->depth)->data;
    for (size_t i = 0; i < sample->depth; i++) {
        Frame frame = sample->frames[i];
        uint32_t number = frame.function;
        if (!find_index(capture->functions, number, &frame.function))
            frame.function = keep_index(
                capture->functions, number,
                profile_reply_add_function(capture->reply, function_table_get(capture->table, number)));
        if (i < shared && (frames[i].function != frame.function || frames[i].line != frame.line))
            shared = i;
        frames[i] = frame;
    }
    return keep_index(capture->stacks, key,
                      profile_reply_add_stack(capture->reply, frames, sample->depth, shared));
}

static void add_sample(void *self, const Sample *sample) {
    Capture *capture = self;
    if (!viewer_may_see_process(&capture->viewer, sample->process))
        return;
    Count added = {.node = stack_node(capture, sample), .context = context_index(capture, sample)};
    uint64_t key = (uint64_t)added.context << 32 | (added.node + added.context * 0x9e3779b1U);
    uint32_t index;
    /* Tasks can have the same name and the same stack, and a dump lists each. */
    if (sample->state == STATE_SUSPENDED_TASK || !find_index(capture->count_indexes, key, &index))
        index = keep_index(capture->count_indexes, key, g_array_append_val(capture->counts, added)->len - 1);
    g_array_index(capture->counts, Count, index).count += 1 + sample->repeats;
    g_array_index(capture->counts, Count, index).value += sample->value;
}

static void functions_expire(void *self) {
    Capture *capture = self;
    g_hash_table_remove_all(capture->functions);
    g_hash_table_remove_all(capture->stacks);
}

Capture *capture_new(const FunctionTable *functions, const Viewer *viewer) {
    Instant now = instant_now(0);
    Capture *capture = g_new(Capture, 1);
    *capture = (Capture){
        .sink = {.self = capture, .add_sample = add_sample, .functions_expire = functions_expire},
        .table = functions,
        .viewer = *viewer,
        .seed = (uint64_t)g_random_int() << 32 | g_random_int(),
        .wall_offset_us = now.wall_us - now.boot_us,
        .reply = profile_reply_new(),
        .functions = g_hash_table_new(NULL, NULL),
        .stacks = g_hash_table_new(NULL, NULL),
        .processes = g_hash_table_new(NULL, NULL),
        .contexts = g_hash_table_new(NULL, NULL),
        .count_indexes = g_hash_table_new(NULL, NULL),
        .counts = g_array_new(FALSE, FALSE, sizeof(Count)),
        .last_stack = g_array_new(FALSE, FALSE, sizeof(Frame)),
    };
    return capture;
}

void capture_free(Capture *capture) {
    g_free(capture->first_name);
    profile_reply_free(capture->reply);
    g_hash_table_unref(capture->functions);
    g_hash_table_unref(capture->stacks);
    g_hash_table_unref(capture->processes);
    g_hash_table_unref(capture->contexts);
    g_hash_table_unref(capture->count_indexes);
    g_array_unref(capture->counts);
    g_array_unref(capture->last_stack);
    g_free(capture);
}

const SampleSink *capture_sink(Capture *capture) {
    return &capture->sink;
}

GString *capture_take_line(Capture *capture, json_t *heading, bool packed) {
    g_autoptr(ProfileReply) reply = capture->reply;
    for (size_t i = 0; i < capture->counts->len; i++) {
        const Count *count = &g_array_index(capture->counts, Count, i);
        profile_reply_add_sample(reply, count->node, count->context, count->count, count->value);
    }
    capture->reply = profile_reply_new();
    functions_expire(capture);
    g_hash_table_remove_all(capture->processes);
    g_hash_table_remove_all(capture->contexts);
    g_hash_table_remove_all(capture->count_indexes);
    g_array_set_size(capture->counts, 0);
    g_array_set_size(capture->last_stack, 0);
    return profile_reply_line(reply, heading, packed);
}

const char *capture_first_name(const Capture *capture) {
    return capture->first_name;
}

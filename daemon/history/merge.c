/* Adds blocks up. Their stacks are sorted, so this is a merge sort that never compares a frame twice. */
#include "daemon/history/merge.h"

#include <string.h>

#define MAX_BATCH_BLOCKS 64
#define MAX_BATCH_BYTES (4 << 20)
#define LEFT_OUT UINT32_MAX

struct Merger {
    const BlockFilter *filter;
    GPtrArray *batch; /* Block; the sum so far comes first. */
    size_t batch_bytes;
    bool is_full, is_merged, damaged;
};

typedef struct {
    StackReader stacks;
    EntryReader entries;
    uint32_t *frame_map, *window_map, *context_map; /* To the sum's indexes. */
} Input;

/* A sorted sequence of stacks: one input, or the merge of two other streams. */
typedef struct Stream {
    Input *head;   /* Has the current stack; NULL at the end. */
    size_t shared; /* Frames in common with the stack that the consumer took last. */
    struct Stream *left, *right, *taken;
} Stream;

static void choose_side(Stream *stream) {
    Stream *left = stream->left, *right = stream->right;
    if (!left->head || !right->head) {
        stream->taken = left->head ? left : right;
    } else if (left->shared != right->shared) {
        stream->taken = left->shared > right->shared ? left : right;
    } else {
        const StackReader *one = &left->head->stacks, *other = &right->head->stacks;
        size_t at = left->shared, end = MIN(one->depth, other->depth);
        while (at < end && one->frames[at] == other->frames[at])
            at++;
        bool left_first = at < end ? one->frames[at] < other->frames[at] : one->depth <= other->depth;
        stream->taken = left_first ? left : right;
        (left_first ? right : left)->shared = at;
    }
    stream->head = stream->taken->head;
    stream->shared = stream->taken->shared;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of MAX_BATCH_BLOCKS.
static void advance(Stream *stream) {
    if (stream->left) {
        advance(stream->taken);
        choose_side(stream);
    } else if (stack_reader_next(&stream->head->stacks)) {
        stream->shared = stream->head->stacks.shared;
    } else {
        stream->head = NULL;
    }
}

/* Pairs neighbours until one stream is left, so that equal stacks come in the order of the inputs. */
static Stream *build_streams(Stream *streams, Input *inputs, size_t count) {
    Stream *level[MAX_BATCH_BLOCKS] = {0};
    for (size_t i = 0; i < count; i++) {
        *streams = (Stream){.head = &inputs[i]};
        advance(level[i] = streams++);
    }
    for (; count > 1; count = (count + 1) / 2) {
        for (size_t i = 0; i + 1 < count; i += 2) {
            *streams = (Stream){.left = level[i], .right = level[i + 1]};
            choose_side(level[i / 2] = streams++);
        }
        if (count % 2)
            level[count / 2] = level[count - 1];
    }
    return level[0];
}

static void unite_frames(Block *sum, const Block *block) {
    size_t old_count = sum->frames->len, new_count = block->frames->len, count = 0;
    GArray *united = g_array_set_size(g_array_new(FALSE, FALSE, sizeof(BlockFrame)), old_count + new_count);
    for (size_t i = 0, j = 0; i < old_count || j < new_count;) {
        int order = i == old_count   ? 1
                    : j == new_count ? -1
                                     : block_frame_compare(block_frame(sum, i), block_frame(block, j));
        g_array_index(united, BlockFrame, count++) =
            order <= 0 ? *block_frame(sum, i) : *block_frame(block, j);
        i += order <= 0;
        j += order >= 0;
    }
    g_array_unref(sum->frames);
    sum->frames = g_array_set_size(united, count);
}

static uint32_t *map_frames(const Block *sum, const Block *block) {
    uint32_t *map = g_new(uint32_t, block->frames->len);
    for (uint32_t i = 0, at = 0; i < block->frames->len; i++) {
        while (block_frame_compare(block_frame(sum, at), block_frame(block, i)))
            at++;
        map[i] = at;
    }
    return map;
}

/* Windows that count as one get the id of the last of them that the inputs have. With a later id, samples
 * would move into the origin's next block, or past the place that a query has reached. */
static uint32_t *map_windows(Block *sum, const Block *block, const BlockFilter *filter) {
    uint32_t *map = g_new(uint32_t, block->windows->len);
    int64_t last_group = sum->windows->len ? filter_window(filter, block_last_window(sum)->id) : 0;
    for (size_t i = 0; i < block->windows->len; i++) {
        int64_t id = block_window(block, i)->id, group = filter_window(filter, id);
        if (group > last_group)
            g_array_append_vals(sum->windows, &(BlockWindow){0}, 1);
        last_group = MAX(last_group, group);
        if (group)
            block_last_window(sum)->id = MAX(block_last_window(sum)->id, id);
        map[i] = group ? sum->windows->len - 1 : LEFT_OUT;
    }
    return map;
}

static guint hash_context(gconstpointer key) {
    const BlockContext *context = key;
    return (guint)context->process + context->thread_id;
}

static gboolean equal_contexts(gconstpointer one_key, gconstpointer other_key) {
    const BlockContext *one = one_key, *other = other_key;
    return one->process == other->process && one->thread_id == other->thread_id &&
           g_str_equal(one->thread_name, other->thread_name);
}

static uint32_t intern_context(Block *sum, GHashTable *indexes, BlockContext context) {
    if (sum->contexts->len >= MAX_THREAD_CONTEXTS && !g_hash_table_contains(indexes, &context))
        context = (BlockContext){.process = context.process, .thread_name = ""};
    gpointer index;
    if (g_hash_table_lookup_extended(indexes, &context, NULL, &index))
        return GPOINTER_TO_UINT(index);
    context.thread_name = g_string_chunk_insert_const(sum->thread_names, context.thread_name);
    context.usage = (Usage){0};
    g_hash_table_insert(indexes, g_memdup2(&context, sizeof context), GUINT_TO_POINTER(sum->contexts->len));
    return g_array_append_val(sum->contexts, context)->len - 1;
}

static uint32_t *map_contexts(Block *sum, GHashTable *indexes, const Block *block,
                              const BlockFilter *filter) {
    uint32_t *map = g_new(uint32_t, block->contexts->len);
    for (size_t i = 0; i < block->contexts->len; i++) {
        BlockContext context = *block_context(block, i);
        map[i] = filter_context(filter, &context) ? intern_context(sum, indexes, context) : LEFT_OUT;
    }
    return map;
}

static void copy_entries(BlockWriter *writer, Input *input) {
    if (!entry_reader_next_stack(&input->entries))
        byte_cursor_fail(&input->entries.bytes);
    for (BlockEntry entry; entry_reader_next(&input->entries, &entry);) {
        entry.window = input->window_map[entry.window];
        entry.context = input->context_map[entry.context];
        if (entry.window != LEFT_OUT && entry.context != LEFT_OUT)
            block_writer_add_entry(writer, &entry);
    }
}

static void write_stacks(Block *sum, Stream *stream) {
    g_auto(BlockWriter) writer;
    block_writer_init(&writer, sum);
    uint32_t frames[MAX_STACK_FRAMES];
    size_t shared = 0; /* With the last stack that was written, which the filter may have put far back. */
    while (stream->head) {
        const StackReader *stack = &stream->head->stacks;
        size_t depth = stack->depth;
        shared = MIN(shared, stream->shared);
        memcpy(frames + shared, stack->frames + shared, (depth - shared) * sizeof *frames);
        do {
            copy_entries(&writer, stream->head);
            advance(stream);
        } while (stream->head && stream->shared == depth && stream->head->stacks.depth == depth);
        if (block_writer_add_stack(&writer, frames, depth, shared))
            shared = depth;
    }
}

static void merge_batch(Merger *merger) {
    size_t count = merger->batch->len;
    Block **blocks = (Block **)merger->batch->pdata;
    Block *sum = block_new(blocks[count - 1]->period_ns);
    for (size_t i = 0; i < count; i++)
        unite_frames(sum, blocks[i]);

    g_autoptr(GHashTable) contexts = g_hash_table_new_full(hash_context, equal_contexts, g_free, NULL);
    g_autofree Input *inputs = g_new(Input, count);
    for (size_t i = 0; i < count; i++) {
        Input *input = &inputs[i];
        const Block *block = blocks[i];
        input->frame_map = map_frames(sum, block);
        input->window_map = map_windows(sum, block, merger->filter);
        input->context_map = map_contexts(sum, contexts, block, merger->filter);
        input->entries = entry_reader(block, block->entries->len ? block->entries : block->totals);
        stack_reader_init(&input->stacks, block, input->frame_map);
    }
    Stream streams[2 * MAX_BATCH_BLOCKS];
    write_stacks(sum, build_streams(streams, inputs, count));
    for (Input *input = inputs; input < inputs + count; input++) {
        merger->damaged |= input->stacks.bytes.failed || input->entries.bytes.failed;
        g_free(input->frame_map);
        g_free(input->window_map);
        g_free(input->context_map);
    }

    g_ptr_array_set_size(merger->batch, 0);
    g_ptr_array_add(merger->batch, sum);
    merger->batch_bytes = block_bytes(sum);
    merger->is_full = merger->batch_bytes >= FULL_BLOCK_BYTES;
    merger->is_merged = true;
}

Merger *merger_new(const BlockFilter *filter) {
    Merger *merger = g_new0(Merger, 1);
    merger->filter = filter;
    merger->batch = g_ptr_array_new_with_free_func((GDestroyNotify)block_unref);
    return merger;
}

void merger_free(Merger *merger) {
    g_ptr_array_unref(merger->batch);
    g_free(merger);
}

void merger_add(Merger *merger, Block *block) {
    g_ptr_array_add(merger->batch, block);
    merger->batch_bytes += block_bytes(block);
    merger->is_merged = false;
    if (merger->batch->len == MAX_BATCH_BLOCKS || merger->batch_bytes >= MAX_BATCH_BYTES)
        merge_batch(merger);
}

bool merger_is_full(const Merger *merger) {
    return merger->is_full;
}

Block *merger_finish(Merger *merger) {
    if (!merger->is_merged)
        merge_batch(merger);
    return merger->damaged ? NULL : block_ref(merger->batch->pdata[0]);
}

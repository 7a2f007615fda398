/* Adds up the selected blocks, origin by origin, into the parts of a profile reply. */
#include "daemon/history/merge.h"
#include "daemon/server/query.h"

/* A step ends at whichever comes first. */
#define STEP_READ_BYTES (64 << 20)
#define STEP_REPLY_BYTES (1 << 20)
#define NOT_ADDED UINT32_MAX

/* Copies blocks into one reply, with only the functions and contexts that their samples use. */
typedef struct {
    Selection *selection;
    ProfileReply *reply;
    GHashTable *functions; /* id -> the reply's index */
    /* Of the present block. */
    const Block *block;
    GHashTable *processes; /* id -> the reply's index */
    Frame *frames;
    uint32_t *contexts; /* By context and flags. */
} Copier;

static Frame copy_frame(Copier *copier, uint32_t index) {
    Frame *frame = &copier->frames[index];
    if (frame->function != NOT_ADDED)
        return *frame;
    const BlockFrame *stored = block_frame(copier->block, index);
    gpointer key = ID_TO_POINTER(stored->function), added;
    if (!g_hash_table_lookup_extended(copier->functions, key, NULL, &added)) {
        Function function = selection_find_function(copier->selection, stored->function);
        added = GUINT_TO_POINTER(profile_reply_add_function(copier->reply, &function));
        g_hash_table_insert(copier->functions, key, added);
    }
    return *frame = (Frame){GPOINTER_TO_UINT(added), stored->line};
}

static uint32_t copy_context(Copier *copier, const BlockEntry *entry) {
    uint32_t *index = &copier->contexts[(size_t)entry->context * FLAG_COMBINATIONS + entry->flags];
    if (*index != NOT_ADDED)
        return *index;
    const BlockContext *context = block_context(copier->block, entry->context);
    gpointer key = ID_TO_POINTER(context->process), process;
    if (!g_hash_table_lookup_extended(copier->processes, key, NULL, &process)) {
        g_autoptr(ProcessRecord) record = selection_find_process(copier->selection, context->process);
        process =
            GUINT_TO_POINTER(profile_reply_add_process(copier->reply, &record->info, record->started_us));
        g_hash_table_insert(copier->processes, key, process);
    }
    Sample thread = {
        .thread_id = (pid_t)context->thread_id, .thread_name = context->thread_name, .flags = entry->flags};
    return *index = profile_reply_add_context(copier->reply, GPOINTER_TO_UINT(process), &thread);
}

static void *new_not_added(size_t bytes) {
    return memset(g_malloc(bytes + 1), 0xff, bytes);
}

static void copy_block(Copier *copier, const Block *block) {
    g_autoptr(GHashTable) processes = copier->processes = g_hash_table_new(NULL, NULL);
    g_autofree Frame *frames = copier->frames = new_not_added(block->frames->len * sizeof(Frame));
    g_autofree uint32_t *contexts = copier->contexts =
        new_not_added(sizeof(uint32_t) * FLAG_COMBINATIONS * block->contexts->len);
    (void)processes, (void)frames, (void)contexts;
    copier->block = block;

    StackReader stacks;
    stack_reader_init(&stacks, block, NULL);
    EntryReader entries = entry_reader(block, block->entries);
    Frame stack[MAX_STACK_FRAMES];
    while (stack_reader_next(&stacks) && entry_reader_next_stack(&entries)) {
        for (size_t i = stacks.shared; i < stacks.depth; i++)
            stack[i] = copy_frame(copier, stacks.frames[i]);
        uint32_t node = profile_reply_add_stack(copier->reply, stack, stacks.depth, stacks.shared);
        for (BlockEntry entry; entry_reader_next(&entries, &entry);)
            profile_reply_add_sample(copier->reply, node, copy_context(copier, &entry), entry.count,
                                     entry.cpu_ns);
    }
}

bool profile_query(Selection *selection, ProfileReply *reply, int64_t *period_ns) {
    g_autoptr(GHashTable) functions = g_hash_table_new(NULL, NULL);
    Copier copier = {.selection = selection, .reply = reply, .functions = functions};
    size_t read_bytes = 0;
    while (selection_origin(selection) && profile_reply_bytes(reply) < STEP_REPLY_BYTES &&
           read_bytes < STEP_READ_BYTES) {
        g_autoptr(Merger) merger = merger_new(&selection->filter);
        size_t read_before = read_bytes;
        bool has_more = true;
        while (has_more && !merger_is_full(merger) && read_bytes < STEP_READ_BYTES) {
            Block *block = selection_next_block(selection, LOAD_STACKS);
            has_more = block != NULL;
            if (block) {
                read_bytes += block_bytes(block);
                merger_add(merger, block);
            }
        }
        g_autoptr(Block) sum = read_bytes > read_before ? merger_finish(merger) : NULL;
        if (sum) {
            *period_ns = (int64_t)sum->period_ns;
            copy_block(&copier, sum);
        } else if (read_bytes > read_before) {
            selection_set_damaged(selection);
        }
        if (!has_more)
            selection_next_origin(selection);
    }
    return selection_origin(selection) != NULL;
}

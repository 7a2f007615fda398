/* Collects the samples of the open window, and sorts them into one block an origin. */
#include "daemon/history/tally.h"

#include <string.h>
#include <wchar.h>
#include <xxhash.h>

#define FULL_AT_FRAMES_HELD (1 << 18)
#define FULL_AT_DISTINCT_FRAMES (1 << 15)
#define FULL_AT_SAMPLES (1 << 16)
#define FIRST_SLOT_BITS 8
#define MAX_INSERTION_SORT 16

/* Numbers 64-bit keys in the order in which they come. GHashTable takes ten times as long. */
typedef struct {
    uint64_t key;
    uint32_t number_plus_one;
} Slot;

typedef struct {
    Slot *slots;
    unsigned bits;
    uint32_t count;
    uint64_t multiplier; /* Random, so that no program can choose keys that collide. */
} Numbering;

typedef struct {
    uint32_t start, depth; /* In stack_frames. */
} Stack;

typedef struct {
    ProcessRecord *const *record;
    uint32_t thread_id;
    const char *thread_name;
    uint32_t number;
} Context;

typedef struct {
    uint32_t stack;
    uint32_t context : 30, flags : 2;
    uint64_t cpu_ns;
} Tick;

struct Tally {
    const FunctionTable *functions;
    GArray *function_ids; /* By the table's number; 0 until it is needed. */
    uint32_t generation;

    uint64_t seed;
    Numbering frame_numbers, stack_numbers;
    GArray *frames;       /* Frame, each once. */
    GArray *stack_frames; /* Indexes of `frames`. */
    GArray *stacks, *ticks;
    GPtrArray *contexts;
    GHashTable *context_set;
    GStringChunk *thread_names;
};

static inline Slot *find_slot(const Numbering *numbering, uint64_t key) {
    size_t mask = ((size_t)1 << numbering->bits) - 1;
    size_t at = ((key ^ key >> 29) * numbering->multiplier) >> (64 - numbering->bits);
    while (numbering->slots[at].key != key && numbering->slots[at].number_plus_one)
        at = (at + 1) & mask;
    return &numbering->slots[at];
}

/* Keeps the table at most half full after `more` new keys. */
static void reserve_slots(Numbering *numbering, size_t more) {
    size_t old_size = numbering->slots ? (size_t)1 << numbering->bits : 0;
    if (2 * (numbering->count + more) <= old_size)
        return;
    g_autofree Slot *old = numbering->slots;
    numbering->bits = MAX(g_bit_storage(2 * (numbering->count + more)), FIRST_SLOT_BITS);
    numbering->slots = g_new0(Slot, (size_t)1 << numbering->bits);
    for (size_t i = 0; i < old_size; i++)
        if (old[i].number_plus_one)
            *find_slot(numbering, old[i].key) = old[i];
}

static void clear_numbering(Numbering *numbering) {
    size_t expected = numbering->count;
    g_clear_pointer(&numbering->slots, g_free);
    numbering->count = 0;
    reserve_slots(numbering, expected);
}

static guint hash_context(gconstpointer key) {
    const Context *context = key;
    return GPOINTER_TO_UINT(context->record) + context->thread_id;
}

static gboolean equal_contexts(gconstpointer one_key, gconstpointer other_key) {
    const Context *one = one_key, *other = other_key;
    return one->record == other->record && one->thread_id == other->thread_id &&
           g_str_equal(one->thread_name, other->thread_name);
}

static uint64_t random_odd_number(void) {
    return (uint64_t)g_random_int() << 32 | g_random_int() | 1;
}

Tally *tally_new(const FunctionTable *functions) {
    Tally *tally = g_new0(Tally, 1);
    tally->functions = functions;
    tally->function_ids = g_array_new(FALSE, TRUE, sizeof(int64_t));
    tally->seed = random_odd_number();
    tally->frame_numbers.multiplier = tally->stack_numbers.multiplier = random_odd_number();
    tally->frames = g_array_new(FALSE, FALSE, sizeof(Frame));
    tally->stack_frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    tally->stacks = g_array_new(FALSE, FALSE, sizeof(Stack));
    tally->ticks = g_array_new(FALSE, FALSE, sizeof(Tick));
    tally->contexts = g_ptr_array_new_with_free_func(g_free);
    tally->context_set = g_hash_table_new(hash_context, equal_contexts);
    tally->thread_names = g_string_chunk_new(1024);
    return tally;
}

void tally_free(Tally *tally) {
    g_array_unref(tally->function_ids);
    g_free(tally->frame_numbers.slots);
    g_free(tally->stack_numbers.slots);
    g_array_unref(tally->frames);
    g_array_unref(tally->stack_frames);
    g_array_unref(tally->stacks);
    g_array_unref(tally->ticks);
    g_ptr_array_unref(tally->contexts);
    g_hash_table_unref(tally->context_set);
    g_string_chunk_free(tally->thread_names);
    g_free(tally);
}

void tally_clear(Tally *tally) {
    clear_numbering(&tally->frame_numbers);
    clear_numbering(&tally->stack_numbers);
    g_array_set_size(tally->frames, 0);
    g_array_set_size(tally->stack_frames, 0);
    g_array_set_size(tally->stacks, 0);
    g_array_set_size(tally->ticks, 0);
    g_hash_table_remove_all(tally->context_set);
    g_ptr_array_set_size(tally->contexts, 0);
    g_string_chunk_clear(tally->thread_names);
}

static void append_stack(Tally *tally, const Frame *frames, size_t depth) {
    Stack stack = {.start = tally->stack_frames->len, .depth = depth};
    g_array_append_val(tally->stacks, stack);
    g_array_set_size(tally->stack_frames, stack.start + depth);
    uint32_t *numbers = &g_array_index(tally->stack_frames, uint32_t, stack.start);
    reserve_slots(&tally->frame_numbers, depth);
    Numbering numbering = tally->frame_numbers; /* A copy stays in registers. */
    for (size_t i = 0; i < depth; i++) {
        uint64_t key = (uint64_t)frames[i].line << 32 | frames[i].function;
        Slot *slot = find_slot(&numbering, key);
        if (G_UNLIKELY(!slot->number_plus_one)) {
            *slot = (Slot){key, ++tally->frame_numbers.count};
            g_array_append_val(tally->frames, frames[i]);
        }
        numbers[i] = slot->number_plus_one - 1;
    }
}

/* A stack is known by its secretly seeded hash. A window has at most 2^16, so two collide once in 2^33 full
 * windows, which is thousands of years. */
static uint32_t number_stack(Tally *tally, const Sample *sample) {
    uint64_t key = XXH3_64bits_withSeed(sample->frames, sample->depth * sizeof(Frame), tally->seed);
    reserve_slots(&tally->stack_numbers, 1);
    Slot *slot = find_slot(&tally->stack_numbers, key);
    if (!slot->number_plus_one) {
        *slot = (Slot){key, ++tally->stack_numbers.count};
        append_stack(tally, sample->frames, sample->depth);
    }
    return slot->number_plus_one - 1;
}

static uint32_t number_context(Tally *tally, Context context) {
    const Context *known = g_hash_table_lookup(tally->context_set, &context);
    if (!known && tally->contexts->len >= MAX_THREAD_CONTEXTS) {
        context = (Context){.record = context.record, .thread_name = ""};
        known = g_hash_table_lookup(tally->context_set, &context);
    }
    if (known)
        return known->number;
    context.thread_name = g_string_chunk_insert(tally->thread_names, context.thread_name);
    context.number = tally->contexts->len;
    g_ptr_array_add(tally->contexts, g_memdup2(&context, sizeof context));
    g_hash_table_add(tally->context_set, tally->contexts->pdata[context.number]);
    return context.number;
}

void tally_add(Tally *tally, ProcessRecord *const *record, const Sample *sample) {
    Context context = {record, sample->thread_id, sample->thread_name ? sample->thread_name : "", 0};
    Tick tick = {
        .stack = number_stack(tally, sample),
        .context = number_context(tally, context),
        .flags = sample->flags & STORED_FLAGS,
        .cpu_ns = sample->value,
    };
    g_array_append_val(tally->ticks, tick);
}

bool tally_is_full(const Tally *tally) {
    return tally->stack_frames->len >= FULL_AT_FRAMES_HELD || tally->frames->len >= FULL_AT_DISTINCT_FRAMES ||
           tally->ticks->len >= FULL_AT_SAMPLES;
}

/* The tally in sorted order. A frame's or a stack's rank is its place in that order. */
typedef struct {
    BlockFrame frame;
    uint32_t number, function_number;
} RankedFrame;

typedef struct {
    const uint32_t *frames; /* Ranks. */
    uint32_t depth, number;
} RankedStack;

typedef struct {
    const Tally *tally;
    Window *window;
    RankedFrame *frames;
    RankedStack *stacks;
    uint32_t *stack_frames, *stack_ranks;
    uint32_t *context_parts, *context_indexes; /* By number: which block, and where in it. */
} Ranking;

static int64_t cached_function_id(Tally *tally, uint32_t number) {
    if (tally->generation != function_table_generation(tally->functions)) {
        tally->generation = function_table_generation(tally->functions);
        g_array_set_size(tally->function_ids, 0);
    }
    if (number >= tally->function_ids->len)
        g_array_set_size(tally->function_ids, function_table_size(tally->functions));
    int64_t *id = &g_array_index(tally->function_ids, int64_t, number);
    if (!*id)
        *id = function_id(function_table_get(tally->functions, number));
    return *id;
}

static int compare_frames(const void *one, const void *other) {
    return block_frame_compare(one, other);
}

/* Ids are hashes, so their top bits spread the frames evenly, and few share a bucket. */
static void sort_frames(const RankedFrame *from, RankedFrame *to, size_t count) {
    unsigned bits = g_bit_storage(count), shift = ID_BITS - bits;
    size_t bucket_count = ((size_t)1 << bits) + 1;
    g_autofree uint32_t *starts = g_new0(uint32_t, bucket_count + 1);
    for (size_t i = 0; i < count; i++)
        starts[(from[i].frame.function >> shift) + 1]++;
    for (size_t bucket = 0; bucket < bucket_count; bucket++)
        starts[bucket + 1] += starts[bucket];
    for (size_t i = 0; i < count; i++)
        to[starts[from[i].frame.function >> shift]++] = from[i];
    for (size_t bucket = 0, start = 0; bucket < bucket_count; start = starts[bucket++]) {
        if (starts[bucket] - start > MAX_INSERTION_SORT)
            qsort(to + start, starts[bucket] - start, sizeof *to, compare_frames);
    }
    for (size_t i = 1; i < count; i++) {
        RankedFrame moved = to[i];
        size_t at = i;
        for (; at > 0 && block_frame_compare(&to[at - 1].frame, &moved.frame) > 0; at--)
            to[at] = to[at - 1];
        to[at] = moved;
    }
}

static void rank_frames(Ranking *ranking, Tally *tally) {
    size_t count = tally->frames->len;
    g_autofree RankedFrame *unsorted = g_new(RankedFrame, count);
    for (size_t i = 0; i < count; i++) {
        Frame frame = g_array_index(tally->frames, Frame, i);
        unsorted[i] =
            (RankedFrame){{cached_function_id(tally, frame.function), frame.line}, i, frame.function};
    }
    ranking->frames = g_new(RankedFrame, count);
    sort_frames(unsorted, ranking->frames, count);

    g_autofree uint32_t *ranks = g_new(uint32_t, count);
    for (size_t rank = 0; rank < count; rank++)
        ranks[ranking->frames[rank].number] = rank;
    size_t held = tally->stack_frames->len;
    const uint32_t *numbers = &g_array_index(tally->stack_frames, uint32_t, 0);
    uint32_t *stack_frames = ranking->stack_frames = g_new(uint32_t, held);
    for (size_t i = 0; i < held; i++)
        stack_frames[i] = ranks[numbers[i]];
}

static void copy_names(const Ranking *ranking) {
    Window *window = ranking->window;
    for (size_t rank = 0; rank < ranking->tally->frames->len; rank++) {
        const RankedFrame *ranked = &ranking->frames[rank];
        if (rank && ranked->frame.function == ranked[-1].frame.function)
            continue;
        NamedFunction named = {ranked->frame.function,
                               *function_table_get(ranking->tally->functions, ranked->function_number)};
        const char **texts[] = {&named.function.name, &named.function.file, &named.function.object};
        for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
            size_t length = strlen(*texts[i]);
            *texts[i] = length ? g_string_chunk_insert_len(window->names, *texts[i], (gssize)length) : "";
            window->bytes += length;
        }
        g_array_append_val(window->functions, named);
        window->bytes += sizeof named;
    }
}

G_STATIC_ASSERT(sizeof(wchar_t) == sizeof(uint32_t));

static int compare_stacks(const void *one_element, const void *other_element) {
    const RankedStack *one = one_element, *other = other_element;
    int order =
        wmemcmp((const wchar_t *)one->frames, (const wchar_t *)other->frames, MIN(one->depth, other->depth));
    return order ? order : (int)one->depth - (int)other->depth;
}

static void rank_stacks(Ranking *ranking) {
    const GArray *stacks = ranking->tally->stacks;
    ranking->stacks = g_new(RankedStack, stacks->len);
    for (size_t i = 0; i < stacks->len; i++) {
        Stack stack = g_array_index(stacks, Stack, i);
        ranking->stacks[i] = (RankedStack){ranking->stack_frames + stack.start, stack.depth, i};
    }
    qsort(ranking->stacks, stacks->len, sizeof(RankedStack), compare_stacks);
    ranking->stack_ranks = g_new(uint32_t, stacks->len);
    for (size_t rank = 0; rank < stacks->len; rank++)
        ranking->stack_ranks[ranking->stacks[rank].number] = rank;
}

static int compare_origins(gconstpointer one_element, gconstpointer other_element) {
    int64_t one = (*(*(Context *const *)one_element)->record)->origin;
    int64_t other = (*(*(Context *const *)other_element)->record)->origin;
    return (one > other) - (one < other);
}

/* Gives each origin a block with its window and its contexts. */
static void start_blocks(Ranking *ranking) {
    const Tally *tally = ranking->tally;
    GArray *parts = ranking->window->parts;
    g_autoptr(GPtrArray) contexts = g_ptr_array_new();
    g_ptr_array_extend(contexts, tally->contexts, NULL, NULL);
    g_ptr_array_sort(contexts, compare_origins);
    ranking->context_parts = g_new(uint32_t, contexts->len);
    ranking->context_indexes = g_new(uint32_t, contexts->len);
    WindowPart part = {0};
    for (size_t i = 0; i < contexts->len; i++) {
        const Context *context = contexts->pdata[i];
        ProcessRecord *record = *context->record;
        if (!part.record || part.record->origin != record->origin) {
            uint64_t period_ns = g_array_index(tally->ticks, Tick, tally->ticks->len - 1).cpu_ns;
            part = (WindowPart){process_record_ref(record), block_new(period_ns)};
            g_array_append_vals(part.block->windows, &(BlockWindow){.id = ranking->window->id}, 1);
            g_array_append_val(parts, part);
        }
        ranking->context_parts[context->number] = parts->len - 1;
        ranking->context_indexes[context->number] = part.block->contexts->len;
        BlockContext added = {.process = record->id, .thread_id = context->thread_id};
        added.thread_name = g_string_chunk_insert(part.block->thread_names, context->thread_name);
        g_array_append_val(part.block->contexts, added);
    }
}

/* A stable counting sort, by block or by the stack's rank. */
static void sort_ticks(const Ranking *ranking, const Tick *from, Tick *to, bool by_block) {
    size_t count = ranking->tally->ticks->len;
    size_t key_count = by_block ? ranking->window->parts->len : ranking->tally->stacks->len;
    const uint32_t *keys = by_block ? ranking->context_parts : ranking->stack_ranks;
    g_autofree uint32_t *starts = g_new0(uint32_t, key_count + 1);
    for (size_t i = 0; i < count; i++)
        // NOLINTNEXTLINE(*.ArraySubscript): the analyzer cannot tell that a sort fills all of `to`.
        starts[keys[by_block ? from[i].context : from[i].stack] + 1]++;
    for (size_t key = 0; key < key_count; key++)
        starts[key + 1] += starts[key];
    for (size_t i = 0; i < count; i++)
        to[starts[keys[by_block ? from[i].context : from[i].stack]]++] = from[i];
}

static const RankedStack *stack_of(const Ranking *ranking, const Tick *tick) {
    return &ranking->stacks[ranking->stack_ranks[tick->stack]];
}

/* Gives the block the frames that its ticks use, and sets their indexes by rank. */
static void choose_frames(const Ranking *ranking, Block *block, const Tick *ticks, const Tick *end,
                          uint32_t *indexes) {
    size_t count = ranking->tally->frames->len;
    bool uses_all = ranking->window->parts->len == 1;
    g_autofree char *used = memset(g_malloc(count), uses_all, count);
    for (const Tick *tick = ticks; tick < end && !uses_all; tick++) {
        if (tick > ticks && tick->stack == tick[-1].stack)
            continue;
        RankedStack stack = *stack_of(ranking, tick);
        for (size_t i = 0; i < stack.depth; i++)
            used[stack.frames[i]] = true;
    }
    for (const char *at = used; (at = memchr(at, true, used + count - at)); at++) {
        indexes[at - used] = block->frames->len;
        g_array_append_val(block->frames, ranking->frames[at - used].frame);
    }
}

static void write_block(const Ranking *ranking, Block *block, const Tick *tick, const Tick *end,
                        const uint32_t *indexes) {
    g_auto(BlockWriter) writer;
    block_writer_init(&writer, block);
    uint32_t frames[MAX_STACK_FRAMES];
    for (RankedStack before = {0}; tick < end;) {
        RankedStack stack = *stack_of(ranking, tick);
        for (; tick < end && tick->stack == stack.number; tick++)
            block_writer_add_entry(&writer, &(BlockEntry){.context = ranking->context_indexes[tick->context],
                                                          .flags = tick->flags,
                                                          .count = 1,
                                                          .cpu_ns = tick->cpu_ns});
        size_t shared = 0;
        while (shared < MIN(before.depth, stack.depth) && before.frames[shared] == stack.frames[shared])
            shared++;
        for (size_t i = shared; i < stack.depth; i++)
            frames[i] = indexes[stack.frames[i]];
        block_writer_add_stack(&writer, frames, stack.depth, shared);
        before = stack;
    }
}

static void write_blocks(const Ranking *ranking) {
    size_t count = ranking->tally->ticks->len;
    g_autofree Tick *by_stack = g_new(Tick, count);
    g_autofree Tick *ticks = g_new0(Tick, count);
    sort_ticks(ranking, &g_array_index(ranking->tally->ticks, Tick, 0), by_stack, false);
    sort_ticks(ranking, by_stack, ticks, true);
    g_autofree uint32_t *indexes = g_new(uint32_t, ranking->tally->frames->len);
    for (const Tick *start = ticks, *end = ticks; start < ticks + count; start = end) {
        uint32_t part = ranking->context_parts[start->context];
        while (end < ticks + count && ranking->context_parts[end->context] == part)
            end++;
        Block *block = g_array_index(ranking->window->parts, WindowPart, part).block;
        choose_frames(ranking, block, start, end, indexes);
        write_block(ranking, block, start, end, indexes);
        ranking->window->bytes += block_bytes(block);
    }
}

void tally_fill(Tally *tally, Window *window) {
    window->samples = tally->ticks->len;
    if (!window->samples)
        return;
    Ranking ranking = {.tally = tally, .window = window};
    rank_frames(&ranking, tally);
    copy_names(&ranking);
    rank_stacks(&ranking);
    start_blocks(&ranking);
    write_blocks(&ranking);
    g_free(ranking.frames);
    g_free(ranking.stacks);
    g_free(ranking.stack_frames);
    g_free(ranking.stack_ranks);
    g_free(ranking.context_parts);
    g_free(ranking.context_indexes);
}

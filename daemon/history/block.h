/* A block: the samples of one origin over one or more windows, with each stack once and in sorted order.
 * docs/history.md gives its bytes. A finished block is never changed, so threads can share it. */
#pragma once

#include "daemon/sample.h"
#include "include/varint.h"

/* The flags that history keeps. */
#define STORED_FLAGS (SAMPLE_HOLDS_GIL | SAMPLE_COLLECTING)
#define FLAG_COMBINATIONS 4
/* Past this many contexts, further threads count as their process: churn must not grow history. */
#define MAX_THREAD_CONTEXTS 4096

/* Sums are unsigned, so that those of a damaged block merely wrap. */
typedef struct {
    uint64_t samples, cpu_ns, gil_ns, collecting_ns;
} Usage;

static inline void usage_add_samples(Usage *usage, uint64_t count, uint64_t cpu_ns, SampleFlags flags) {
    usage->samples += count;
    usage->cpu_ns += cpu_ns;
    usage->gil_ns += flags & SAMPLE_HOLDS_GIL ? cpu_ns : 0;
    usage->collecting_ns += flags & SAMPLE_COLLECTING ? cpu_ns : 0;
}

static inline void usage_add(Usage *usage, const Usage *more) {
    usage->samples += more->samples;
    usage->cpu_ns += more->cpu_ns;
    usage->gil_ns += more->gil_ns;
    usage->collecting_ns += more->collecting_ns;
}

typedef struct {
    int64_t id;
    uint64_t cpu_ns;
} BlockWindow;

typedef struct {
    int64_t process; /* Its id; 0 for several. */
    uint32_t thread_id;
    const char *thread_name;
    Usage usage;
} BlockContext;

typedef struct {
    int64_t function; /* Its id. */
    uint32_t line;
} BlockFrame;

/* Samples of one stack. `window` and `context` index the block's tables. */
typedef struct {
    uint32_t window, context;
    SampleFlags flags;
    uint64_t count, cpu_ns;
} BlockEntry;

/* In the order of the store's columns: the head is read most often, and the entries least. */
typedef enum {
    COLUMN_HEAD,
    COLUMN_FRAMES,
    COLUMN_STACKS,
    COLUMN_TOTALS,
    COLUMN_ENTRIES,
    COLUMN_COUNT,
} BlockColumn;

typedef struct {
    uint64_t period_ns;
    GArray *windows;  /* BlockWindow, ascending. */
    GArray *contexts; /* BlockContext */
    GArray *frames;   /* BlockFrame, ascending. */
    GStringChunk *thread_names;
    /* Encoded, one item a stack; empty if the column was not loaded. */
    GString *stacks, *totals, *entries;
} Block;

Block *block_new(uint64_t period_ns);
Block *block_ref(Block *block);
void block_unref(Block *block);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Block, block_unref)

/* What it takes in memory. */
size_t block_bytes(const Block *block);

static inline BlockWindow *block_window(const Block *block, size_t index) {
    return &g_array_index(block->windows, BlockWindow, index);
}

static inline BlockWindow *block_last_window(const Block *block) {
    return block_window(block, block->windows->len - 1);
}

static inline BlockContext *block_context(const Block *block, size_t index) {
    return &g_array_index(block->contexts, BlockContext, index);
}

static inline BlockFrame *block_frame(const Block *block, size_t index) {
    return &g_array_index(block->frames, BlockFrame, index);
}

static inline int block_frame_compare(const BlockFrame *one, const BlockFrame *other) {
    if (one->function != other->function)
        return one->function < other->function ? -1 : 1;
    return (one->line > other->line) - (one->line < other->line);
}

/* Fills a block whose windows and contexts are all there: the entries of a stack, then the stack. */
typedef struct {
    Block *block;
    GArray *entries;
    uint32_t *latest; /* By context and flags: the entry that the next such one may be added to. */
} BlockWriter;

void block_writer_init(BlockWriter *writer, Block *block);
void block_writer_clear(BlockWriter *writer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BlockWriter, block_writer_clear)
void block_writer_add_entry(BlockWriter *writer, const BlockEntry *entry);
/* The first `shared` frames, and no more, are those of the stack before. A stack without entries is left
 * out, and gives false. */
bool block_writer_add_stack(BlockWriter *writer, const uint32_t *frames, size_t depth, size_t shared);

/* Reads the entries or the totals, stack by stack. A total's window and context are 0. */
typedef struct {
    const Block *block;
    ByteCursor bytes;
    uint64_t left;
    uint32_t window;
} EntryReader;

EntryReader entry_reader(const Block *block, const GString *column);
bool entry_reader_next_stack(EntryReader *reader);

static inline bool entry_reader_next(EntryReader *reader, BlockEntry *entry) {
    if (!reader->left)
        return false;
    reader->left--;
    ByteCursor *bytes = &reader->bytes;
    entry->window = reader->window += (uint32_t)varint_read(bytes);
    entry->context = varint_read_below(bytes, reader->block->contexts->len);
    uint64_t packed = varint_read(bytes);
    entry->flags = packed & STORED_FLAGS;
    entry->count = (packed >> 3) + 1;
    uint64_t zigzag = packed & 4 ? varint_read(bytes) : 0;
    entry->cpu_ns = entry->count * reader->block->period_ns + ((zigzag >> 1) ^ -(zigzag & 1));
    if (entry->window >= reader->block->windows->len)
        byte_cursor_fail(bytes);
    return !bytes->failed;
}

typedef struct {
    const Block *block;
    ByteCursor bytes;
    const uint32_t *frame_map; /* If not NULL, what to give in place of each frame's index. */
    size_t depth, shared;
    uint32_t frames[MAX_STACK_FRAMES];
} StackReader;

void stack_reader_init(StackReader *reader, const Block *block, const uint32_t *frame_map);
/* False at the end, and for a damaged block, which sets bytes.failed. */
bool stack_reader_next(StackReader *reader);

/* One column as it is stored. */
GBytes *block_pack(const Block *block, BlockColumn column);
/* False if the bytes are damaged. */
bool block_unpack(Block *block, BlockColumn column, const void *bytes, size_t length);
/* The same for a column that is not compressed. Takes over `bytes`. */
bool block_decode(Block *block, BlockColumn column, GString *bytes);

/* Writes and reads the bytes of a block. */
#include "daemon/history/block.h"

#include "include/text.h"

#include <string.h>
#include <zstd.h>

/* Far above any column that this release writes. */
#define MAX_COLUMN_BYTES (64 << 20)
#define MAX_THREAD_NAME_BYTES 4096
/* A single window is merged within minutes, so it only needs the checksum. */
#define WINDOW_COMPRESSION (-20)
#define MERGED_COMPRESSION 1

Block *block_new(uint64_t period_ns) {
    Block *block = g_atomic_rc_box_new0(Block);
    block->period_ns = period_ns;
    block->windows = g_array_new(FALSE, FALSE, sizeof(BlockWindow));
    block->contexts = g_array_new(FALSE, FALSE, sizeof(BlockContext));
    block->frames = g_array_new(FALSE, FALSE, sizeof(BlockFrame));
    block->thread_names = g_string_chunk_new(64);
    block->stacks = g_string_new(NULL);
    block->totals = g_string_new(NULL);
    block->entries = g_string_new(NULL);
    return block;
}

Block *block_ref(Block *block) {
    return g_atomic_rc_box_acquire(block);
}

static void clear_block(gpointer data) {
    Block *block = data;
    g_array_unref(block->windows);
    g_array_unref(block->contexts);
    g_array_unref(block->frames);
    g_string_chunk_free(block->thread_names);
    g_string_free(block->stacks, TRUE);
    g_string_free(block->totals, TRUE);
    g_string_free(block->entries, TRUE);
}

void block_unref(Block *block) {
    g_atomic_rc_box_release_full(block, clear_block);
}

size_t block_bytes(const Block *block) {
    return block->windows->len * sizeof(BlockWindow) + block->contexts->len * sizeof(BlockContext) +
           block->frames->len * sizeof(BlockFrame) + block->stacks->len + block->totals->len +
           block->entries->len;
}

void block_writer_init(BlockWriter *writer, Block *block) {
    writer->block = block;
    writer->entries = g_array_new(FALSE, FALSE, sizeof(BlockEntry));
    writer->latest = g_new0(uint32_t, (size_t)block->contexts->len * FLAG_COMBINATIONS);
}

void block_writer_clear(BlockWriter *writer) {
    g_array_unref(writer->entries);
    g_free(writer->latest);
}

void block_writer_add_entry(BlockWriter *writer, const BlockEntry *entry) {
    block_window(writer->block, entry->window)->cpu_ns += entry->cpu_ns;
    usage_add_samples(&block_context(writer->block, entry->context)->usage, entry->count, entry->cpu_ns,
                      entry->flags);
    uint32_t *latest = &writer->latest[(size_t)entry->context * FLAG_COMBINATIONS + entry->flags];
    if (*latest < writer->entries->len) {
        BlockEntry *other = &g_array_index(writer->entries, BlockEntry, *latest);
        if (other->window == entry->window && other->context == entry->context &&
            other->flags == entry->flags) {
            other->count += entry->count;
            other->cpu_ns += entry->cpu_ns;
            return;
        }
    }
    *latest = writer->entries->len;
    g_array_append_vals(writer->entries, entry, 1);
}

static void append_entries(GString *column, const BlockEntry *entries, size_t count, uint64_t period_ns) {
    uint8_t *at = varint_write(varint_reserve(column, 1 + 4 * count), count);
    uint32_t window = 0;
    for (const BlockEntry *entry = entries; entry < entries + count; entry++) {
        uint64_t rest = entry->cpu_ns - entry->count * period_ns;
        at = varint_write(at, entry->window - window);
        at = varint_write(at, entry->context);
        at = varint_write(at, (entry->count - 1) << 3 | (rest ? 4 : 0) | entry->flags);
        if (rest)
            at = varint_write(at, (rest << 1) ^ -(rest >> 63));
        window = entry->window;
    }
    varint_commit(column, at);
}

static void append_totals(Block *block, const BlockEntry *entries, size_t count) {
    BlockEntry totals[FLAG_COMBINATIONS];
    size_t total_count = 0;
    for (const BlockEntry *entry = entries; entry < entries + count; entry++) {
        BlockEntry *total = totals;
        while (total < totals + total_count && total->flags != entry->flags)
            total++;
        if (total == totals + total_count)
            totals[total_count++] = (BlockEntry){.flags = entry->flags};
        total->count += entry->count;
        total->cpu_ns += entry->cpu_ns;
    }
    append_entries(block->totals, totals, total_count, block->period_ns);
}

bool block_writer_add_stack(BlockWriter *writer, const uint32_t *frames, size_t depth, size_t shared) {
    if (!writer->entries->len)
        return false;
    Block *block = writer->block;
    uint8_t *at = varint_reserve(block->stacks, 2 + depth - shared);
    at = varint_write(varint_write(at, shared), depth - shared);
    for (size_t i = shared; i < depth; i++)
        at = varint_write(at, frames[i]);
    varint_commit(block->stacks, at);

    const BlockEntry *entries = &g_array_index(writer->entries, BlockEntry, 0);
    append_entries(block->entries, entries, writer->entries->len, block->period_ns);
    append_totals(block, entries, writer->entries->len);
    g_array_set_size(writer->entries, 0);
    return true;
}

EntryReader entry_reader(const Block *block, const GString *column) {
    return (EntryReader){.block = block, .bytes = byte_cursor(column->str, column->len)};
}

bool entry_reader_next_stack(EntryReader *reader) {
    if (!byte_cursor_left(&reader->bytes))
        return false;
    reader->window = 0;
    reader->left = varint_read(&reader->bytes);
    return !reader->bytes.failed;
}

void stack_reader_init(StackReader *reader, const Block *block, const uint32_t *frame_map) {
    reader->block = block;
    reader->bytes = byte_cursor(block->stacks->str, block->stacks->len);
    reader->frame_map = frame_map;
    reader->depth = reader->shared = 0;
}

bool stack_reader_next(StackReader *reader) {
    ByteCursor bytes = reader->bytes;
    if (!byte_cursor_left(&bytes))
        return false;
    size_t shared = varint_read_below(&bytes, reader->depth + 1);
    size_t depth = shared + varint_read_below(&bytes, MAX_STACK_FRAMES + 1 - shared);
    size_t frame_count = reader->block->frames->len;
    if (depth == 0 || frame_count == 0)
        byte_cursor_fail(&bytes);
    for (size_t i = shared; i < depth && !bytes.failed; i++) {
        uint32_t frame = varint_read_below(&bytes, frame_count);
        reader->frames[i] = reader->frame_map ? reader->frame_map[frame] : frame;
    }
    reader->shared = shared;
    reader->depth = depth;
    reader->bytes = bytes;
    return !bytes.failed;
}

static GString *encode_head(const Block *block) {
    GString *bytes = g_string_new(NULL);
    varint_append(bytes, block->period_ns);
    varint_append(bytes, block->windows->len);
    for (size_t i = 0; i < block->windows->len; i++) {
        varint_append(bytes, block_window(block, i)->id - (i ? block_window(block, i - 1)->id : 0));
        varint_append(bytes, block_window(block, i)->cpu_ns);
    }
    for (size_t i = 0; i < block->contexts->len; i++) {
        const BlockContext *context = block_context(block, i);
        const Usage *usage = &context->usage;
        uint64_t fields[] = {
            context->process,     context->thread_id,          usage->samples, usage->cpu_ns, usage->gil_ns,
            usage->collecting_ns, strlen(context->thread_name)};
        for (size_t field = 0; field < G_N_ELEMENTS(fields); field++)
            varint_append(bytes, fields[field]);
        g_string_append(bytes, context->thread_name);
    }
    return bytes;
}

static bool decode_head(Block *block, ByteCursor bytes) {
    block->period_ns = varint_read(&bytes);
    BlockWindow window = {0};
    for (uint64_t left = varint_read(&bytes); left && !bytes.failed; left--) {
        window.id += (int64_t)varint_read_below(&bytes, INT64_MAX - window.id);
        window.cpu_ns = varint_read(&bytes);
        g_array_append_val(block->windows, window);
    }
    while (byte_cursor_left(&bytes)) {
        BlockContext context;
        context.process = (int64_t)varint_read(&bytes);
        context.thread_id = varint_read(&bytes);
        context.usage.samples = varint_read(&bytes);
        context.usage.cpu_ns = varint_read(&bytes);
        context.usage.gil_ns = varint_read(&bytes);
        context.usage.collecting_ns = varint_read(&bytes);
        size_t length = varint_read_below(&bytes, MAX_THREAD_NAME_BYTES);
        if (length > byte_cursor_left(&bytes))
            return false;
        g_autofree char *name = text_printable((const char *)bytes.at, length);
        bytes.at += length;
        context.thread_name = g_string_chunk_insert_const(block->thread_names, name);
        g_array_append_val(block->contexts, context);
    }
    return !bytes.failed && block->windows->len && block->contexts->len;
}

static GString *encode_frames(const Block *block) {
    GString *bytes = g_string_new(NULL);
    uint8_t *at = varint_reserve(bytes, 2 * (size_t)block->frames->len);
    BlockFrame before = {0};
    for (size_t i = 0; i < block->frames->len; i++) {
        const BlockFrame *frame = block_frame(block, i);
        at = varint_write(at, frame->function - before.function);
        at = varint_write(at, frame->line - (frame->function == before.function ? before.line : 0));
        before = *frame;
    }
    varint_commit(bytes, at);
    return bytes;
}

static bool decode_frames(Block *block, ByteCursor bytes) {
    for (BlockFrame frame = {0}; byte_cursor_left(&bytes);) {
        int64_t step = (int64_t)varint_read_below(&bytes, INT64_MAX - frame.function);
        uint32_t base = step ? 0 : frame.line;
        uint32_t line_step = varint_read_below(&bytes, (uint64_t)UINT32_MAX + 1 - base);
        if (!step && !line_step)
            return false;
        frame = (BlockFrame){.function = frame.function + step, .line = base + line_step};
        g_array_append_val(block->frames, frame);
    }
    return !bytes.failed;
}

static GString **stack_column(Block *block, BlockColumn column) {
    return column == COLUMN_STACKS   ? &block->stacks
           : column == COLUMN_TOTALS ? &block->totals
                                     : &block->entries;
}

GBytes *block_pack(const Block *block, BlockColumn column) {
    g_autoptr(GString) encoded = column == COLUMN_HEAD     ? encode_head(block)
                                 : column == COLUMN_FRAMES ? encode_frames(block)
                                                           : NULL;
    const GString *plain = encoded ? encoded : *stack_column((Block *)block, column);
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel,
                           block->windows->len > 1 ? MERGED_COMPRESSION : WINDOW_COMPRESSION);
    size_t room = ZSTD_compressBound(plain->len);
    void *packed = g_malloc(room);
    size_t length = ZSTD_compress2(zstd, packed, room, plain->str, plain->len);
    ZSTD_freeCCtx(zstd);
    g_assert(!ZSTD_isError(length));
    return g_bytes_new_take(packed, length);
}

bool block_decode(Block *block, BlockColumn column, GString *bytes) {
    g_autoptr(GString) unused = bytes;
    if (column == COLUMN_HEAD)
        return decode_head(block, byte_cursor(bytes->str, bytes->len));
    if (column == COLUMN_FRAMES)
        return decode_frames(block, byte_cursor(bytes->str, bytes->len));
    unused = *stack_column(block, column);
    *stack_column(block, column) = bytes;
    return true;
}

bool block_unpack(Block *block, BlockColumn column, const void *bytes, size_t length) {
    unsigned long long size = ZSTD_getFrameContentSize(bytes, length);
    if (size > MAX_COLUMN_BYTES) /* So are zstd's error values. */
        return false;
    g_autoptr(GString) plain = g_string_set_size(g_string_sized_new(size), size);
    return ZSTD_decompress(plain->str, size, bytes, length) == size &&
           block_decode(block, column, g_steal_pointer(&plain));
}

/* Fuzzes stored blocks behind their compression: decodes some, merges them, and reads the sum back.
 * Each column is its length, then its bytes. */
#include "daemon/history/merge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static Block *read_block(ByteCursor *input) {
    g_autoptr(Block) block = block_new(0);
    for (BlockColumn column = 0; column < COLUMN_COUNT; column++) {
        size_t length = varint_read(input);
        length = MIN(length, byte_cursor_left(input));
        if (!block_decode(block, column, g_string_new_len((const char *)input->at, (gssize)length)))
            return NULL;
        input->at += length;
    }
    return g_steal_pointer(&block);
}

static void check_round_trip(const Block *sum) {
    g_autoptr(Block) copy = block_new(0);
    for (BlockColumn column = 0; column < COLUMN_COUNT; column++) {
        g_autoptr(GBytes) packed = block_pack(sum, column);
        g_assert_true(block_unpack(copy, column, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed)));
    }
    g_assert_cmpuint(block_bytes(copy), ==, block_bytes(sum));
    StackReader stacks;
    for (stack_reader_init(&stacks, copy, NULL); stack_reader_next(&stacks);)
        ;
    g_assert_false(stacks.bytes.failed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    g_autoptr(Block) raw = block_new(0);
    (void)block_unpack(raw, COLUMN_HEAD, data, size);

    ByteCursor input = byte_cursor(data, size);
    BlockFilter filter = {.after = (int64_t)(size % 2), .detail = size % 3};
    g_autoptr(Merger) merger = merger_new(&filter);
    size_t count = 0;
    for (Block *block; (block = read_block(&input)); count++) {
        g_free(filter_usage(&filter, block, BY_WINDOW));
        g_free(filter_usage(&filter, block, BY_CONTEXT));
        merger_add(merger, block);
    }
    g_autoptr(Block) sum = count ? merger_finish(merger) : NULL;
    if (sum && sum->stacks->len)
        check_round_trip(sum);
    return 0;
}

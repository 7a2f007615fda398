/* Fuzzes the readers of thread names and asyncio tasks. The input is the interpreter's tables, then the
 * answer to each read of its memory in turn: so the memory is hostile, and changes under the reader too. */
#include "daemon/python/tasks.h"
#include "daemon/python/threading.h"

#include <string.h>
#include <sys/uio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    uint64_t version;
    uint64_t debug_offsets[DEBUG_OFFSET_COUNT];
    AsyncioOffsets asyncio;
} Tables;

static const uint8_t *memory, *memory_end;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
ssize_t process_vm_readv(G_GNUC_UNUSED pid_t pid, const struct iovec *local,
                         G_GNUC_UNUSED unsigned long locals, const struct iovec *remote,
                         G_GNUC_UNUSED unsigned long remotes, G_GNUC_UNUSED unsigned long flags) {
    if (GPOINTER_TO_SIZE(remote->iov_base) < 4096 || local->iov_len > (size_t)(memory_end - memory))
        return -1;
    if (local->iov_len)
        memcpy(local->iov_base, memory, local->iov_len);
    memory += local->iov_len;
    return (ssize_t)local->iov_len;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Tables tables;
    if (size < sizeof tables)
        return 0;
    memcpy(&tables, data, sizeof tables);
    memory = data + sizeof tables;
    memory_end = data + size;
    uint16_t version = (uint16_t)tables.version;
    Python python = {0};
    RuntimeOffsets runtime;
    if (!layout_of_version(version, &python.interpreter.layout, &runtime) &&
        !layout_from_table(version, tables.debug_offsets, sizeof tables.debug_offsets, &python.debug_offsets,
                           &python.interpreter.layout, &runtime))
        return 0;

    TaskReader reader;
    task_reader_init(&reader, 1, &python, 4096, &tables.asyncio);
    g_hash_table_unref(threading_read_names(&reader.heap));
    task_reader_find_rings(&reader);
    while (task_reader_has_more(&reader)) {
        task_reader_read_batch(&reader);
        for (guint i = 0; i < reader.tasks->len; i++)
            g_assert_true(g_utf8_validate(g_array_index(reader.tasks, Task, i).name, -1, NULL));
    }
    task_reader_clear(&reader);
    return 0;
}

/* The kernel side's frame walker, built for the host over an image of a process's memory. */
#pragma once

#include "daemon/python/code.h"
#include "daemon/python/layouts.h"

#include <string.h>

#define __noinline __attribute__((noinline))
#define THREAD_POINTER_SLACK 0
#define bpf_loop(count, step, context, flags)                            \
    for (__u64 turn = 0; turn < (count) && !step(turn, context); turn++) \
    continue

#include "bpf/walk_frames.h"

#define IMAGE_BASE 0x10000
#define HOST_SLOTS 1024

typedef struct {
    const uint8_t *memory; /* Lies at IMAGE_BASE. */
    size_t bytes;
    uint64_t hole; /* A read that covers this address fails. */
    unsigned reads, failed_reads;

    struct walk walk;
    struct process_state process;
    struct sample_buffer sample;
    struct code_buffer code;
    FunctionTable *functions;
    CodePool *pool;
    GHashTable *codes; /* Address -> Code */
    unsigned descriptions;
} Host;

static struct described host_described[HOST_SLOTS];
static __u64 host_threads[HOST_SLOTS];

static __always_inline bool read_memory(const struct walker *walker, void *to, __u64 bytes, __u64 address) {
    Host *host = walker->target;
    __u64 offset = address - IMAGE_BASE;
    bool readable = offset <= host->bytes && bytes <= host->bytes - offset && host->hole - address >= bytes;
    host->reads++;
    host->failed_reads += !readable;
    if (readable)
        memcpy(to, host->memory + offset, bytes);
    else
        memset(to, 0, bytes);
    return readable;
}

static __always_inline struct described *described_slot(__u64 index) {
    return &host_described[index % HOST_SLOTS];
}

static __always_inline __u64 *thread_slot(__u64 index) {
    return &host_threads[index % HOST_SLOTS];
}

static __always_inline bool send_code(const struct walker *walker, __u64 bytes, G_GNUC_UNUSED bool urgent) {
    Host *host = walker->target;
    /* A copy of the exact size, so that AddressSanitizer sees a read past it. */
    g_autofree struct code_record *record = g_memdup2(walker->code, bytes);
    Code *code = code_from_record(host->pool, &(CodeOwner){.layout = layout_of(walker)}, record, bytes);
    g_hash_table_insert(host->codes, GSIZE_TO_POINTER(record->address), code);
    host->descriptions++;
    return true;
}

/* The list of interpreters hangs from the image's first word, and the thread's id is IMAGE_BASE. */
static Host *host_new(const struct python_layout *layout, const uint8_t *memory, size_t bytes) {
    memset(host_described, 0, sizeof host_described);
    memset(host_threads, 0, sizeof host_threads);
    Host *host = g_new0(Host, 1);
    host->memory = memory;
    host->bytes = bytes;
    host->process.interpreter = (struct interpreter){*layout, {.interpreters = IMAGE_BASE}, 0};
    host->walk.thread_pointer = IMAGE_BASE;
    host->functions = function_table_new();
    host->pool = code_pool_new(host->functions, NULL);
    host->codes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)code_release);
    return host;
}

static void host_free(Host *host) {
    g_hash_table_unref(host->codes);
    code_pool_free(host->pool);
    function_table_free(host->functions);
    g_free(host);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Host, host_free)

/* Takes a sample, and gives its frames as "leaf:line caller:line ...", with ? for one that has no name. */
static char *host_sample(Host *host) {
    struct walker walker = {&host->walk, &host->process, &host->sample, &host->code, host};
    host->sample.record.header.time_ns++;
    host->sample.record.flags = host->reads = host->failed_reads = 0;
    (void)walk_python_frames(&walker);
    GString *text = g_string_new("");
    for (unsigned i = 0; i < host->sample.record.python_frames; i++) {
        const struct python_frame *sampled = sample_frame(&walker, i);
        Code *code = g_hash_table_lookup(host->codes, GSIZE_TO_POINTER(sampled->code & ~(__u64)FRAME_FLAGS));
        Frame frame;
        if (code && code_locate(code, sampled, &frame) == PLACE_FOUND)
            g_string_append_printf(text, "%s:%u ", function_table_get(host->functions, frame.function)->name,
                                   frame.line);
        else
            g_string_append(text, "? ");
    }
    return g_strchomp(g_string_free(text, FALSE));
}

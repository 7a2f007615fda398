/* Code and sample records, through naming, unwinding and weaving. */
#include "daemon/stacks/stack_namer.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define CODE_ADDRESS 0x100

static void add_code(Process *process, CodePool *pool, const uint8_t *data, size_t size) {
    size_t bytes = sizeof(struct code_record) + size;
    g_autofree struct code_record *record = g_malloc0(bytes);
    memcpy(&record->object, data, MIN(size, sizeof record->object));
    memcpy(record->data, data, size);
    for (size_t part = 0; part < CODE_PART_COUNT; part++) {
        record->parts[part].bytes = data[part] == 0xff ? PART_MISSING : data[part];
        record->parts[part].width = data[part] % 8;
        record->parts[part].offset = data[part + CODE_PART_COUNT];
    }
    CodeOwner owner = {.layout = &process->python->interpreter.layout};
    process_set_code(process, CODE_ADDRESS, code_from_record(pool, &owner, record, bytes));
}

static void name_sample(const Process *process, FunctionTable *functions, StackNamer *namer,
                        const uint8_t *data, size_t size) {
    g_autofree struct sample_record *record = g_malloc0(sizeof *record + size);
    memcpy(record->data, data, size);
    memcpy(&record->registers, data, MIN(size, sizeof record->registers));
    record->flags = data[3];
    record->stack_pieces = data[7] % 32;
    record->stack_stride = 1 << 16;
    record->kernel_frames = data[4] % 4;
    record->python_frames = data[5];
    size_t frame_bytes =
        record->kernel_frames * sizeof(__u64) + record->python_frames * sizeof(struct python_frame);
    record->stack_bytes = size - frame_bytes;
    Sample sample;
    if (!stack_namer_name(namer, process, record, sizeof *record + size, &sample))
        return;
    g_assert_cmpuint(sample.depth, >, 0);
    for (size_t i = 0; i < sample.depth; i++)
        g_assert_cmpuint(sample.frames[i].function, <, function_table_size(functions));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static __u32 giant_frame_bytes[GIANT_FRAME_SIZES];
    static FunctionTable *functions;
    static StackNamer *namer; /* Kept, because it reads the kernel's symbols. */
    if (size < 8)
        return 0;
    functions = functions ?: function_table_new();
    namer = namer ?: stack_namer_new(functions, giant_frame_bytes);
    function_table_clear(functions);

    Process *process = process_new(&(struct process_record){0});
    process->python = g_rc_box_new0(Python);
    process->mappings = g_bytes_new(NULL, 0);
    (void)layout_of_version(PYTHON_VERSION(3, 6 + data[6] % 7), &process->python->interpreter.layout,
                            &(RuntimeOffsets){0});
    CodePool *pool = code_pool_new(functions, NULL);
    add_code(process, pool, data, size);
    name_sample(process, functions, namer, data, size);
    process_free(process);
    code_pool_free(pool);
    return 0;
}

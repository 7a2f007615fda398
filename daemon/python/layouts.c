/* The offsets and traits of each CPython. tests/e2e/test_layouts.py holds them against real headers. */
#include "daemon/python/layouts.h"

#include <glib.h>
#include <string.h>

#define V PYTHON_VERSION

/* One row for each field, one column for each version. */
static const uint16_t VERSIONS[] = {V(2, 7), V(3, 6),  V(3, 7),  V(3, 8),
                                    V(3, 9), V(3, 10), V(3, 11), V(3, 12)};
typedef uint16_t Row[G_N_ELEMENTS(VERSIONS)];

#define AT(field) offsetof(struct python_layout, field)
// clang-format off
static const struct {
    size_t field;
    Row values;
} FIXED_FIELDS[] = {
    /*                              2.7  3.6  3.7  3.8  3.9 3.10 3.11 3.12 */
    {AT(interpreter_next),       {    0,   0,   0,   0,   0,   0,   0,   0}},
    {AT(interpreter_threads),    {    8,   8,   8,   8,   8,   8,  16,  72}},
    {AT(interpreter_id),         {    0,   0,   0,   0,   0,   0,   0,   8}},
    {AT(interpreter_collecting), {    0,   0,   0,   0, 816, 816, 848, 312}},
    {AT(thread_next),            {    0,   8,   8,   8,   8,   8,   8,   8}},
    {AT(thread_interpreter),     {    8,  16,  16,  16,  16,  16,  16,  16}},
    {AT(thread_id),              {  144, 152, 176, 176, 176, 176, 152, 136}},
    {AT(thread_frame),           {   16,  24,  24,  24,  24,  24,  56,  56}},
    {AT(thread_gil),             {    0,   0,   0,   0,   0,   0,   0,  24}},
    {AT(thread_gil_mask),        {    0,   0,   0,   0,   0,   0,   0,  16}},
    {AT(cframe_frame),           {    0,   0,   0,   0,   0,   0,   8,   0}},
    {AT(cframe_previous),        {    0,   0,   0,   0,   0,   0,  16,   8}},
    {AT(frame_previous),         {   24,  24,  24,  24,  24,  24,  48,   8}},
    {AT(frame_code),             {   32,  32,  32,  32,  32,  32,  32,   0}},
    {AT(frame_instruction),      {  120, 120, 104, 104, 104,  96,  56,  56}},
    {AT(frame_owner),            {    0,   0,   0,   0,   0,   0,  69,  70}},
    {AT(frame_is_entry),         {    0,   0,   0,   0,   0,   0,  68,   0}},
    {AT(code_file),              {   80,  96,  96, 104, 104, 104, 112, 112}},
    {AT(code_name),              {   88, 104, 104, 112, 112, 112, 128, 128}},
    {AT(code_first_line),        {   96,  36,  36,  40,  40,  40,  72,  68}},
    {AT(code_line_table),        {  104, 112, 112, 120, 120, 120, 136, 136}},
    {AT(code_first_traceable),   {    0,   0,   0,   0,   0,   0, 168, 176}},
    {AT(code_version),           {    0,   0,   0,   0,   0,   0,   0,  92}},
    {AT(code_bytecode),          {    0,   0,   0,   0,   0,   0, 184, 192}},
    {AT(function_code),          {    0,   0,   0,   0,   0,   0,  48,   0}},
    {AT(function_version),       {    0,   0,   0,   0,   0,   0, 128,   0}},
    {AT(object_type),            {    8,   8,   8,   8,   8,   8,   8,   8}},
    {AT(object_size),            {   16,  16,  16,  16,  16,  16,  16,  16}},
    {AT(type_name),              {   24,  24,  24,  24,  24,  24,  24,  24}},
    {AT(bytes_data),             {   36,  32,  32,  32,  32,  32,  32,  32}},
    {AT(text_state),             {    0,  32,  32,  32,  32,  32,  32,  32}},
    {AT(text_kind_shift),        {    0,   2,   2,   2,   2,   2,   2,   2}},
    {AT(text_ascii_data),        {    0,  48,  48,  48,  48,  48,  48,  40}},
    {AT(text_compact_data),      {    0,  72,  72,  72,  72,  72,  72,  56}},
};
static const Row RUNTIME_INTERPRETERS = { 0,   0,  24,  32,  32,  32,  40,  40};
static const Row RUNTIME_GIL_HOLDER =   { 0,   0,1272,1160, 360, 360, 368,   0};
static const Row RUNTIME_COLLECTING =   { 0,   0, 632, 544,   0,   0,   0,   0};
// clang-format on

/* The walker reads each struct only as far as its last field. */
static void measure_structs(struct python_layout *layout) {
    const uint16_t word = sizeof(uint64_t), half = sizeof(uint32_t);
    layout->thread_bytes = layout->thread_id + word;
    layout->frame_bytes = MAX(layout->frame_instruction + half, layout->frame_owner + 1);
    layout->code_bytes = MAX(layout->code_line_table + word, layout->code_first_traceable + half);
}

bool layout_of_version(uint16_t version, struct python_layout *layout, RuntimeOffsets *runtime) {
    size_t column = 0;
    while (column < G_N_ELEMENTS(VERSIONS) && VERSIONS[column] != version)
        column++;
    if (column == G_N_ELEMENTS(VERSIONS))
        return false;
    *layout = (struct python_layout){.version = version};
    for (size_t row = 0; row < G_N_ELEMENTS(FIXED_FIELDS); row++)
        G_STRUCT_MEMBER(uint16_t, layout, FIXED_FIELDS[row].field) = FIXED_FIELDS[row].values[column];
    measure_structs(layout);
    *runtime = (RuntimeOffsets){RUNTIME_INTERPRETERS[column], RUNTIME_GIL_HOLDER[column],
                                RUNTIME_COLLECTING[column]};
    return true;
}

static bool read_table(uint16_t version, const uint8_t *table, size_t bytes, DebugOffsets *offsets) {
#define DEBUG_OFFSET_SINCE(name, since) V(3, since),
    static const uint16_t SINCE[] = {FOR_EACH_DEBUG_OFFSET(DEBUG_OFFSET_SINCE)};
    *offsets = (DebugOffsets){0};
    size_t at = 0;
    for (size_t field = 0; field < DEBUG_OFFSET_COUNT; field++) {
        if (SINCE[field] > version)
            continue;
        if (at + sizeof(uint64_t) > bytes)
            return false;
        memcpy(&offsets->of[field], table + at, sizeof(uint64_t));
        at += sizeof(uint64_t);
    }
    return true;
}

/* What the table leaves out lies at a fixed distance from something that it gives. */
static void add_neighbours(struct python_layout *layout, const uint64_t *of) {
    bool free_threaded = of[DEBUG_FREE_THREADED], is_3_13 = layout->version == V(3, 13);
    layout->thread_gil = of[DEBUG_THREAD_STATUS] + (is_3_13 ? 0 : 4);
    layout->thread_gil_mask = is_3_13 ? 1 << 5 : 1;
    if (free_threaded)
        layout->thread_attached = of[DEBUG_THREAD_STATUS] + 8 + 4 * (layout->version - V(3, 13));
    layout->code_version = layout->code_first_line + 24;
    layout->code_first_traceable = layout->code_bytecode - (layout->code_bytecode_copies ? 24 : 16);
    layout->text_kind_shift = free_threaded && !is_3_13 ? 8 : 2;
    layout->text_compact_data = layout->text_ascii_data + 16;
}

bool layout_from_table(uint16_t version, const void *table, size_t bytes, DebugOffsets *offsets,
                       struct python_layout *layout, RuntimeOffsets *runtime) {
    if (!read_table(version, table, bytes, offsets))
        return false;
    const uint64_t *of = offsets->of;
    *layout = (struct python_layout){
        .version = version,
        .interpreter_next = of[DEBUG_INTERPRETER_NEXT],
        .interpreter_threads = of[DEBUG_INTERPRETER_THREADS],
        .interpreter_id = of[DEBUG_INTERPRETER_ID],
        .interpreter_collecting = of[DEBUG_INTERPRETER_GC] + of[DEBUG_GC_COLLECTING],
        .interpreter_code_counter = of[DEBUG_INTERPRETER_CODE_GENERATION],
        .thread_next = of[DEBUG_THREAD_NEXT],
        .thread_interpreter = of[DEBUG_THREAD_INTERPRETER],
        .thread_id = of[DEBUG_THREAD_ID],
        .thread_frame = of[DEBUG_THREAD_FRAME],
        .thread_base_frame = of[DEBUG_THREAD_BASE_FRAME],
        .frame_previous = of[DEBUG_FRAME_PREVIOUS],
        .frame_code = of[DEBUG_FRAME_CODE],
        .frame_instruction = of[DEBUG_FRAME_INSTRUCTION],
        .frame_owner = of[DEBUG_FRAME_OWNER],
        .frame_bytecode_copy = of[DEBUG_FRAME_TLBC_INDEX],
        .code_file = of[DEBUG_CODE_FILE],
        .code_name = of[DEBUG_CODE_QUALIFIED_NAME],
        .code_first_line = of[DEBUG_CODE_FIRST_LINE],
        .code_line_table = of[DEBUG_CODE_LINE_TABLE],
        .code_bytecode_copies = of[DEBUG_CODE_TLBC],
        .code_bytecode = of[DEBUG_CODE_BYTECODE],
        .object_type = of[DEBUG_OBJECT_TYPE],
        .object_size = of[DEBUG_BYTES_LENGTH],
        .type_name = of[DEBUG_TYPE_NAME],
        .bytes_data = of[DEBUG_BYTES_DATA],
        .text_state = of[DEBUG_TEXT_STATE],
        .text_ascii_data = of[DEBUG_TEXT_ASCII_SIZE],
    };
    add_neighbours(layout, of);
    measure_structs(layout);
    *runtime = (RuntimeOffsets){.interpreters = of[DEBUG_RUNTIME_INTERPRETERS]};
    uint64_t furthest_in_interpreter = MAX(MAX(of[DEBUG_INTERPRETER_GC], of[DEBUG_INTERPRETER_THREADS]),
                                           of[DEBUG_INTERPRETER_CODE_GENERATION]);
    return furthest_in_interpreter < UINT16_MAX && layout->frame_owner &&
           layout->thread_bytes <= OBJECT_BYTES && layout->frame_bytes <= OBJECT_BYTES &&
           layout->code_bytes <= OBJECT_BYTES;
}

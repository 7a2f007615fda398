/* Turns a sample record into one named stack. */
#include "daemon/stacks/stack_namer.h"

#include "daemon/native/kernel_symbols.h"
#include "daemon/stacks/giant_frames.h"
#include "daemon/stacks/weave.h"

#define MAX_NATIVE_CALLS 4096

#define PLACE_BITS 12

/* A Python frame that was named before: one cache line in place of a table, a code and its lines. */
typedef struct {
    uint64_t stamp, code;
    int32_t instruction;
    Place place;
    Frame frame;
} KnownPlace;

struct StackNamer {
    KnownPlace places[1 << PLACE_BITS];
    FunctionTable *functions;
    KernelSymbols *kernel;
    uint32_t marker_generation, truncated, native_gap, unreadable;
    Frame no_stack;
    StackCounts counts;
    GiantFrames giants;
    PythonFrame python[MAX_PYTHON_FRAMES];
    NativeCall native[MAX_NATIVE_CALLS];
    StackBuilder stack;
};

StackNamer *stack_namer_new(FunctionTable *functions, __u32 giant_frame_bytes[GIANT_FRAME_SIZES]) {
    StackNamer *namer = g_new0(StackNamer, 1);
    namer->functions = functions;
    namer->giants.sizes = giant_frame_bytes;
    namer->kernel = kernel_symbols_new();
    return namer;
}

void stack_namer_free(StackNamer *namer) {
    kernel_symbols_free(namer->kernel);
    giant_frames_clear(&namer->giants);
    g_free(namer);
}

const StackCounts *stack_namer_counts(const StackNamer *namer) {
    return &namer->counts;
}

static void refresh_markers(StackNamer *namer) {
    if (namer->marker_generation == function_table_generation(namer->functions))
        return;
    namer->marker_generation = function_table_generation(namer->functions);
    namer->truncated = function_table_marker(namer->functions, NAME_TRUNCATED);
    namer->native_gap = function_table_marker(namer->functions, NAME_NATIVE_GAP);
    namer->no_stack.function = function_table_marker(namer->functions, NAME_NO_STACK);
    namer->unreadable = function_table_marker(namer->functions, NAME_UNREADABLE);
}

static void add_kernel_frames(StackNamer *namer, const __u64 *addresses, size_t count) {
    for (size_t i = 0; i < count; i++) {
        /* A return address can be the first of the next function. */
        uint64_t address = addresses[i] - (i > 0);
        stack_builder_add_caller(
            &namer->stack, (Frame){kernel_symbols_function(namer->kernel, namer->functions, address), 0});
    }
}

static Place locate_anew(const Process *process, const struct python_frame *sampled, bool is_innermost,
                         Frame *frame) {
    Code *code = process_code(process, sampled->code & ~(uint64_t)FRAME_FLAGS);
    Place place = code ? code_locate(code, sampled, frame) : PLACE_INVALID;
    /* The interrupt can catch the innermost frame half written: it is not running yet. */
    return place == PLACE_INVALID && code && is_innermost ? PLACE_HIDDEN : place;
}

/* Returns whether every frame has a name. */
static bool name_python_frames(StackNamer *namer, const Process *process, const struct python_frame *frames,
                               size_t count) {
    uint64_t stamp = mix(process->code_stamp, namer->marker_generation);
    bool all_named = true;
    for (size_t i = 0; i < count; i++) {
        const struct python_frame *sampled = &frames[i];
        KnownPlace *known =
            &namer->places[mix(stamp, sampled->code + sampled->instruction) >> (64 - PLACE_BITS)];
        if (known->stamp != stamp || known->code != sampled->code ||
            known->instruction != sampled->instruction || known->place != PLACE_FOUND) {
            *known = (KnownPlace){stamp, sampled->code, sampled->instruction, 0, {namer->unreadable, 0}};
            known->place = locate_anew(process, sampled, i == 0, &known->frame);
            all_named &= known->place != PLACE_INVALID;
        }
        namer->python[i] = (PythonFrame){known->frame, known->place == PLACE_HIDDEN,
                                         sampled->code & FRAME_ANCHORED, sampled->anchor};
    }
    return all_named;
}

static Unwound unwind_native(StackNamer *namer, const Process *process, const struct sample_record *record,
                             const uint8_t *stack) {
    if (record->flags & TAKEN_REMAPPED)
        return (Unwound){0};
    size_t mapping_bytes;
    const Mapping *mappings = g_bytes_get_data(process->mappings, &mapping_bytes);
    NativeStack native = {mappings, mapping_bytes / sizeof *mappings, &record->registers, stack,
                          record->stack_bytes};
    if (record->stack_pieces > 1)
        giant_frames_spread(&namer->giants, record, &native);
    Unwound unwound = unwind(&native, namer->functions, namer->native, MAX_NATIVE_CALLS);
    giant_frames_note(&namer->giants, unwound.unreached_frame_bytes);
    return unwound;
}

/* No thread state was found, and yet an eval call is under way. The innermost call may only be starting. */
static bool has_missed_thread(const StackNamer *namer, const Process *process,
                              const struct sample_record *record, size_t calls) {
    if (record->thread_ident || !process->python->interpreter.layout.version)
        return false;
    for (size_t i = 1; i < calls; i++)
        if (namer->native[i].is_eval)
            return true;
    return false;
}

bool stack_namer_name(StackNamer *namer, const Process *process, const struct sample_record *record,
                      size_t bytes, Sample *sample) {
    size_t stack_at = record->kernel_frames * sizeof(__u64), python_at = stack_at + record->stack_bytes;
    if (bytes != sizeof *record + python_at + record->python_frames * sizeof(struct python_frame) ||
        record->kernel_frames > MAX_KERNEL_FRAMES || record->python_frames > MAX_PYTHON_FRAMES ||
        record->stack_bytes % sizeof(__u64))
        return false;
    refresh_markers(namer);
    if (record->flags & TAKEN_WITHOUT_STACKS) {
        sample->frames = &namer->no_stack;
        sample->depth = 1;
        return true;
    }
    namer->stack.root = MAX_STACK_FRAMES;
    add_kernel_frames(namer, (const __u64 *)record->data, record->kernel_frames);
    bool all_named = name_python_frames(
        namer, process, (const struct python_frame *)(record->data + python_at), record->python_frames);
    Unwound unwound = unwind_native(namer, process, record, record->data + stack_at);
    Strands strands = {
        .python = namer->python,
        .python_count = record->python_frames,
        .python_whole =
            !(record->flags & TAKEN_TRUNCATED) && !has_missed_thread(namer, process, record, unwound.count),
        .has_anchors = process->python->interpreter.layout.frame_owner,
        .native = namer->native,
        .native_count = unwound.count,
        .native_whole = unwound.whole,
        .truncated_marker = namer->truncated,
        .native_gap_marker = namer->native_gap,
    };
    weave(&strands, &namer->stack);
    if (namer->stack.root == MAX_STACK_FRAMES)
        stack_builder_add_caller(&namer->stack, (Frame){namer->native_gap, 0});
    sample->frames = namer->stack.frames + namer->stack.root;
    sample->depth = MAX_STACK_FRAMES - namer->stack.root;

    bool in_python = strands.python_count || !strands.python_whole;
    namer->counts.python += in_python;
    namer->counts.python_whole += in_python && strands.python_whole && all_named;
    namer->counts.native++;
    namer->counts.native_whole += unwound.whole;
    return true;
}

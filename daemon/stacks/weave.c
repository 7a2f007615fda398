/* Weaves a sample's Python frames into its C stack. */
#include "daemon/stacks/weave.h"

#include "include/records.h"

/* An anchor further below a call than this is on another stack, such as a signal's. */
#define MAX_SKIPPED_BYTES (1 << 20)

typedef struct {
    const Strands *strands;
    StackBuilder *stack;
    size_t python_done;
    size_t native_room; /* Python frames and markers always fit: native frames get what is left. */
} Weaver;

/* Returns whether any frame showed. */
static bool add_python_until(Weaver *weaver, size_t end) {
    size_t before = weaver->stack->root;
    for (; weaver->python_done < end; weaver->python_done++)
        if (!weaver->strands->python[weaver->python_done].hidden)
            stack_builder_add_caller(weaver->stack, weaver->strands->python[weaver->python_done].frame);
    return weaver->stack->root != before;
}

static void add_native(Weaver *weaver, const NativeCall *call) {
    for (uint32_t i = call->frame_count; i-- > 0 && weaver->native_room; weaver->native_room--)
        stack_builder_add_caller(weaver->stack, call->frames[i]);
}

/* Native calls further out than a truncated Python stack would seem to call it directly. */
static bool has_reached_the_cut(const Weaver *weaver) {
    const Strands *strands = weaver->strands;
    return !strands->python_whole && strands->python_count && weaver->python_done == strands->python_count;
}

static size_t next_anchored(const Strands *strands, size_t from) {
    while (from < strands->python_count && !strands->python[from].anchored)
        from++;
    return from;
}

/* An eval call keeps a frame's anchor among its locals, so the stack address says where the frame belongs. */
static void weave_by_address(Weaver *weaver) {
    const Strands *strands = weaver->strands;
    size_t last_of_run = next_anchored(strands, 0);
    for (size_t i = 0; i < strands->native_count && !has_reached_the_cut(weaver); i++) {
        const NativeCall *call = &strands->native[i];
        bool replaced = false;
        /* The outermost run has lost its anchor with its first frames. */
        if (last_of_run == strands->python_count && !strands->python_whole && call->is_eval)
            replaced = add_python_until(weaver, strands->python_count);
        while (last_of_run < strands->python_count) {
            int64_t into_call = (int32_t)(strands->python[last_of_run].anchor - (uint32_t)call->stack_low);
            if (into_call < -MAX_SKIPPED_BYTES || into_call >= (int64_t)(call->stack_high - call->stack_low))
                break;
            replaced = add_python_until(weaver, last_of_run + 1) && into_call >= 0;
            last_of_run = next_anchored(strands, last_of_run + 1);
        }
        if (!replaced)
            add_native(weaver, call);
    }
}

static void weave_one_to_one(Weaver *weaver) {
    const Strands *strands = weaver->strands;
    size_t evals = 0;
    for (size_t i = 0; i < strands->native_count; i++)
        evals += strands->native[i].is_eval;
    /* The innermost call may not have linked its frame yet, or no longer. */
    size_t frameless = strands->native_whole && strands->python_whole && evals == strands->python_count + 1;
    for (size_t i = 0, seen = 0; i < strands->native_count && !has_reached_the_cut(weaver); i++) {
        const NativeCall *call = &strands->native[i];
        seen += call->is_eval;
        /* Where eval calls went unrecognised, the outermost takes the frames that are left. */
        size_t end = seen == evals && strands->native_whole ? strands->python_count : seen - frameless;
        if (!call->is_eval || !add_python_until(weaver, MIN(end, strands->python_count)))
            add_native(weaver, call);
    }
}

void weave(const Strands *strands, StackBuilder *stack) {
    Weaver weaver = {strands, stack, 0, stack->root - MAX_PYTHON_FRAMES - 2};
    (strands->has_anchors ? weave_by_address : weave_one_to_one)(&weaver);
    if ((!strands->native_whole || !weaver.native_room) && !has_reached_the_cut(&weaver))
        stack_builder_add_caller(stack, (Frame){strands->native_gap_marker, 0});
    (void)add_python_until(&weaver, strands->python_count);
    if (!strands->python_whole)
        stack_builder_add_caller(stack, (Frame){strands->truncated_marker, 0});
}

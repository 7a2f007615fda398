/* The one frame walker: appends a thread's Python frames to a sample that already holds its C stack. */
#pragma once

#include "bpf/walk_code.h"
#include "bpf/walk_thread.h"

/* Shims take steps and no room. */
#define MAX_WALK_STEPS (3 * MAX_PYTHON_FRAMES)
/* A cframe further up the stack is not the innermost C call's, and so is complete. */
#define MAX_EVAL_LOCALS_BYTES 2048

static __always_inline struct python_frame *sample_frame(const struct walker *walker, __u64 index) {
    __u64 offset = at_most(walker->walk->frames_offset, MAX_FRAMES_OFFSET);
    return (struct python_frame *)(walker->sample->data + offset) + at_most(index, MAX_PYTHON_FRAMES - 1);
}

/* From 3.11 callers lie just below their callees on the data stack, so one read of the page serves many. */
static __always_inline const __u8 *read_frame(const struct walker *walker, __u64 address) {
    struct walk *walk = walker->walk;
    const struct python_layout *layout = layout_of(walker);
    __u64 offset = address - walk->window_start;
    if (offset >= walk->window_bytes || offset + layout->frame_bytes > walk->window_bytes) {
        const __u8 *shim = in_stack_copy(walker, address, layout->frame_bytes);
        if (shim)
            return shim;
        offset = layout->frame_owner && !walk->after_generator ? address % WINDOW_BYTES : 0;
        __u64 bytes = at_most(offset + layout->frame_bytes, WINDOW_BYTES + OBJECT_BYTES);
        walk->window_start = address - offset;
        walk->window_bytes = 0;
        if (!read_memory(walker, walk->window, bytes, walk->window_start))
            return 0;
        walk->window_bytes = bytes;
    }
    return walk->window + at_most(offset, WINDOW_BYTES + OBJECT_BYTES);
}

static __always_inline __s32 find_instruction(const struct walker *walker, const __u8 *frame, __u64 code) {
    const struct python_layout *layout = layout_of(walker);
    if (!layout->frame_owner)
        return (__s32)FIELD(u32, frame, layout->frame_instruction);
    /* Free-threaded builds run each thread on a copy of the bytecode. Copy 0 is the one in the object. */
    __u64 copy = layout->frame_bytecode_copy ? FIELD(u32, frame, layout->frame_bytecode_copy) : 0;
    if (copy) {
        __u64 copies = read_word(walker, code + layout->code_bytecode_copies);
        code = read_word(walker, copies + (1 + copy) * sizeof(__u64)) - layout->code_bytecode;
    }
    return (__s32)(FIELD(u64, frame, layout->frame_instruction) - code);
}

static __always_inline void anchor_last_frame(const struct walker *walker, __u64 address) {
    __u64 count = walker->sample->record.python_frames;
    struct python_frame *last = sample_frame(walker, count - 1);
    if (count && !(last->code & FRAME_ANCHORED)) {
        last->code |= FRAME_ANCHORED;
        last->anchor = address;
    }
}

/* 3.11 and 3.12 publish a cframe before they fill it in, so a bad top frame means: start one cframe out. */
static __always_inline bool step_over_torn_cframe(const struct walker *walker, __u64 step) {
    struct walk *walk = walker->walk;
    const struct python_layout *layout = layout_of(walker);
    if (step || !walk->cframe || walk->cframe - walk->stack_pointer > MAX_EVAL_LOCALS_BYTES)
        return false;
    walk->cframe = read_stack_word(walker, walk->cframe + layout->cframe_previous);
    walk->frame = read_stack_word(walker, walk->cframe + layout->cframe_frame);
    return true;
}

static long walk_frame(__u64 step, struct walker *walker) {
    struct walk *walk = walker->walk;
    struct sample_record *sample = &walker->sample->record;
    const struct python_layout *layout = layout_of(walker);
    __u64 address = walk->frame;
    const __u8 *frame = address ? read_frame(walker, address) : 0;
    if (!frame)
        return step_over_torn_cframe(walker, step) ? LOOP_ON : LOOP_DONE;

    __u8 owner = layout->frame_owner ? frame[(__u8)layout->frame_owner] : 0;
    __u64 previous = FIELD(u64, frame, layout->frame_previous);
    if (owner >= OWNER_FIRST_SHIM) {
        if (step_over_torn_cframe(walker, step))
            return LOOP_ON;
        anchor_last_frame(walker, address);
        walk->frame = previous;
        return LOOP_ON;
    }
    if (sample->python_frames >= MAX_PYTHON_FRAMES)
        return LOOP_DONE;

    /* From 3.14 the low bits are tags. */
    __u64 code = FIELD(u64, frame, layout->frame_code) & ~(__u64)FRAME_FLAGS;
    struct python_frame *added = sample_frame(walker, sample->python_frames);
    added->instruction = find_instruction(walker, frame, code);
    added->anchor = layout->frame_is_entry ? frame[(__u8)layout->frame_is_entry] : 0;
    added->code = owner == OWNER_GENERATOR ? FRAME_OF_GENERATOR : 0;
    walk->after_generator = added->code;
    walk->frame = previous;
    if (announce_code(walker, code, FIELD(u64, frame, 0)))
        added->code |= code;
    else if (walk->ring_full)
        return LOOP_DONE;
    else if (step_over_torn_cframe(walker, step))
        return LOOP_ON;
    sample->python_frames++;
    if (added->anchor) {
        added->code |= FRAME_ANCHORED;
        added->anchor = walk->cframe;
        walk->cframe = read_stack_word(walker, walk->cframe + layout->cframe_previous);
    }
    return LOOP_ON;
}

static __always_inline bool is_collecting(const struct walker *walker) {
    const struct process_state *process = walker->process;
    __u16 offset = layout_of(walker)->interpreter_collecting;
    if (!offset && !process->interpreter.variables.collecting)
        return false;
    return (__u32)read_word(walker, offset ? walker->walk->interpreter + offset
                                           : process->bias + process->interpreter.variables.collecting) == 1;
}

/* The caller has set the walk's pointers, offsets and salt. False if a description did not fit the ring. */
static __always_inline bool walk_python_frames(struct walker *walker) {
    struct walk *walk = walker->walk;
    struct sample_record *sample = &walker->sample->record;
    walk->ring_full = walk->after_generator = false;
    walk->window_bytes = 0;
    sample->python_frames = 0;
    __u64 thread = layout_of(walker)->version ? find_thread(walker) : 0;
    if (!thread)
        return true;

    sample->thread_ident = FIELD(u64, &walk->thread_copy, layout_of(walker)->thread_id);
    walk->interpreter = FIELD(u64, &walk->thread_copy, layout_of(walker)->thread_interpreter);
    if (holds_gil(walker, thread))
        sample->flags |= TAKEN_WITH_GIL;
    if (is_attached(walker, thread) && is_collecting(walker))
        sample->flags |= TAKEN_COLLECTING;
    begin_epoch(walker);
    bpf_loop(MAX_WALK_STEPS, walk_frame, walker, 0);
    if (walk->frame)
        sample->flags |= TAKEN_TRUNCATED;
    return !walk->ring_full;
}

/* Finds the PyThreadState of a kernel task, by comparing pthread_self() with its thread pointer. */
#pragma once

#include "bpf/walk.h"

#define MAX_THREAD_STATES 16384

static __always_inline bool read_thread(const struct walker *walker, __u64 address) {
    return address &&
           read_object(walker, &walker->walk->thread_copy, layout_of(walker)->thread_bytes, address);
}

static __always_inline bool is_this_thread(const struct walker *walker) {
    const struct walk *walk = walker->walk;
    const struct python_layout *layout = layout_of(walker);
    if (!walk->thread_pointer)
        return !FIELD(u64, &walk->thread_copy, layout->thread_next);
    return walk->thread_pointer - FIELD(u64, &walk->thread_copy, layout->thread_id) <= THREAD_POINTER_SLACK;
}

/* Sets the walk's frame and cframe from the copied thread state. False if no Python code is under way. */
static __always_inline bool find_top_frame(const struct walker *walker) {
    struct walk *walk = walker->walk;
    const struct python_layout *layout = layout_of(walker);
    walk->frame = FIELD(u64, &walk->thread_copy, layout->thread_frame);
    walk->cframe = 0;
    if (layout->cframe_previous) {
        walk->cframe = walk->frame;
        walk->frame = read_stack_word(walker, walk->cframe + layout->cframe_frame);
        /* Only the root cframe has no previous one. Any other may not have its frame filled in yet. */
        return walk->frame || read_stack_word(walker, walk->cframe + layout->cframe_previous);
    }
    if (layout->thread_base_frame && walk->frame == FIELD(u64, &walk->thread_copy, layout->thread_base_frame))
        return false;
    return walk->frame;
}

static __always_inline bool holds_gil(const struct walker *walker, __u64 thread) {
    const struct python_layout *layout = layout_of(walker);
    if (layout->thread_gil)
        return FIELD(u32, &walker->walk->thread_copy, layout->thread_gil) & layout->thread_gil_mask;
    return thread == walker->walk->gil_holder;
}

/* It holds the GIL, or would where there is none. */
static __always_inline bool is_attached(const struct walker *walker, __u64 thread) {
    __u16 attached = layout_of(walker)->thread_attached;
    return attached ? FIELD(u32, &walker->walk->thread_copy, attached) == 1 : holds_gil(walker, thread);
}

static __always_inline __u64 read_gil_holder(const struct walker *walker) {
    const struct process_state *process = walker->process;
    if (!process->interpreter.variables.gil_holder)
        return 0;
    struct {
        __u64 holder;
        __s32 locked, unused;
    } gil;
    (void)read_memory(walker, &gil, sizeof gil, process->bias + process->interpreter.variables.gil_holder);
    return gil.locked == 1 || layout_of(walker)->version < PYTHON_VERSION(3, 7) ? gil.holder : 0;
}

/* A thread has a state in each interpreter that it has entered, and up to 3.11 also lends its id to the
 * states of threads that it is starting. The attached one is right; else the first with frames, as the newest
 * interpreter comes first and was entered last. */
static long search_threads(__u64 step, struct walker *walker) {
    struct walk *walk = walker->walk;
    const struct python_layout *layout = layout_of(walker);
    (void)step;
    if (!walk->thread) {
        if (!walk->next_interpreter)
            return LOOP_DONE;
        walk->thread = read_word(walker, walk->next_interpreter + layout->interpreter_threads);
        walk->next_interpreter = read_word(walker, walk->next_interpreter + layout->interpreter_next);
        return LOOP_ON;
    }
    __u64 thread = walk->thread;
    bool readable = read_thread(walker, thread);
    walk->thread = FIELD(u64, &walk->thread_copy, layout->thread_next);
    if (!readable || !is_this_thread(walker))
        return LOOP_ON;
    if (is_attached(walker, thread)) {
        walk->found_thread = thread;
        return LOOP_DONE;
    }
    if (!walk->found_thread && find_top_frame(walker))
        walk->found_thread = thread;
    return LOOP_ON;
}

static __noinline bool enter_thread(const struct walker *walker, __u64 thread) {
    return read_thread(walker, thread) && is_this_thread(walker) && find_top_frame(walker);
}

static __always_inline __u64 search_interpreters(struct walker *walker, __u64 head) {
    struct walk *walk = walker->walk;
    if (!read_word(walker, head + layout_of(walker)->interpreter_next))
        walker->process->only_interpreter = head;
    walk->next_interpreter = head;
    walk->thread = walk->found_thread = 0;
    bpf_loop(MAX_THREAD_STATES, search_threads, walker, 0);
    /* arm64 saves the pointer only at a context switch. Until its first, a lone thread is the oldest state's.
     */
    if (THREAD_POINTER_SLACK && !walk->found_thread && walk->pointer_may_be_stale) {
        walk->thread_pointer = 0;
        walk->next_interpreter = head;
        bpf_loop(MAX_THREAD_STATES, search_threads, walker, 0);
    }
    return enter_thread(walker, walk->found_thread) ? walk->found_thread : 0;
}

/* Leaves the state in thread_copy and its top frame in the walk. 0 if the thread runs no Python code. */
static __noinline __u64 find_thread(struct walker *walker) {
    struct walk *walk = walker->walk;
    struct process_state *process = walker->process;
    __u64 head = read_word(walker, process->bias + process->interpreter.variables.interpreters);
    __u64 *remembered = thread_slot(mix(process->salt, walker->sample->record.thread_id));
    if (!head || !remembered)
        return 0;
    walk->gil_holder = read_gil_holder(walker);
    __u64 thread = *remembered;
    bool is_alone = head == process->only_interpreter;
    if (!is_alone || !enter_thread(walker, thread)) {
        thread = process->next_thread;
        if (!is_alone || !enter_thread(walker, thread))
            thread = search_interpreters(walker, head);
        if (!thread)
            return 0;
        *remembered = thread;
    }
    /* Threads are listed oldest first, and from Python 3 a state begins with a link to the next newer one. So
     * a list of thousands needs no search. */
    process->next_thread = FIELD(u64, &walk->thread_copy, 0);
    return thread;
}

/* The state of one walk over a thread's Python frames, and what the walker needs from whoever includes it. */
#pragma once

#include "bpf/basics.h"
#include "include/records.h"

#define WINDOW_BYTES 4096
#define REMEMBERED_FILES 64
#define REMEMBERED_PROOFS 32
#define MAX_FRAMES_OFFSET (MAX_KERNEL_FRAMES * sizeof(__u64) + MAX_STACK_BYTES)
#define SAMPLE_DATA_BYTES (MAX_FRAMES_OFFSET + MAX_PYTHON_FRAMES * sizeof(struct python_frame))
#define CODE_DATA_BYTES (2 * MAX_CODE_TEXT_BYTES + MAX_CODE_TABLE_BYTES)

/* What was last said about a code object's address. */
struct described {
    __u64 proof;    /* Address, and an epoch or a function: while it matches, the object need not be read. */
    __u64 identity; /* Address and contents: while it matches, the daemon need not be told. */
};

/* Loop state lives here, not on the stack, where the verifier would follow each of its values. */
struct walk {
    __u64 thread_pointer, stack_pointer;
    __u64 piece_bytes;                 /* Of the C stack. Only the first piece is searched for frames. */
    __u64 stack_offset, frames_offset; /* Where the C stack and the frames are in the sample's data. */
    __u64 salt, epoch, interpreter_id;
    __u64 interpreter, next_interpreter, thread, found_thread, gil_holder;
    __u64 frame, cframe;
    __u64 window_start, window_bytes;
    __u32 after_generator, ring_full;
    __u32 pointer_may_be_stale;
    __u64 part_limit, part_bytes; /* The most of a code object's part to copy, and its whole length. */
    __u64 hash, hashed_in_sample;
    struct part_place hashed;
    __u32 account; /* Whose share of the ring it uses. */
    struct {
        __u64 address, hash;
    } files[REMEMBERED_FILES];
    __u64 proven[REMEMBERED_PROOFS]; /* Address and epoch of code objects that their functions have proved. */
    struct object_copy thread_copy, function_copy;
    __u8 window[WINDOW_BYTES + 2 * sizeof(struct object_copy)];
};

struct code_buffer {
    struct code_record record;
    __u8 data[CODE_DATA_BYTES];
};

struct sample_buffer {
    struct sample_record record;
    __u8 data[SAMPLE_DATA_BYTES + sizeof(struct object_copy)];
};

/* Pointers alone: bpf_loop wants its argument on the stack. */
struct walker {
    struct walk *walk;
    struct process_state *process;
    struct sample_buffer *sample;
    struct code_buffer *code;
    void *target; /* For read_memory. */
};

/* All or nothing; zero-fills on failure. */
static __always_inline bool read_memory(const struct walker *walker, void *to, __u64 bytes, __u64 address);
/* Both tables may forget: different keys share slots. */
static __always_inline struct described *described_slot(__u64 index);
static __always_inline __u64 *thread_slot(__u64 index);
static __always_inline bool send_code(const struct walker *walker, __u64 bytes, bool urgent);

static __always_inline const struct python_layout *layout_of(const struct walker *walker) {
    return &walker->process->interpreter.layout;
}

static __always_inline bool read_object(const struct walker *walker, struct object_copy *to, __u64 bytes,
                                        __u64 address) {
    return read_memory(walker, to, at_most(bytes, OBJECT_BYTES), address);
}

/* 0 if unreadable. */
static __always_inline __u64 read_word(const struct walker *walker, __u64 address) {
    __u64 word;
    (void)read_memory(walker, &word, sizeof word, address);
    return word;
}

/* Reads of user memory are the cost, so what lies on the C stack comes from its copy. NULL if it does not. */
static __always_inline const __u8 *in_stack_copy(const struct walker *walker, __u64 address, __u64 bytes) {
    __u64 offset = address - walker->walk->stack_pointer, copied = walker->walk->piece_bytes;
    if (offset >= copied || offset + bytes > copied)
        return 0;
    return walker->sample->data + at_most(walker->walk->stack_offset + offset, MAX_FRAMES_OFFSET);
}

static __always_inline __u64 read_stack_word(const struct walker *walker, __u64 address) {
    const __u8 *copy = in_stack_copy(walker, address, sizeof(__u64));
    return copy ? FIELD(u64, copy, 0) : read_word(walker, address);
}

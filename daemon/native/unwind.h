/* Turns registers and a copy of the C stack into named native frames. */
#pragma once

#include "daemon/native/binary.h"
#include "include/registers.h"

/* An executable mapping of a file, or the vDSO. */
typedef struct {
    uint64_t start, end;
    uint64_t bias; /* From binary_bias. */
    Binary *binary;
} Mapping;

typedef struct {
    const Mapping *mappings; /* Sorted by address. Code outside them is anonymous: a JIT, a trampoline. */
    size_t mapping_count;
    const struct user_registers *registers;
    const uint8_t *stack; /* From the stack pointer up. Untrusted. */
    size_t stack_bytes;
} NativeStack;

/* One call on the C stack. */
typedef struct {
    uint64_t stack_low, stack_high; /* Its locals lie in [low, high): its stack pointer and its CFA. */
    /* The function, then those inlined into it, outermost first. At least one. Valid until the next
     * binary_trim, binary_free or function_table_clear, or the next unwind. */
    const Frame *frames;
    uint32_t frame_count;
    bool is_eval;    /* The interpreter's eval function, or a part of it (.cold, a tail-called opcode). */
    Frame generated; /* What `frames` points at, for code outside the mappings. */
} NativeCall;

typedef struct {
    size_t count;
    bool whole;                     /* It reached the thread's outermost call. */
    uint64_t unreached_frame_bytes; /* The size of the last call's frame, if the copy ended inside it. */
} Unwound;

/* Fills `calls`, the innermost first. */
Unwound unwind(const NativeStack *stack, FunctionTable *functions, NativeCall *calls, size_t max_calls);

/* Evaluates the DWARF expressions found in CFI. */
#pragma once

#include "daemon/native/architecture.h"

/* The copied part of a thread's stack, which is all the memory that there is to read. */
typedef struct {
    Bytes bytes;
    uint64_t address;
} StackCopy;

static inline bool stack_read(const StackCopy *stack, uint64_t address, uint64_t *word) {
    return bytes_copy(stack->bytes, address - stack->address, word, sizeof *word);
}

/* `value` is the first operand on entry, and the result on success. */
bool expression_evaluate(Bytes expression, const Registers *registers, const StackCopy *stack,
                         uint64_t *value);

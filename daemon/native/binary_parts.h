/* What the rest of this folder asks of a Binary. Addresses are the file's own, and nothing here is cached. */
#pragma once

#include "daemon/native/binary.h"
#include "daemon/native/cfi.h"

#define MAX_INLINE_DEPTH 32

typedef struct Sites Sites;
/* They come first in a Binary, so that unwinding needs no call to get at them. */
static inline Sites *binary_sites(Binary *binary) {
    return (Sites *)binary;
}

/* From `address` to the end of its segment; empty if the file cannot be read. */
Bytes binary_code(Binary *binary, uint64_t address);
/* Ask after reading: what came from a file that has changed is not to be trusted. */
bool binary_is_readable(Binary *binary);
bool binary_find_rules(Binary *binary, uint64_t address, CfiFunction *function, CfiRow *row);
/* Whether `address` is in the few instructions with which a program, or the dynamic linker, starts. */
bool binary_starts_at(const Binary *binary, uint64_t address);

typedef struct {
    uint64_t start; /* Of the function; 0 if neither a symbol nor CFI says. */
    bool is_eval;
    size_t frame_count;
    Frame frames[MAX_INLINE_DEPTH];
} Description;

/* `function` is from binary_find_rules, or zeroed. Without `functions`, finds only `start` and `is_eval`. */
void binary_describe(Binary *binary, uint64_t address, const CfiFunction *function, FunctionTable *functions,
                     Description *description);

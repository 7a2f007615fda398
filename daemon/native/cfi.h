/* Call frame information: the rules, left by the compiler, for getting from a function to its caller. */
#pragma once

#include "daemon/native/architecture.h"
#include "daemon/native/elf_file.h"

typedef enum {
    LOCATION_SAME,
    LOCATION_UNDEFINED,
    LOCATION_AT_OFFSET, /* From the CFA. */
    LOCATION_IS_OFFSET,
    LOCATION_IS_REGISTER, /* Plus the offset. */
    LOCATION_AT_EXPRESSION,
    LOCATION_IS_EXPRESSION,
} LocationKind;

/* Where the caller's value of a register is. */
typedef struct {
    uint8_t kind;
    uint8_t number;
    uint16_t expression_bytes;
    int32_t offset;
    const uint8_t *expression;
} Location;

/* The CFA, the canonical frame address, is the stack pointer before the call. */
typedef struct {
    Location cfa;
    Location registers[REGISTER_COUNT];
} CfiRow;

/* What one entry covers: a function, or a part of one. */
typedef struct {
    uint64_t start, end;
    bool is_signal_frame;
    bool is_blank; /* It has no instructions, which is right only if the code leaves the stack alone. */
} CfiFunction;

typedef struct Cfi Cfi;

/* Both point into the file, and are empty if it lacks the section. */
Cfi *cfi_new_eh_frame(const ElfFile *file);
Cfi *cfi_new_debug_frame(const ElfFile *file);
void cfi_free(Cfi *cfi);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cfi, cfi_free)

/* Allocates nothing, and takes bounded time. Less if `row` is NULL. */
bool cfi_find(const Cfi *cfi, uint64_t address, CfiFunction *function, CfiRow *row);

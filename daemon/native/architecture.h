/* What differs between x86-64 and arm64: registers, and the few instructions that unwinding must recognise.
 */
#pragma once

#include "daemon/native/bytes.h"
#include "include/registers.h"

#include <elf.h>

/* Registers go by their DWARF numbers. The preserved ones are those that a callee must give back, and last
 * the return address. */
#ifdef __x86_64__
#define ELF_MACHINE EM_X86_64
#define HAS_LINK_REGISTER false
enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_RETURN = 16,
    REGISTER_COUNT = 17
};
enum {
    PRESERVED_FP = 1,
    PRESERVED_RETURN = 6,
    PRESERVED_COUNT = 7
};
static const uint8_t PRESERVED[PRESERVED_COUNT] = {3, 6, 12, 13, 14, 15, 16};
#define CODE_ADDRESS_MASK UINT64_MAX
#else
#define ELF_MACHINE EM_AARCH64
#define HAS_LINK_REGISTER true
enum {
    REGISTER_FP = 29,
    REGISTER_RETURN = 30,
    REGISTER_SP = 31,
    REGISTER_COUNT = 32
};
enum {
    PRESERVED_FP = 10,
    PRESERVED_RETURN = 11,
    PRESERVED_COUNT = 12
};
static const uint8_t PRESERVED[PRESERVED_COUNT] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30};
/* Pointer authentication signs a return address in the bits above these. */
#define CODE_ADDRESS_MASK ((1ULL << 48) - 1)
#endif

/* What a call pushes. */
#define CALL_BYTES (HAS_LINK_REGISTER ? 0 : 8)
/* How much code the functions below look at before a return address. */
#define LOOK_BEHIND_BYTES 8

typedef struct {
    uint64_t pc;
    uint64_t value[REGISTER_COUNT];
} Registers;

void registers_from_sample(Registers *registers, const struct user_registers *sample);
/* Whether the thread was just made, and has yet to leave the system call that made it. */
bool registers_are_newborn(const struct user_registers *sample);
/* `frame` starts at the stack pointer with which a signal handler returns. */
bool registers_from_signal_frame(Registers *registers, Bytes frame);

typedef enum {
    CALL_NONE,
    CALL_DIRECT,
    CALL_INDIRECT
} CallKind;

/* The call that `behind`, the code before `return_address`, ends in. Sets `target` for a direct one. */
CallKind code_call_before(Bytes behind, uint64_t return_address, uint64_t *target);
/* Whether it is the call with which musl, which has no unwind rules there, starts a thread. */
bool code_starts_thread(Bytes behind);
bool code_returns_from_signal(Bytes code);
/* Where the long jump at the start of `code` leads, or 0. */
uint64_t code_jump_target(Bytes code, uint64_t address);
/* The slot of the global offset table that a PLT stub jumps through, or 0. */
uint64_t code_stub_slot(Bytes code, uint64_t address);

/* What the first instructions of a function do to the stack. */
typedef struct {
    uint8_t base;                     /* The stack pointer, or the register that took a copy of it. */
    int64_t cfa_offset;               /* From the base. */
    int64_t saved_at[REGISTER_COUNT]; /* From the CFA; 0 if not saved. */
} Prologue;

/* Follows `code` as far as it looks like a prologue. */
void code_read_prologue(Bytes code, Prologue *prologue);

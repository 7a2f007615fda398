/* Registers and instructions of x86-64, then of arm64. */
#include "daemon/native/architecture.h"

#include <signal.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define MATCH(bytes, offset, literal) bytes_match(bytes, offset, literal, sizeof(literal) - 1)

#ifdef __x86_64__

#define ENDBR64 "\xf3\x0f\x1e\xfa"

void registers_from_sample(Registers *registers, const struct user_registers *sample) {
    *registers = (Registers){sample->pc,
                             {sample->ax, sample->dx, sample->cx, sample->bx, sample->si, sample->di,
                              sample->bp, sample->sp, sample->r8, sample->r9, sample->r10, sample->r11,
                              sample->r12, sample->r13, sample->r14, sample->r15, sample->pc}};
}

bool registers_are_newborn(const struct user_registers *sample) {
    return (sample->system_call == SYS_clone || sample->system_call == SYS_clone3) && sample->ax == 0;
}

bool registers_from_signal_frame(Registers *registers, Bytes frame) {
    static const uint8_t places[REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                                   REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                   REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    gregset_t saved;
    if (!bytes_copy(frame, offsetof(ucontext_t, uc_mcontext.gregs), saved, sizeof saved))
        return false;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        registers->value[i] = saved[places[i]];
    registers->pc = saved[REG_RIP];
    return true;
}

/* The length of an operand, from its ModRM byte and the byte after that. */
static size_t operand_bytes(uint8_t modrm, uint8_t sib) {
    unsigned mode = modrm >> 6;
    if (mode == 3)
        return 1;
    bool has_sib = (modrm & 7) == 4;
    bool has_no_base = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
    return 1 + has_sib + (mode == 1) + 4 * (mode == 2 || has_no_base);
}

/* The target of a 32-bit displacement that ends its instruction. */
static uint64_t displaced(Bytes code, uint64_t address, size_t offset) {
    Cursor cursor = {.rest = bytes_from(code, offset)};
    uint64_t target = address + offset + 4 + cursor_signed(&cursor, 4);
    return cursor.failed ? 0 : target;
}

CallKind code_call_before(Bytes behind, uint64_t return_address, uint64_t *target) {
    uint8_t code[LOOK_BEHIND_BYTES + 1] = {0};
    if (!bytes_copy(behind, 0, code, LOOK_BEHIND_BYTES))
        return CALL_NONE;
    if (code[LOOK_BEHIND_BYTES - 5] == 0xe8) {
        *target = displaced(behind, return_address - LOOK_BEHIND_BYTES, LOOK_BEHIND_BYTES - 4);
        return CALL_DIRECT;
    }
    for (size_t i = 0; i + 2 <= LOOK_BEHIND_BYTES; i++)
        if (code[i] == 0xff && (code[i + 1] >> 3 & 7) == 2 &&
            i + 1 + operand_bytes(code[i + 1], code[i + 2]) == LOOK_BEHIND_BYTES)
            return CALL_INDIRECT;
    return CALL_NONE;
}

bool code_starts_thread(Bytes behind) {
    return MATCH(behind, 2, "\x31\xed\x5f\x41\xff\xd1"); /* xor %ebp,%ebp; pop %rdi; call *%r9 */
}

bool code_returns_from_signal(Bytes code) {
    return MATCH(code, 0, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"); /* mov $SYS_rt_sigreturn,%rax; syscall */
}

uint64_t code_jump_target(Bytes code, uint64_t address) {
    if (MATCH(code, 0, "\xe9"))
        return displaced(code, address, 1);
    bool is_conditional = code.size > 1 && code.data[0] == 0x0f && (code.data[1] & 0xf0) == 0x80;
    return is_conditional ? displaced(code, address, 2) : 0;
}

uint64_t code_stub_slot(Bytes code, uint64_t address) {
    size_t offset = MATCH(code, 0, ENDBR64) ? 4 : 0;
    offset += MATCH(code, offset, "\xf2"); /* bnd */
    return MATCH(code, offset, "\xff\x25") ? displaced(code, address, offset + 2) : 0;
}

static uint8_t dwarf_number(unsigned encoded, bool extended) {
    static const uint8_t numbers[8] = {0, 2, 1, 3, 7, 6, 4, 5};
    return extended ? 8 + (encoded & 7) : numbers[encoded & 7];
}

static void note_saved(Prologue *prologue, uint8_t number, int64_t offset) {
    if (!prologue->saved_at[number])
        prologue->saved_at[number] = offset;
}

/* Follows a mov or lea. `depth` is the distance from the stack pointer to the CFA. */
static bool follow_move(Cursor *code, uint8_t rex, uint8_t opcode, int64_t depth, Prologue *prologue) {
    uint8_t head[2] = {0};
    bytes_copy(code->rest, 0, head, sizeof head);
    Bytes operand = cursor_take(code, operand_bytes(head[0], head[1]));
    uint8_t first = dwarf_number(head[0] >> 3, rex & 4), second = dwarf_number(head[0], rex & 1);
    bool between_registers = head[0] >> 6 == 3;
    if (opcode != 0x89)
        return first != REGISTER_SP;
    if (between_registers && first == REGISTER_SP && prologue->saved_at[second] &&
        prologue->base == REGISTER_SP) {
        prologue->base = second;
        prologue->cfa_offset = depth;
    } else if (!between_registers && second == REGISTER_SP && head[1] == 0x24 && rex & 8 && operand.size) {
        Cursor displacement = {.rest = bytes_from(operand, 2)};
        int64_t offset = operand.size > 2 ? (int64_t)cursor_signed(&displacement, operand.size - 2) : 0;
        if (offset < depth)
            note_saved(prologue, first, offset - depth);
    }
    return !between_registers || second != REGISTER_SP;
}

static bool follow_instruction(Cursor *code, int64_t *depth, Prologue *prologue) {
    if (MATCH(code->rest, 0, ENDBR64))
        return cursor_take(code, 4).size;
    if (MATCH(code->rest, 0, "\xc5\xf8\x77")) /* vzeroupper */
        return cursor_take(code, 3).size;
    uint8_t opcode = cursor_unsigned(code, 1), rex = 0;
    if ((opcode & 0xf0) == 0x40) {
        rex = opcode;
        opcode = cursor_unsigned(code, 1);
    }
    if ((opcode & 0xf8) == 0x50) { /* push */
        *depth += 8;
        note_saved(prologue, dwarf_number(opcode, rex & 1), -*depth);
        return true;
    }
    if (rex == 0x48 && (opcode == 0x81 || opcode == 0x83) && cursor_unsigned(code, 1) == 0xec) { /* sub */
        *depth += (int64_t)cursor_signed(code, opcode == 0x81 ? 4 : 1);
        return true;
    }
    return (opcode == 0x89 || opcode == 0x8b || opcode == 0x8d) &&
           follow_move(code, rex, opcode, *depth, prologue);
}

void code_read_prologue(Bytes code, Prologue *prologue) {
    *prologue = (Prologue){.base = REGISTER_SP, .saved_at[REGISTER_RETURN] = -CALL_BYTES};
    int64_t depth = CALL_BYTES;
    for (Cursor cursor = {.rest = code}; follow_instruction(&cursor, &depth, prologue);)
        ;
    if (prologue->base == REGISTER_SP)
        prologue->cfa_offset = depth;
}

#else

#define BTI_C 0xd503245f

void registers_from_sample(Registers *registers, const struct user_registers *sample) {
    memcpy(registers->value, sample->x, sizeof sample->x);
    registers->value[REGISTER_SP] = sample->sp;
    registers->pc = sample->pc;
}

bool registers_are_newborn(const struct user_registers *sample) {
    return (sample->system_call == SYS_clone || sample->system_call == SYS_clone3) && sample->x[0] == 0;
}

bool registers_from_signal_frame(Registers *registers, Bytes frame) {
    Bytes context = bytes_from(frame, sizeof(siginfo_t));
    return bytes_copy(context, offsetof(ucontext_t, uc_mcontext.pc), &registers->pc, sizeof registers->pc) &&
           bytes_copy(context, offsetof(ucontext_t, uc_mcontext.regs), registers->value,
                      sizeof registers->value);
}

static uint32_t instruction(Bytes code, size_t index) {
    uint32_t word = 0;
    bytes_copy(code, 4 * index, &word, sizeof word);
    return word;
}

CallKind code_call_before(Bytes behind, uint64_t return_address, uint64_t *target) {
    uint32_t word = return_address % 4 ? 0 : instruction(behind, 1);
    if (word >> 26 == 0x25) { /* bl */
        *target = return_address - 4 + 4 * sign_extend(word, 26);
        return CALL_DIRECT;
    }
    return (word & 0xfefff000) == 0xd63f0000 ? CALL_INDIRECT : CALL_NONE; /* blr, authenticated or not */
}

bool code_starts_thread(Bytes behind) {
    return MATCH(behind, 0, "\xe1\x03\xc1\xa8\x20\x00\x3f\xd6"); /* ldp x1, x0, [sp], #16; blr x1 */
}

bool code_returns_from_signal(Bytes code) {
    return MATCH(code, 0, "\x68\x11\x80\xd2\x01\x00\x00\xd4"); /* mov x8, #SYS_rt_sigreturn; svc #0 */
}

uint64_t code_jump_target(Bytes code, uint64_t address) {
    uint32_t word = address % 4 ? 0 : instruction(code, 0);
    return word >> 26 == 0x05 ? address + 4 * sign_extend(word, 26) : 0; /* b */
}

uint64_t code_stub_slot(Bytes code, uint64_t address) {
    size_t first = instruction(code, 0) == BTI_C;
    uint32_t page = instruction(code, first), load = instruction(code, first + 1);
    if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211) /* adrp x16; ldr x17 */
        return 0;
    uint64_t pages = sign_extend((page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3), 21);
    return (((address + 4 * first) >> 12) + pages) * 4096 + 8ULL * (load >> 10 & 0xfff);
}

void code_read_prologue(Bytes code, Prologue *prologue) {
    *prologue = (Prologue){.base = REGISTER_SP};
    for (size_t i = 0;; i++) {
        uint32_t word = instruction(code, i);
        bool moves_stack = (word & 0xffc003e0) == 0xa98003e0;
        if ((word & 0xff8003ff) == 0xd10003ff) { /* sub sp, sp, #size */
            prologue->cfa_offset += (word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0);
        } else if (moves_stack || (word & 0xffc003e0) == 0xa90003e0) { /* stp xA, xB, [sp, #offset] */
            int64_t offset = 8 * (int64_t)sign_extend(word >> 15, 7);
            prologue->saved_at[word & 31] = offset - prologue->cfa_offset;
            prologue->saved_at[word >> 10 & 31] = offset + 8 - prologue->cfa_offset;
            prologue->cfa_offset -= moves_stack ? offset : 0;
        } else if ((word & 0xffc003e0) != 0x6d0003e0 && (word & 0xfffff01f) != 0xd503201f) {
            return; /* Neither a store of two floating-point registers nor a hint. */
        }
    }
}

#endif

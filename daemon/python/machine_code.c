/* Finds variables that a stripped interpreter does not name, from the instructions that use them. */
#include "daemon/python/machine_code.h"

#include "include/python_layout.h"

#include <glib.h>
#include <string.h>

/* Room for a branch target marker and a frame pointer's prologue before the load. */
#define GETTER_BYTES 24

static uint64_t x86_returned_variable(Region function) {
    static const uint8_t LOAD_RESULT[] = {0x48, 0x8b, 0x05}; /* mov displacement(%rip), %rax */
    const uint8_t *load =
        memmem(function.data, GETTER_BYTES - sizeof(int32_t), LOAD_RESULT, sizeof LOAD_RESULT);
    if (!load)
        return 0;
    const uint8_t *next = load + sizeof LOAD_RESULT + sizeof(int32_t);
    return function.address + (next - function.data) + (int32_t)FIELD(u32, load, sizeof LOAD_RESULT);
}

static uint64_t arm64_returned_variable(Region function) {
    uint64_t page = 0;
    for (size_t at = 0; at < GETTER_BYTES; at += sizeof(uint32_t)) {
        uint32_t instruction = FIELD(u32, function.data, at);
        if ((instruction & 0x9f000000) == 0x90000000) { /* adrp: a signed count of pages, in two fields */
            uint32_t pages = (instruction >> 3 & 0x1ffffc) | (instruction >> 29 & 3);
            page = ((function.address + at) & ~UINT64_C(0xfff)) + (int64_t)(int32_t)(pages << 11) * 2;
        } else if (page && (instruction & 0xffc0001f) == 0xf9400000) { /* ldr x0, [page, offset] */
            return page + (instruction >> 10 & 0xfff) * sizeof(uint64_t);
        }
    }
    return 0;
}

uint64_t machine_code_returned_variable(Region function, unsigned machine) {
    if (function.bytes < GETTER_BYTES)
        return 0;
    return machine == EM_X86_64 ? x86_returned_variable(function) : arm64_returned_variable(function);
}

enum {
    STORE = 0x89,
    LOAD = 0x8b,
    TEST = 0x85
};
/* A ModRM byte is a mode (2 bits), a register (3) and a base (3). */
#define MODRM(mode, reg, base) ((mode) << 6 | (reg) << 3 | (base))
enum {
    MODE_NO_OFFSET,
    MODE_SHORT_OFFSET,
    MODE_LONG_OFFSET,
    MODE_REGISTER
};
enum {
    BASE_IN_NEXT_BYTE = 4,
    BASE_PC = 5
};
/* How far the compiler's scheduling moves the idiom's instructions apart. */
#define IDIOM_BYTES 64

/* The memory operand of the 32-bit move at `at`, if that is `opcode` with the register `reg`. */
static CodeCounter operand_of(Region text, size_t at, uint8_t opcode, unsigned reg) {
    const uint8_t *code = text.data + at;
    unsigned base = code[1] & 7;
    if (code[0] == opcode && code[1] == MODRM(MODE_NO_OFFSET, reg, BASE_PC))
        return (CodeCounter){.address = text.address + at + 6 + (int32_t)FIELD(u32, code, 2)};
    if (code[0] == opcode && code[1] == MODRM(MODE_LONG_OFFSET, reg, base))
        return (CodeCounter){.interpreter_offset = FIELD(u32, code, base == BASE_IN_NEXT_BYTE ? 3 : 2)};
    return (CodeCounter){0};
}

static bool is_found(CodeCounter counter) {
    return counter.address || counter.interpreter_offset;
}

/* Where the register goes after `test reg, reg`, a jump, and `inc reg` or `add $1, reg`. */
static CodeCounter incremented_after(Region text, size_t at, unsigned reg) {
    const uint8_t test[] = {TEST, MODRM(MODE_REGISTER, reg, reg)};
    const uint8_t increment[] = {0xff, MODRM(MODE_REGISTER, 0, reg)}, add[] = {0x83, increment[1], 1};
    const uint8_t *tested = memmem(text.data + at, IDIOM_BYTES / 2, test, sizeof test);
    for (size_t next = tested ? (size_t)(tested - text.data) : SIZE_MAX; next < at + IDIOM_BYTES; next++) {
        size_t store = memcmp(text.data + next, increment, sizeof increment) == 0 ? next + sizeof increment
                       : memcmp(text.data + next, add, sizeof add) == 0           ? next + sizeof add
                                                                                  : 0;
        if (store) {
            bool has_prefix = (text.data[store] & 0xf8) == 0x40;
            return operand_of(text, store + has_prefix, STORE, reg);
        }
    }
    return (CodeCounter){0};
}

/* `at` is the last byte of what may be a store into co_version. */
static CodeCounter counter_stored_at(Region text, size_t at) {
    size_t store = text.data[at - 2] == STORE ? at - 2 : at - 3;
    uint8_t modrm = text.data[store + 1], reg = modrm >> 3 & 7;
    if (text.data[store] != STORE || modrm >> 6 != MODE_SHORT_OFFSET)
        return (CodeCounter){0};
    CodeCounter counter = incremented_after(text, at + 1, reg);
    for (size_t load = store - IDIOM_BYTES; is_found(counter) && load < store; load++) {
        CodeCounter loaded = operand_of(text, load, LOAD, reg);
        if (loaded.address == counter.address && loaded.interpreter_offset == counter.interpreter_offset)
            return counter;
    }
    return (CodeCounter){0};
}

CodeCounter machine_code_code_counter(Region text, uint8_t version_offset) {
    const size_t margin = 2 * IDIOM_BYTES;
    CodeCounter only = {0};
    for (size_t at = margin; at + margin < text.bytes; at++) {
        const uint8_t *next = memchr(text.data + at, version_offset, text.bytes - margin - at);
        if (!next)
            break;
        at = next - text.data;
        CodeCounter found = counter_stored_at(text, at);
        if (!is_found(found))
            continue;
        if (is_found(only) &&
            (found.address != only.address || found.interpreter_offset != only.interpreter_offset))
            return (CodeCounter){0};
        only = found;
    }
    return only;
}

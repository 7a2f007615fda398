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

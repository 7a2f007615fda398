/* Fuzzes ELF, CFI, symbols and DWARF: the input is both a library and the stack that is unwound through it.
 */
#include "daemon/native/unwind.h"

#include <sys/mman.h>
#include <unistd.h>

#define BASE 0x10000000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int fd = memfd_create("input", MFD_CLOEXEC);
    g_assert_cmpint(write(fd, data, size), ==, size);
    g_autoptr(Binary) binary = binary_new(fd, "/nowhere/input.so", getpid());
    g_autoptr(FunctionTable) functions = function_table_new();
    if (size % 2)
        binary_mark_interpreter(binary, size / 8);
    Mapping mapping = {BASE, BASE + size, binary_bias(binary, BASE, 0), binary};
    uint64_t stack[8];
    for (size_t i = 0; i < G_N_ELEMENTS(stack); i++)
        stack[i] = BASE + (size ? data[i * 61 % size] * 8 + i % 8 : 0);
    /* A few places an input. Its last byte moves them. */
    for (size_t offset = size ? data[size - 1] : 0; offset < MIN(size, 1536); offset += 256) {
        struct user_registers registers = {.pc = BASE + offset, .sp = 2ULL * BASE};
        NativeStack native = {&mapping, 1, &registers, (const uint8_t *)stack, sizeof stack};
        NativeCall calls[16];
        Unwound unwound = unwind(&native, functions, calls, G_N_ELEMENTS(calls));
        for (size_t i = 0; i < unwound.count; i++)
            g_assert_cmpuint(calls[i].frames[calls[i].frame_count - 1].function, <,
                             function_table_size(functions));
    }
    return 0;
}

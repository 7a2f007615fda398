/* Gives Python frames alone: opens files and unwinds nothing. Delete it when binary.c and unwind.c exist. */
#include "daemon/native/kernel_symbols.h"
#include "daemon/native/unwind.h"

#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define WEAK __attribute__((weak))

struct Binary {
    Elf *elf;
};

WEAK Binary *binary_new(int fd, const char *path, pid_t pid) {
    Binary *binary = g_new0(Binary, 1);
    elf_version(EV_CURRENT);
    if (fd >= 0) {
        binary->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
        close(fd);
    }
    return binary;
}
WEAK Binary *binary_new_vdso(void) {
    return binary_new(-1, "", 0);
}
WEAK void binary_free(Binary *binary) {
    elf_end(binary->elf);
    g_free(binary);
}
WEAK Elf *binary_elf(Binary *binary) {
    return binary->elf;
}
WEAK uint64_t binary_bias(const Binary *binary, uint64_t mapping_start, uint64_t file_offset) {
    return 0;
}
WEAK void binary_mark_interpreter(Binary *binary, uint64_t eval_address) {
}
WEAK void binary_trim(Binary *binary) {
}
WEAK Unwound unwind(const NativeStack *stack, FunctionTable *functions, NativeCall *calls, size_t max_calls) {
    return (Unwound){0};
}
WEAK KernelSymbols *kernel_symbols_new(const char *path) {
    return NULL;
}
WEAK void kernel_symbols_free(KernelSymbols *symbols) {
}
WEAK uint32_t kernel_symbols_function(KernelSymbols *symbols, FunctionTable *functions, uint64_t address) {
    return function_table_intern(functions, &(Function){.kind = KIND_KERNEL, .name = NAME_UNKNOWN});
}

/* Looks things up in an ELF file as it would lie in memory. The file is untrusted. */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *data; /* NULL if there is nothing. */
    size_t bytes;
    uint64_t address;
} Region;

/* From a virtual address to the end of the file's part of its segment. */
Region image_at(Elf *elf, uint64_t address);
Region image_section(Elf *elf, const char *name);
/* Virtual address minus file offset, for the executable segment that holds `address`, else the first. */
uint64_t image_text_shift(Elf *elf, uint64_t address);

/* Fills in the symbols that a table of this type (SHT_DYNSYM or SHT_SYMTAB) defines, and leaves the others.
 * Returns whether the file has such a table. */
bool image_find_symbols(Elf *elf, uint32_t type, const char *const *names, GElf_Sym *symbols, size_t count);

/* Looks things up in an ELF file as it would lie in memory. The file is untrusted. */
#pragma once

#include "daemon/native/elf_file.h"

typedef struct {
    const uint8_t *data; /* NULL if there is nothing. */
    size_t bytes;
    uint64_t address;
} Region;

/* From a virtual address to the end of the file's part of its segment. */
Region image_at(const ElfFile *file, uint64_t address);
Region image_section(const ElfFile *file, const char *name);
/* Virtual address minus file offset, for the executable segment that holds `address`, else the first. */
uint64_t image_text_shift(const ElfFile *file, uint64_t address);

/* Fills in the symbols that a table of this type (SHT_DYNSYM or SHT_SYMTAB) defines, and leaves the others.
 * Returns whether the file has such a table. */
bool image_find_symbols(const ElfFile *file, uint32_t type, const char *const *names, Elf64_Sym *symbols,
                        size_t count);

/* Finds the ELF symbol that holds an address. */
#pragma once

#include "daemon/native/elf_file.h"

#define MAX_SYMBOL_BYTES 4096

typedef struct {
    uint64_t start;
    char *name; /* As in the file. The caller frees it. */
} Symbol;

typedef struct Symbols Symbols;

/* Indexes ".symtab" or ".dynsym" in linear time. NULL if it has no functions. Points into the file. */
Symbols *symbols_new(const ElfFile *file, const char *section_name);
void symbols_free(Symbols *symbols);

/* A symbol without a size counts only at `function_start`, which is where CFI says that the function at
 * `address` starts, or 0. Of several names for one function, gives the one that a programmer would write. */
bool symbols_find(const Symbols *symbols, uint64_t address, uint64_t function_start, Symbol *symbol);

/* If `address` is in a PLT stub, gives the symbol that the stub leads to. */
bool symbols_find_stub(const ElfFile *file, uint64_t address, Symbol *symbol);

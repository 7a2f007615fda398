/* libdw's view of a mapped file. It grows with each unit that it passes, and shrinks only by being closed. */
#pragma once

#include "daemon/native/elf_file.h"

#include <elfutils/libdw.h>

typedef struct {
    Elf *elf;
    Dwarf *dwarf; /* NULL while closed. */
} DwarfHandle;

/* Does nothing to an open handle. `shared` is what dwz has moved to another file, or NULL. */
bool dwarf_handle_open(DwarfHandle *handle, ElfFile *file, Dwarf *shared);
void dwarf_handle_close(DwarfHandle *handle);

/* libdw's view of a mapped file. It grows with each unit that it passes, and shrinks only by being closed. */
#pragma once

#include "daemon/native/dwarf_image.h"

#include <elfutils/libdw.h>

typedef struct {
    ElfFile *file;
    DwarfImage image;
    Bytes sections[DWARF_SECTION_COUNT];
    Elf *elf;
    Dwarf *dwarf; /* NULL while closed. */
} DwarfHandle;

/* Does nothing to an open handle. `shared` is what dwz has moved to another file, or NULL. */
bool dwarf_handle_open(DwarfHandle *handle, ElfFile *file, Dwarf *shared);
void dwarf_handle_close(DwarfHandle *handle);

/* Bounds the CPU time of the calls to libdw between these two. Either handle may be closed.
 * False if the time ran out: what was read is then worthless, and the files' DWARF is lost. */
void dwarf_watch_begin(DwarfHandle *handle, DwarfHandle *shared);
bool dwarf_watch_end(void);

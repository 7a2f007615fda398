/* Decompresses debug information into unnamed files, whose pages the kernel can take back. */
#pragma once

#include "daemon/native/elf_file.h"

#define MAX_UNPACKED_BYTES (64 << 20)

/* The symbols that Fedora and its kin keep in .gnu_debugdata (MiniDebugInfo), or NULL. */
ElfFile *unpack_mini_debug_info(const ElfFile *file);

bool has_compressed_sections(const ElfFile *file);
/* An ELF file with just the DWARF sections that naming needs, none of them compressed; or NULL. */
ElfFile *unpack_dwarf(const ElfFile *file);

/* The headers of an ELF file that has just the DWARF sections that naming needs. */
#pragma once

#include "daemon/native/elf_file.h"

#define DWARF_SECTION_COUNT 9

typedef struct {
    Elf64_Ehdr header;
    Elf64_Shdr null_section, sections[DWARF_SECTION_COUNT], names_section;
    char names[DWARF_SECTION_COUNT][32];
} DwarfImage;

/* The sections are empty. */
DwarfImage dwarf_image_for(const ElfFile *file);

/* Lists the DWARF sections that naming needs, as ELF headers. */
#include "daemon/native/dwarf_image.h"

DwarfImage dwarf_image_for(const ElfFile *file) {
    DwarfImage image = {
        .header = *elf_file_header(file),
        .names_section = {.sh_type = SHT_STRTAB,
                          .sh_offset = offsetof(DwarfImage, names),
                          .sh_size = sizeof image.names},
        .names = {".debug_info", ".debug_abbrev", ".debug_line", ".debug_line_str", ".debug_str",
                  ".debug_str_offsets", ".debug_addr", ".debug_ranges", ".debug_rnglists"},
    };
    image.header.e_phoff = image.header.e_phnum = 0;
    image.header.e_shoff = offsetof(DwarfImage, null_section);
    image.header.e_shstrndx = 1 + DWARF_SECTION_COUNT;
    image.header.e_shnum = 2 + DWARF_SECTION_COUNT;
    /* The names' own section goes by the empty string that ends them. */
    image.null_section.sh_name = image.names_section.sh_name = sizeof image.names - 1;
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        image.sections[i] = (Elf64_Shdr){.sh_name = i * sizeof *image.names, .sh_type = SHT_PROGBITS};
    return image;
}

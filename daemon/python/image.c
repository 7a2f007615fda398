/* Looks things up in an ELF file as it would lie in memory. */
#include "daemon/python/image.h"

Region image_at(const ElfFile *file, uint64_t address) {
    Bytes rest = elf_file_at(file, address);
    return (Region){rest.data, rest.size, address};
}

Region image_section(const ElfFile *file, const char *name) {
    Elf64_Shdr section;
    if (!elf_file_find_section(file, name, &section))
        return (Region){0};
    Bytes contents = elf_file_contents(file, &section);
    return (Region){contents.data, contents.size, section.sh_addr};
}

uint64_t image_text_shift(const ElfFile *file, uint64_t address) {
    Elf64_Phdr segment;
    for (size_t i = 0; elf_file_segment(file, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            (!address || address - segment.p_vaddr < segment.p_memsz))
            return segment.p_vaddr - segment.p_offset;
    return 0;
}

static void match_symbols(Bytes table, Bytes strings, const char *const *names, Elf64_Sym *symbols,
                          size_t count) {
    Elf64_Sym symbol;
    for (size_t at = 0; bytes_copy(table, at, &symbol, sizeof symbol); at += sizeof symbol) {
        Bytes rest = bytes_from(strings, symbol.st_name);
        const char *name = (const char *)rest.data;
        /* C++ libraries have symbols by the hundred thousand. */
        if (symbol.st_shndx == SHN_UNDEF || rest.size < 2 || name[1] == 'Z')
            continue;
        for (size_t wanted = 0; wanted < count; wanted++)
            if (name[0] == names[wanted][0] && name[1] == names[wanted][1] &&
                strncmp(name, names[wanted], rest.size) == 0)
                symbols[wanted] = symbol;
    }
}

bool image_find_symbols(const ElfFile *file, uint32_t type, const char *const *names, Elf64_Sym *symbols,
                        size_t count) {
    Elf64_Shdr table;
    for (size_t i = 0; elf_file_section(file, i, &table); i++)
        if (table.sh_type == type) {
            match_symbols(elf_file_contents(file, &table), elf_file_linked_contents(file, &table), names,
                          symbols, count);
            return true;
        }
    return false;
}

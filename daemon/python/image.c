/* Looks things up in an ELF file as it would lie in memory. */
#include "daemon/python/image.h"

#include <glib.h>
#include <string.h>

static Region file_region(Elf *elf, uint64_t offset, uint64_t bytes, uint64_t address) {
    size_t file_bytes = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &file_bytes);
    if (!file || offset >= file_bytes)
        return (Region){0};
    return (Region){file + offset, MIN(bytes, file_bytes - offset), address};
}

Region image_at(Elf *elf, uint64_t address) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        uint64_t offset = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && offset < segment.p_filesz)
            return file_region(elf, segment.p_offset + offset, segment.p_filesz - offset, address);
    }
    return (Region){0};
}

Region image_section(Elf *elf, const char *name) {
    size_t names;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return (Region){0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);)
        if (header.sh_type != SHT_NOBITS && g_strcmp0(elf_strptr(elf, names, header.sh_name), name) == 0)
            return file_region(elf, header.sh_offset, header.sh_size, header.sh_addr);
    return (Region){0};
}

uint64_t image_text_shift(Elf *elf, uint64_t address) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            (!address || address - segment.p_vaddr < segment.p_memsz))
            return segment.p_vaddr - segment.p_offset;
    return 0;
}

static void match_symbols(Elf *elf, Elf_Scn *table, size_t strings_index, const char *const *names,
                          GElf_Sym *symbols, size_t count) {
    Elf_Data *entries = elf_getdata(table, NULL),
             *strings = elf_rawdata(elf_getscn(elf, strings_index), NULL);
    GElf_Sym symbol;
    for (int i = 0; strings && strings->d_buf && gelf_getsym(entries, i, &symbol); i++) {
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= strings->d_size)
            continue;
        const char *name = (const char *)strings->d_buf + symbol.st_name;
        size_t room = strings->d_size - symbol.st_name;
        /* C++ libraries have symbols by the hundred thousand. */
        if (room < 2 || name[1] == 'Z')
            continue;
        for (size_t wanted = 0; wanted < count; wanted++)
            if (name[0] == names[wanted][0] && name[1] == names[wanted][1] &&
                strncmp(name, names[wanted], room) == 0)
                symbols[wanted] = symbol;
    }
}

bool image_find_symbols(Elf *elf, uint32_t type, const char *const *names, GElf_Sym *symbols, size_t count) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);)
        if (header.sh_type == type) {
            match_symbols(elf, section, header.sh_link, names, symbols, count);
            return true;
        }
    return false;
}

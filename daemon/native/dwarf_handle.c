/* Opens libdw on a file that is already mapped. */
#include "daemon/native/dwarf_handle.h"

#include <sys/mman.h>

bool dwarf_handle_open(DwarfHandle *handle, ElfFile *file, Dwarf *shared) {
    if (handle->dwarf)
        return true;
    /* libelf allocates for each section at once, and may write to the headers of an image in memory. */
    Bytes image = elf_file_bytes(file);
    if (!elf_file_header(file)->e_shnum || elf_file_is_damaged(file) ||
        mprotect((void *)image.data, image.size, PROT_READ | PROT_WRITE) != 0)
        return false;
    elf_version(EV_CURRENT);
    handle->elf = elf_memory((char *)image.data, image.size);
    handle->dwarf = handle->elf ? dwarf_begin_elf(handle->elf, DWARF_C_READ, NULL) : NULL;
    if (handle->dwarf) /* Without one, libdw would open whatever path the file names. */
        dwarf_setalt(handle->dwarf, shared ?: handle->dwarf);
    else
        dwarf_handle_close(handle);
    return handle->dwarf;
}

void dwarf_handle_close(DwarfHandle *handle) {
    g_clear_pointer(&handle->dwarf, dwarf_end);
    g_clear_pointer(&handle->elf, elf_end);
}

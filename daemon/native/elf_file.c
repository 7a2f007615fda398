/* Maps ELF files, finds their parts, and survives their being truncated. */
#include "daemon/native/elf_file.h"

#include "daemon/native/architecture.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MAX_SEGMENTS 64
/* Holds the program headers and, as linkers lay files out, the build ID. */
#define FINGERPRINT_BYTES 1024

struct ElfFile {
    GList link;
    Bytes bytes;
    size_t page_bytes;
    Elf64_Ehdr header;
    uint64_t fingerprint;
    volatile sig_atomic_t damaged, has_blanks;
};

/* Global because a signal handler can reach nothing else. */
static GQueue mapped_files = G_QUEUE_INIT;
static struct sigaction earlier_action;

static bool map_zeros(const uint8_t *start, size_t size) {
    return mmap((void *)start, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

/* Reading past the end of a file that has shrunk raises SIGBUS. Zeros take the place of what is gone. */
static void on_bus_error(int number, siginfo_t *signal, void *context) {
    (void)context;
    for (GList *link = mapped_files.head; link; link = link->next) {
        ElfFile *file = link->data;
        size_t offset = ((uintptr_t)signal->si_addr - (uintptr_t)file->bytes.data) & -file->page_bytes;
        if (offset < file->bytes.size && map_zeros(file->bytes.data + offset, file->bytes.size - offset)) {
            file->damaged = true;
            return;
        }
    }
    sigaction(number, &earlier_action, NULL);
    (void)raise(number);
}

static uint64_t fingerprint(const ElfFile *file) {
    return XXH3_64bits(file->bytes.data, MIN(file->bytes.size, FINGERPRINT_BYTES));
}

static bool is_for_this_machine(const Elf64_Ehdr *header) {
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_machine == ELF_MACHINE;
}

ElfFile *elf_file_new(int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof(Elf64_Ehdr))
        return NULL;
    /* A page of zeros follows, to end any string whose terminator is overwritten after a library saw it. */
    size_t size = status.st_size, page_bytes = getpagesize();
    void *start = mmap(NULL, size + page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;

    g_autoptr(ElfFile) file = g_new(ElfFile, 1);
    *file = (ElfFile){.link.data = file, .bytes = {start, size}, .page_bytes = page_bytes};
    if (g_queue_is_empty(&mapped_files))
        sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
                  &earlier_action);
    g_queue_push_head_link(&mapped_files, &file->link);
    if (mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED, fd, 0) == MAP_FAILED)
        return NULL;

    file->fingerprint = fingerprint(file);
    memcpy(&file->header, start, sizeof file->header);
    if (!is_for_this_machine(&file->header))
        return NULL;
    if (file->header.e_shnum > MAX_SECTIONS)
        file->header.e_shnum = 0;
    return g_steal_pointer(&file);
}

void elf_file_free(ElfFile *file) {
    if (!file)
        return;
    g_queue_unlink(&mapped_files, &file->link);
    if (g_queue_is_empty(&mapped_files))
        sigaction(SIGBUS, &earlier_action, NULL);
    munmap((void *)file->bytes.data, file->bytes.size + file->page_bytes);
    g_free(file);
}

bool elf_file_is_damaged(ElfFile *file) {
    if (fingerprint(file) != file->fingerprint)
        file->damaged = true;
    return file->damaged;
}

void elf_file_blank(ElfFile *file, Bytes part) {
    file->has_blanks = true;
    part = bytes_from(part, -(uintptr_t)part.data & (file->page_bytes - 1));
    if (part.size >= file->page_bytes)
        (void)map_zeros(part.data, part.size & -file->page_bytes);
}

bool elf_file_has_blanks(const ElfFile *file) {
    return file->has_blanks;
}

Bytes elf_file_bytes(const ElfFile *file) {
    return file->bytes;
}

const Elf64_Ehdr *elf_file_header(const ElfFile *file) {
    return &file->header;
}

bool elf_file_segment(const ElfFile *file, size_t index, Elf64_Phdr *segment) {
    return index < MIN(file->header.e_phnum, MAX_SEGMENTS) &&
           bytes_copy(file->bytes, file->header.e_phoff + index * sizeof *segment, segment, sizeof *segment);
}

bool elf_file_find_segment(const ElfFile *file, uint32_t type, Elf64_Phdr *segment) {
    for (size_t i = 0; elf_file_segment(file, i, segment); i++)
        if (segment->p_type == type)
            return true;
    return false;
}

bool elf_file_section(const ElfFile *file, size_t index, Elf64_Shdr *section) {
    return index < file->header.e_shnum &&
           bytes_copy(file->bytes, file->header.e_shoff + index * sizeof *section, section, sizeof *section);
}

bool elf_file_section_is(const ElfFile *file, const Elf64_Shdr *section, const char *name) {
    Elf64_Shdr names;
    return elf_file_section(file, file->header.e_shstrndx, &names) &&
           bytes_match(elf_file_contents(file, &names), section->sh_name, name, strlen(name) + 1);
}

bool elf_file_find_section(const ElfFile *file, const char *name, Elf64_Shdr *section) {
    for (size_t i = 0; elf_file_section(file, i, section); i++)
        if (section->sh_type != SHT_NOBITS && elf_file_section_is(file, section, name))
            return true;
    return false;
}

Bytes elf_file_contents(const ElfFile *file, const Elf64_Shdr *section) {
    if (section->sh_type == SHT_NOBITS)
        return (Bytes){0};
    return bytes_slice(file->bytes, section->sh_offset, section->sh_size);
}

Bytes elf_file_named_contents(const ElfFile *file, const char *name) {
    Elf64_Shdr section;
    return elf_file_find_section(file, name, &section) ? elf_file_contents(file, &section) : (Bytes){0};
}

Bytes elf_file_linked_contents(const ElfFile *file, const Elf64_Shdr *section) {
    Elf64_Shdr linked;
    return elf_file_section(file, section->sh_link, &linked) ? elf_file_contents(file, &linked) : (Bytes){0};
}

Bytes elf_file_at(const ElfFile *file, uint64_t address) {
    Elf64_Phdr segment;
    for (size_t i = 0; elf_file_segment(file, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return bytes_from(bytes_slice(file->bytes, segment.p_offset, segment.p_filesz),
                              address - segment.p_vaddr);
    return (Bytes){0};
}

Bytes elf_file_build_id(const ElfFile *file) {
    Bytes note = elf_file_named_contents(file, ".note.gnu.build-id");
    Elf64_Nhdr header;
    if (!bytes_copy(note, 0, &header, sizeof header) || header.n_type != NT_GNU_BUILD_ID)
        return (Bytes){0};
    return bytes_slice(note, sizeof header + sizeof ELF_NOTE_GNU, header.n_descsz);
}

/* A 64-bit ELF file in memory that its owner may truncate or rewrite at any time. Main thread only. */
#pragma once

#include "daemon/native/bytes.h"

#include <elf.h>

#define MAX_SECTIONS 4096

typedef struct ElfFile ElfFile;

/* Maps the file and leaves `fd` open. NULL unless it is ELF for this machine. */
ElfFile *elf_file_new(int fd);
void elf_file_free(ElfFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_free)

/* Whether the file has shrunk or changed. What was read from it just now is then not to be trusted. */
bool elf_file_is_damaged(ElfFile *file);

/* Makes the whole pages within a part read as zeros from now on. A signal handler may call it. */
void elf_file_blank(ElfFile *file, Bytes part);
bool elf_file_has_blanks(const ElfFile *file);

Bytes elf_file_bytes(const ElfFile *file);
const Elf64_Ehdr *elf_file_header(const ElfFile *file);

/* All are false, or empty, for what does not exist. */
bool elf_file_segment(const ElfFile *file, size_t index, Elf64_Phdr *segment);
bool elf_file_find_segment(const ElfFile *file, uint32_t type, Elf64_Phdr *segment);
bool elf_file_section(const ElfFile *file, size_t index, Elf64_Shdr *section);
bool elf_file_find_section(const ElfFile *file, const char *name, Elf64_Shdr *section);
bool elf_file_section_is(const ElfFile *file, const Elf64_Shdr *section, const char *name);
Bytes elf_file_contents(const ElfFile *file, const Elf64_Shdr *section);
Bytes elf_file_named_contents(const ElfFile *file, const char *name);
/* The contents of the section that this one links to, such as a symbol table's strings. */
Bytes elf_file_linked_contents(const ElfFile *file, const Elf64_Shdr *section);
/* From a virtual address to the end of its segment. */
Bytes elf_file_at(const ElfFile *file, uint64_t address);
Bytes elf_file_build_id(const ElfFile *file);

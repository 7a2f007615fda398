/* Finds the separate files that hold a binary's symbols and DWARF. */
#pragma once

#include "daemon/deadline.h"
#include "daemon/native/elf_file.h"

/* The process that brought a binary to our notice. */
typedef struct {
    char *path; /* Of the binary, as that process sees it. */
    pid_t pid;
    uid_t owner;
    uid_t author; /* Owns the binary. Only they and root may say what is in it: all its users share the names.
                   */
    uint32_t account;   /* Pays for the search. */
    Deadline *deadline; /* Guards against file systems that hang. May be NULL. */
} Origin;

/* By build ID or debuglink. Both give NULL unless a file is found that belongs to this very build. */
ElfFile *debug_file_find(const Origin *origin, const ElfFile *binary);
/* The DWARF that dwz moved out of `debug` to share it; `link` is its .gnu_debugaltlink. */
ElfFile *debug_file_find_shared(const Origin *origin, Bytes link);

/* Recognises a Python interpreter from its ELF file. */
#pragma once

#include "daemon/native/elf_file.h"
#include "daemon/python/layouts.h"

/* What a file says about the interpreter in it. Plain data. */
typedef struct {
    struct interpreter interpreter; /* Its layout has version 0 if there is a problem. */
    DebugOffsets debug_offsets;     /* From 3.13. */
    uint64_t eval_address;
    char version[24];  /* Such as 3.14.0t; empty if unknown. */
    char problem[120]; /* Why its frames cannot be read; mostly empty. */
} Python;

/* False if the file holds no Python of any kind. One that is unknown is never guessed at: it gets a problem.
 */
bool python_recognise(const ElfFile *elf, Python *python);

/* Source files, lines and inlined functions, from DWARF. */
#pragma once

#include "daemon/native/debug_files.h"

typedef struct {
    char *symbol; /* Perhaps mangled, or NULL. */
    char *file;   /* Where the function is defined, or NULL. */
    uint32_t first_line;
    uint32_t line; /* 0 if unknown, or in another file. */
} Place;

typedef struct Source Source;

/* NULL without usable DWARF. The file must outlive the source. */
Source *source_new(ElfFile *file, const Origin *origin);
void source_free(Source *source);
size_t source_bytes(const Source *source);
/* See binary_rest. */
void source_rest(Source *source, bool forget);

/* Fills in the function at `address`, then those inlined into it, and returns their number. */
size_t source_find(Source *source, uint64_t address, Place *places, size_t max_places);
/* Frees their strings. */
void places_clear(Place *places, size_t count);

/* A unit's part of .debug_line: the names of its files, and the line of each address. */
#pragma once

#include "daemon/native/bytes.h"

/* Where a file keeps its line programs, and the strings that they refer to. */
typedef struct {
    Bytes lines, line_strings, strings, shared_strings;
} LineSections;

typedef struct {
    const LineSections *sections; /* NULL if the unit has no program. */
    uint64_t offset;
    const char *directory; /* In which it was compiled, or NULL. */
} LineUnit;

typedef struct {
    uint32_t file, line; /* The line is 0 where none applies. */
} SourceLine;

/* Where in its program to look for an address. It grows as far as the searches have had to go. */
typedef struct LineIndex LineIndex;

LineIndex *line_index_new(void);
void line_index_free(LineIndex *index);
size_t line_index_bytes(const LineIndex *index);

/* An index serves one unit. */
SourceLine line_program_find(const LineUnit *unit, LineIndex *index, uint32_t address);
/* The path of the file with this number, or NULL. The caller frees it. */
char *line_program_path(const LineUnit *unit, uint64_t file);

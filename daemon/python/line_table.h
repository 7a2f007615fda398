/* Decodes a code object's table of lines. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint16_t version; /* PYTHON_VERSION */
    uint32_t first_line;
    const uint8_t *data; /* Untrusted. */
    size_t bytes;
} LineTable;

/* The line at a byte offset into the bytecode; the first line before the start, and 0 where there is none. */
uint32_t line_table_find(const LineTable *table, int64_t offset);

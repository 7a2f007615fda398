/* A table of text that fits the terminal, and is whole and plain in a pipe. */
#pragma once

#include "client/terminal/terminal.h"

typedef enum {
    COLUMN_LEFT = 0,
    COLUMN_RIGHT = 1 << 0,
    /* Where the table is too wide, these give way. */
    COLUMN_CUT_END = 1 << 1,   /* For names. */
    COLUMN_CUT_START = 1 << 2, /* For paths. */
    COLUMN_OPTIONAL = 1 << 3,  /* Left out, the last first, rather than cut the others too short. */
    COLUMN_CODE = 1 << 4,      /* Is too short at a width that would do for a name. */
} ColumnFlags;

typedef struct Table Table;

Table *table_new(void);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* All columns come before the first cell. `heading` must outlive the table. */
void table_add_column(Table *table, const char *heading, ColumnFlags flags);
/* Adds the next cell, row by row. The text may be untrusted. */
G_GNUC_PRINTF(2, 3) void table_add(Table *table, const char *format, ...);
/* Styles the cell that was added last. */
void table_style(Table *table, Style style);

void table_print(const Table *table, const Terminal *terminal);

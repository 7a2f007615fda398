/* Lays out and prints tables. */
#include "client/terminal/table.h"

#include "include/text.h"

#include <string.h>

#define GAP 2
#define ELLIPSIS "…"
/* A column is cut to the first width before optional ones go, and to the second after. */
#define READABLE_WIDTH 22
#define SMALLEST_WIDTH 4
#define READABLE_CODE_WIDTH 58

typedef struct {
    const char *heading;
    ColumnFlags flags;
    int width;
} Column;

typedef struct {
    char *text;
    Style style;
} Cell;

struct Table {
    GArray *columns, *cells;
};

static void clear_cell(void *cell) {
    g_free(((Cell *)cell)->text);
}

Table *table_new(void) {
    Table *table = g_new(Table, 1);
    table->columns = g_array_new(FALSE, FALSE, sizeof(Column));
    table->cells = g_array_new(FALSE, FALSE, sizeof(Cell));
    g_array_set_clear_func(table->cells, clear_cell);
    return table;
}

void table_free(Table *table) {
    g_array_unref(table->columns);
    g_array_unref(table->cells);
    g_free(table);
}

static Column *column_at(const Table *table, guint index) {
    return &g_array_index(table->columns, Column, index);
}

void table_add_column(Table *table, const char *heading, ColumnFlags flags) {
    Column column = {heading, flags, terminal_text_width(heading)};
    g_array_append_val(table->columns, column);
}

void table_add(Table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    Cell cell = {text_printable(text, strlen(text)), STYLE_PLAIN};
    Column *column = column_at(table, table->cells->len % table->columns->len);
    int width = terminal_text_width(cell.text);
    column->width = MAX(column->width, width);
    g_array_append_val(table->cells, cell);
}

void table_style(Table *table, Style style) {
    g_array_index(table->cells, Cell, table->cells->len - 1).style = style;
}

/* Gives each column its width, with those that may be cut at most `cap` wide. Returns the table's width. */
static int lay_out(const Table *table, guint optional_until, int cap, int code_cap, int *widths) {
    int total = -GAP;
    for (guint i = 0; i < table->columns->len; i++) {
        const Column *column = column_at(table, i);
        widths[i] = column->width;
        if (column->flags & (COLUMN_CUT_END | COLUMN_CUT_START))
            widths[i] = MIN(widths[i], column->flags & COLUMN_CODE ? code_cap : cap);
        if (column->flags & COLUMN_OPTIONAL && i >= optional_until)
            widths[i] = 0;
        total += widths[i] ? widths[i] + GAP : 0;
    }
    return total;
}

static void fit(const Table *table, int width, int *widths) {
    guint optional_until = table->columns->len;
    while (width && optional_until > 0 &&
           lay_out(table, optional_until, READABLE_WIDTH, READABLE_CODE_WIDTH, widths) > width)
        optional_until--;
    int cap = width ? width : G_MAXINT;
    while (lay_out(table, optional_until, cap, cap, widths) > width && width && cap > SMALLEST_WIDTH)
        cap--;
}

static char *cut(const char *text, int width, ColumnFlags flags) {
    int excess = terminal_text_width(text) - width;
    if (excess <= 0)
        return g_strdup(text);
    if (!(flags & COLUMN_CUT_START))
        return g_strdup_printf("%.*s" ELLIPSIS, (int)(terminal_text_fit(text, width - 1) - text), text);
    for (; excess >= 0; text = g_utf8_next_char(text))
        excess -= terminal_character_width(g_utf8_get_char(text));
    return g_strconcat(ELLIPSIS, text, NULL);
}

static void print_row(const Table *table, const Terminal *terminal, const int *widths, const Cell *cells) {
    int owed_spaces = 0; /* Written only before more text, so that no line ends in spaces. */
    for (guint i = 0; i < table->columns->len; i++) {
        if (!widths[i])
            continue;
        ColumnFlags flags = column_at(table, i)->flags;
        g_autofree char *text = cut(cells[i].text, widths[i], flags);
        int padding = widths[i] - terminal_text_width(text);
        owed_spaces += flags & COLUMN_RIGHT ? padding : 0;
        if (*text) {
            fprintf(terminal->stream, "%*s", owed_spaces, "");
            terminal_write(terminal, cells[i].style, text);
            owed_spaces = 0;
        }
        owed_spaces += GAP + (flags & COLUMN_RIGHT ? 0 : padding);
    }
    fputc('\n', terminal->stream);
}

void table_print(const Table *table, const Terminal *terminal) {
    guint count = table->columns->len;
    g_autofree int *widths = g_new0(int, count);
    fit(table, terminal->width, widths);
    g_autofree Cell *headings = g_new(Cell, count);
    for (guint i = 0; i < count; i++)
        headings[i] = (Cell){(char *)column_at(table, i)->heading, STYLE_BOLD};
    print_row(table, terminal, widths, headings);
    for (guint first = 0; first + count <= table->cells->len; first += count)
        print_row(table, terminal, widths, &g_array_index(table->cells, Cell, first));
}

/* What a stream can show, and the small things that commands print on it. */
#pragma once

#include "include/protocol.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    FILE *stream;
    int width;   /* In columns; 0 for a pipe or a file, where nothing is cut. */
    bool colour; /* False for a pipe or a file, and under NO_COLOR. */
} Terminal;

Terminal terminal_of(FILE *stream);

typedef enum {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_RED,
    STYLE_GREEN,
    STYLE_YELLOW,
    STYLE_BLUE,
    STYLE_MAGENTA,
    STYLE_CYAN,
} Style;

/* Columns that printable text takes. */
int terminal_text_width(const char *text);
int terminal_character_width(gunichar character);
/* The end of the longest beginning of `text` that fits in `width` columns. */
const char *terminal_text_fit(const char *text, int width);
/* Writes printable text as it is. */
void terminal_write(const Terminal *terminal, Style style, const char *text);
/* Writes a line of printable text and its newline, wrapped at spaces to fit. */
G_GNUC_PRINTF(3, 4) void terminal_line(const Terminal *terminal, Style style, const char *format, ...);

/* Prints what --json gives on standard output. Takes over `value`. */
void print_json(json_t *value);

/* A line on standard error that is redrawn in place: only on a terminal, only once the work has lasted a
 * moment, and a few times a second however often it is called. Declare `g_auto(Progress) progress = {0}`. */
typedef struct {
    int64_t next_us;
    bool shown;
} Progress;
G_GNUC_PRINTF(2, 3) void progress_show(Progress *progress, const char *format, ...);
void progress_clear(Progress *progress);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Progress, progress_clear)

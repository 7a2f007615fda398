/* Writes styled, wrapped text and progress lines. */
#include "client/terminal/terminal.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FALLBACK_WIDTH 80
#define PROGRESS_INTERVAL_US 250000
#define ERASE_LINE "\r\033[K"

Terminal terminal_of(FILE *stream) {
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0)
        return (Terminal){.stream = stream};
    const char *no_colour = g_getenv("NO_COLOR");
    bool colour = !(no_colour && *no_colour) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    return (Terminal){stream, size.ws_col ? size.ws_col : FALLBACK_WIDTH, colour};
}

int terminal_character_width(gunichar character) {
    return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

int terminal_text_width(const char *text) {
    int width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += (guchar)*text < 0x80 ? 1 : terminal_character_width(g_utf8_get_char(text));
    return width;
}

const char *terminal_text_fit(const char *text, int width) {
    while (*text && (width -= terminal_character_width(g_utf8_get_char(text))) >= 0)
        text = g_utf8_next_char(text);
    return text;
}

void terminal_write(const Terminal *terminal, Style style, const char *text) {
    static const int CODES[] = {
        [STYLE_BOLD] = 1,    [STYLE_DIM] = 2,   [STYLE_RED] = 31,     [STYLE_GREEN] = 32,
        [STYLE_YELLOW] = 33, [STYLE_BLUE] = 34, [STYLE_MAGENTA] = 35, [STYLE_CYAN] = 36};
    if (terminal->colour && style != STYLE_PLAIN && *text)
        fprintf(terminal->stream, "\033[%dm%s\033[0m", CODES[style], text);
    else
        fputs(text, terminal->stream);
}

void terminal_line(const Terminal *terminal, Style style, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    const char *rest = text;
    do {
        /* Two columns hold any character, so each round takes at least one. */
        const char *end =
            terminal->width ? terminal_text_fit(rest, MAX(terminal->width, 2)) : strchr(rest, 0);
        const char *space = *end ? memrchr(rest, ' ', end - rest + 1) : NULL;
        g_autofree char *line = g_strndup(rest, (space ? space : end) - rest);
        terminal_write(terminal, style, line);
        fputc('\n', terminal->stream);
        rest = space ? space + 1 : end;
    } while (*rest);
}

void print_json(json_t *value) {
    /* A failed write leaves its mark on the stream, which main checks. */
    (void)json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    putchar('\n');
    json_decref(value);
}

void progress_show(Progress *progress, const char *format, ...) {
    int64_t now_us = g_get_monotonic_time();
    if (now_us < progress->next_us)
        return;
    bool first = progress->next_us == 0;
    progress->next_us = now_us + PROGRESS_INTERVAL_US;
    Terminal terminal = terminal_of(stderr);
    if (first || !terminal.width)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, ERASE_LINE "%.*s", (int)(terminal_text_fit(text, terminal.width - 1) - text), text);
    progress->shown = true;
}

void progress_clear(Progress *progress) {
    if (progress->shown)
        fputs(ERASE_LINE, stderr);
    *progress = (Progress){0};
}

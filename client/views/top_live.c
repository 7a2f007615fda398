/* Redraws the table of `top` every second, and changes it by key. */
#include "client/views/top_live.h"

#include "client/times.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REFRESH_MS 1000
#define DEFAULT_WINDOW "10s"
#define MIN_ROWS 5
/* The lines that are not rows: headings, the hottest lines and the keys. */
#define OTHER_LINES 16
#define KEYS "q quit  space pause  s sort  g group  l lines  f frames  t threads  G GIL"

/* Turns the ANSI styles that terminal_write uses into attributes. */
static void draw_line(int row, const char *text) {
    move(row, 0);
    for (const char *escape; (escape = strchr(text, '\033'));) {
        addnstr(text, (int)(escape - text));
        char *end;
        int code = (int)strtol(escape + strlen("\033["), &end, 10);
        attrset(code == 1 ? A_BOLD : code == 2 ? A_DIM : code > 30 ? COLOR_PAIR(code - 30) : A_NORMAL);
        text = end + 1;
    }
    addstr(text);
}

static void draw(const Profile *profile, TopOptions options, bool paused) {
    g_autofree char *text = NULL;
    size_t length;
    Terminal terminal = {open_memstream(&text, &length), COLS, terminal_of(stdout).colour};
    if (!terminal.stream)
        return;
    if (!options.limit) /* A quarter as many native rows come on top. */
        options.limit = MAX((LINES - OTHER_LINES) * 4 / 5, MIN_ROWS);
    top_print(profile, &options, &terminal);
    (void)fclose(terminal.stream);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    erase();
    for (int row = 0; lines[row] && row < LINES - 1; row++)
        draw_line(row, lines[row]);
    attrset(A_REVERSE);
    mvaddnstr(LINES - 1, 0, paused ? "Paused: space goes on" : KEYS, COLS);
    attrset(A_NORMAL);
    refresh();
}

static void apply_key(TopOptions *options, int key) {
    View *view = &options->view;
    if (key == 's')
        options->sort = options->sort == SORT_SELF ? SORT_TOTAL : SORT_SELF;
    else if (key == 'g' && !options->function)
        options->grouping = options->grouping == GROUP_FUNCTION ? GROUP_FILE
                            : options->grouping == GROUP_FILE   ? GROUP_PACKAGE
                                                                : GROUP_FUNCTION;
    else if (key == 'f')
        view->frames = view->frames == FRAMES_ALL      ? FRAMES_PYTHON
                       : view->frames == FRAMES_PYTHON ? FRAMES_MIXED
                                                       : FRAMES_ALL;
    view->by_line ^= key == 'l';
    view->by_thread ^= key == 't';
    view->gil ^= key == 'G';
}

/* The range is read again each time, so that `--since 1m` is a window that moves. */
static bool update(Profile **profile, const Target *target, const char *socket_path, GError **error) {
    Target now = *target;
    const char *since = target->since || target->until ? target->since : DEFAULT_WINDOW;
    g_clear_pointer(profile, profile_free);
    return parse_range(since, target->until, g_get_real_time(), &now.selector.span.since_us,
                       &now.selector.span.until_us, error) &&
           (*profile = target_read(&now, socket_path, true, error));
}

static void set_up_screen(void) {
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    timeout(REFRESH_MS);
    if (terminal_of(stdout).colour && start_color() == OK && use_default_colors() == OK)
        for (short colour = COLOR_RED; colour <= COLOR_CYAN; colour++)
            init_pair(colour, colour, -1);
}

bool top_live(const Target *target, const char *socket_path, TopOptions options, GError **error) {
    if (target->path)
        return fail(error, ERROR_USAGE,
                    "a saved profile does not change: --live needs a PID, a service or --all");
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(error, ERROR_USAGE, "--live needs a terminal");
    g_autoptr(Profile) profile = NULL;
    if (!update(&profile, target, socket_path, error))
        return false;
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return fail(error, ERROR_FAILED, "cannot drive this terminal: check TERM");
    set_up_screen();
    for (bool paused = false; profile && isatty(STDIN_FILENO);) {
        draw(profile, options, paused);
        int key = getch();
        if (key == 'q')
            break;
        paused ^= key == ' ';
        apply_key(&options, key);
        if (key == ERR && !paused)
            (void)update(&profile, target, socket_path, error);
    }
    endwin();
    delscreen(screen);
    return profile;
}

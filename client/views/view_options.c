/* Reads a view from the command line. */
#include "client/choice.h"
#include "client/views/view.h"

bool view_set(View *view, const char *option, const char *value, GError **error) {
    static const char *const FRAMES[] = {
        [FRAMES_PYTHON] = "python", [FRAMES_MIXED] = "mixed", [FRAMES_ALL] = "all"};
    static const char *const BY[] = {"function", "line"};
    static const char *const MEMORY[] = {"kept", "transient", "released"};
    int choice = -1;
    if (g_str_equal(option, "frames")) {
        if ((choice = parse_choice(option, value, FRAMES, G_N_ELEMENTS(FRAMES), error)) >= 0)
            view->frames = choice;
    } else if (g_str_equal(option, "by")) {
        if ((choice = parse_choice(option, value, BY, G_N_ELEMENTS(BY), error)) >= 0)
            view->by_line = choice;
    } else if (g_str_equal(option, "memory")) {
        if ((choice = parse_choice(option, value, MEMORY, G_N_ELEMENTS(MEMORY), error)) >= 0)
            view->memory = choice;
    } else {
        return fail(error, ERROR_USAGE, "a view has no option '%s'", option);
    }
    return choice >= 0;
}

static gboolean on_choice(const char *option, const char *value, gpointer view, GError **error) {
    return view_set(view, option + strlen("--"), value, error);
}

GOptionGroup *view_option_group(View *view) {
    const GOptionEntry entries[] = {
        {"frames", 0, 0, G_OPTION_ARG_CALLBACK, on_choice, "python, mixed (default) or all", "WHICH"},
        {"by", 0, 0, G_OPTION_ARG_CALLBACK, on_choice, "function (default) or line", "WHAT"},
        {"gil", 0, 0, G_OPTION_ARG_NONE, &view->gil, "Only samples that hold the GIL", NULL},
        {"by-thread", 0, 0, G_OPTION_ARG_NONE, &view->by_thread, "Keep threads apart", NULL},
        {"merge", 0, 0, G_OPTION_ARG_NONE, &view->merge, "Do not keep processes apart", NULL},
        {"memory", 0, 0, G_OPTION_ARG_CALLBACK, on_choice, "kept (default), transient or released", "BYTES"},
        G_OPTION_ENTRY_NULL,
    };
    GOptionGroup *group = g_option_group_new(
        "view", "What to show:", "Show the options that choose frames and samples", view, NULL);
    g_option_group_add_entries(group, entries);
    return group;
}

/* Reads the options that choose and order the rows of `top` and `diff`. */
#include "client/choice.h"
#include "client/views/top.h"

static gboolean on_sort(G_GNUC_UNUSED const char *option, const char *value, gpointer options,
                        GError **error) {
    int sort = parse_choice("sort", value, SORT_NAMES, SORT_COUNT, error);
    ((TopOptions *)options)->sort = MAX(sort, 0);
    return sort >= 0;
}

static gboolean on_group(G_GNUC_UNUSED const char *option, const char *value, gpointer options,
                         GError **error) {
    static const char *const NAMES[] = {
        [GROUP_FUNCTION] = "function", [GROUP_FILE] = "file", [GROUP_PACKAGE] = "package"};
    int grouping = parse_choice("group", value, NAMES, G_N_ELEMENTS(NAMES), error);
    ((TopOptions *)options)->grouping = MAX(grouping, 0);
    return grouping >= 0;
}

static gboolean on_filter(G_GNUC_UNUSED const char *option, const char *value, gpointer options,
                          G_GNUC_UNUSED GError **error) {
    ((TopOptions *)options)->filter = g_intern_string(value);
    return TRUE;
}

GOptionGroup *top_option_group(TopOptions *options) {
    const GOptionEntry entries[] = {
        {"limit", 'n', 0, G_OPTION_ARG_INT, &options->limit, "At most N rows (default 20; 0 for all)", "N"},
        {"sort", 0, 0, G_OPTION_ARG_CALLBACK, on_sort, "self (default) or total; in top also calls or name",
         "KEY"},
        {"group", 0, 0, G_OPTION_ARG_CALLBACK, on_group, "function (default), file or package", "WHAT"},
        {"filter", 0, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, on_filter,
         "Only rows whose name or file has this text", "TEXT"},
        G_OPTION_ENTRY_NULL,
    };
    GOptionGroup *group =
        g_option_group_new("rows", "Rows:", "Show the options that choose and order rows", options, NULL);
    g_option_group_add_entries(group, entries);
    return group;
}

/* smolder top: the hottest functions. */
#include "client/choice.h"
#include "client/commands.h"
#include "client/views/top_live.h"

#define DEFAULT_ROWS 20

static bool read_choices(TopOptions *options, const char *sort_name, const char *group_name, GError **error) {
    static const char *const GROUP_NAMES[] = {
        [GROUP_FUNCTION] = "function", [GROUP_FILE] = "file", [GROUP_PACKAGE] = "package"};
    int sort = sort_name ? parse_choice("sort", sort_name, SORT_NAMES, SORT_COUNT, error) : SORT_SELF;
    if (sort < 0)
        return false;
    int grouping = group_name
                       ? parse_choice("group", group_name, GROUP_NAMES, G_N_ELEMENTS(GROUP_NAMES), error)
                       : GROUP_FUNCTION;
    if (grouping < 0)
        return false;
    options->sort = sort;
    options->grouping = grouping;
    return !options->function || grouping == GROUP_FUNCTION ||
           fail(error, ERROR_USAGE, "--function and --group exclude each other");
}

static bool run_top(Invocation *invocation, GError **error) {
    g_auto(Target) target = {0};
    TopOptions options = {.limit = -1};
    g_autofree char *sort = NULL;
    g_autofree char *group = NULL;
    g_autofree char *filter = NULL;
    g_autofree char *function = NULL;
    gboolean json = FALSE, live = FALSE;
    const GOptionEntry entries[] = {
        {"limit", 'n', 0, G_OPTION_ARG_INT, &options.limit, "At most N rows (default 20; 0 for all)", "N"},
        {"sort", 0, 0, G_OPTION_ARG_STRING, &sort, "self (default), total, calls or name", "KEY"},
        {"group", 0, 0, G_OPTION_ARG_STRING, &group, "function (default), file or package", "WHAT"},
        {"filter", 0, 0, G_OPTION_ARG_FILENAME, &filter, "Only rows whose name or file has this text",
         "TEXT"},
        {"function", 0, 0, G_OPTION_ARG_FILENAME, &function, "This function's callers and callees", "NAME"},
        {"live", 0, 0, G_OPTION_ARG_NONE, &live, "Fill the screen and keep it up to date", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON, with every row", NULL},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, target_option_group(&target),
                       view_option_group(&options.view), NULL))
        return false;
    options.filter = filter;
    options.function = function;
    if (options.limit < 0)
        options.limit = json || live ? 0 : DEFAULT_ROWS;
    if (json && live)
        return fail(error, ERROR_USAGE, "--json and --live exclude each other");
    if (!read_choices(&options, sort, group, error) || !target_parse(&target, invocation, error))
        return false;
    if (live)
        return top_live(&target, invocation->socket_path, options, error);

    g_autoptr(Profile) profile = target_read(&target, invocation->socket_path, options.view.by_thread, error);
    if (!profile)
        return false;
    Terminal terminal = terminal_of(stdout);
    if (json)
        print_json(top_json(profile, &options));
    else
        top_print(profile, &options, &terminal);
    return true;
}

const Command top_command = {
    .name = "top",
    .arguments = "TARGET",
    .summary = "List the hottest functions",
    .examples = "  smolder top 4242 --live\n"
                "  smolder top --service api --since 03:00 --until 03:10 --group package\n"
                "  smolder top slow.pb.gz --function _strptime",
    .run = run_top,
};

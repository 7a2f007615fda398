/* smolder top: the hottest functions. */
#include "client/commands.h"
#include "client/views/top_live.h"

static bool run_top(Invocation *invocation, GError **error) {
    g_auto(Target) target = {0};
    TopOptions options = {.limit = -1};
    g_autofree char *function = NULL;
    gboolean json = FALSE, live = FALSE;
    const GOptionEntry entries[] = {
        {"function", 0, 0, G_OPTION_ARG_FILENAME, &function, "This function's callers and callees", "NAME"},
        {"live", 0, 0, G_OPTION_ARG_NONE, &live, "Fill the screen and keep it up to date", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON, with every row", NULL},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, top_option_group(&options), target_option_group(&target),
                       view_option_group(&options.view), NULL))
        return false;
    options.function = function;
    if (options.limit < 0)
        options.limit = json || live ? 0 : TOP_DEFAULT_ROWS;
    if (json && live)
        return fail(error, ERROR_USAGE, "--json and --live exclude each other");
    if (function && options.grouping != GROUP_FUNCTION)
        return fail(error, ERROR_USAGE, "--function and --group exclude each other");
    if (!target_parse(&target, invocation, error))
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

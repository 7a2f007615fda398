/* smolder lines: source annotated with what each line cost. */
#include "client/views/lines.h"
#include "client/commands.h"
#include "client/target.h"

#define DEFAULT_FUNCTIONS 3

static bool run_lines(Invocation *invocation, GError **error) {
    g_auto(Target) target = {0};
    LinesOptions options = {.limit = -1};
    g_autofree char *function = NULL;
    g_autofree char *file = NULL;
    gboolean json = FALSE;
    const GOptionEntry entries[] = {
        {"function", 0, 0, G_OPTION_ARG_FILENAME, &function, "Only functions of this name", "NAME"},
        {"file", 0, 0, G_OPTION_ARG_FILENAME, &file, "Only functions in this file", "PATH"},
        {"limit", 'n', 0, G_OPTION_ARG_INT, &options.limit, "The N hottest functions (default 3; 0 for all)",
         "N"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON", NULL},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, target_option_group(&target),
                       view_option_group(&options.view), NULL))
        return false;
    options.function = function;
    options.file = file;
    if (options.limit < 0)
        options.limit = json || function || file ? 0 : DEFAULT_FUNCTIONS;
    g_autoptr(Profile) profile = target_load(&target, invocation, false, error);
    if (!profile)
        return false;
    if (!json) {
        Terminal terminal = terminal_of(stdout);
        return lines_print(profile, &options, &terminal, error);
    }
    json_t *report = lines_json(profile, &options, error);
    if (!report)
        return false;
    print_json(report);
    return true;
}

const Command lines_command = {
    .name = "lines",
    .arguments = "TARGET",
    .summary = "Show source with the time or memory of each line",
    .examples = "  smolder lines 4242 --since 5m\n"
                "  smolder lines slow.pb.gz --function parse",
    .run = run_lines,
};

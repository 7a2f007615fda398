/* smolder flame: draws a profile as a flame graph. */
#include "client/flame/flame.h"
#include "client/commands.h"
#include "client/target.h"

#include <unistd.h>

#define DEFAULT_PATH "flame.html"

static bool run_flame(Invocation *invocation, GError **error) {
    g_auto(Target) target = {0};
    View view = {0};
    g_autofree char *format_name = NULL;
    g_autofree char *path = NULL;
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &path,
         "FILE.html or FILE.svg (default: " DEFAULT_PATH ", or SVG if standard output is redirected)",
         "FILE"},
        {"format", 'f', 0, G_OPTION_ARG_STRING, &format_name, "html or svg, whatever the name", "FORMAT"},
        {"root-at-bottom", 0, 0, G_OPTION_ARG_NONE, &view.root_at_bottom, "Draw callers below what they call",
         NULL},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, target_option_group(&target), view_option_group(&view),
                       NULL))
        return false;
    bool names_itself = !path && isatty(STDOUT_FILENO);
    const Format *format = flame_choose_format(format_name, names_itself ? DEFAULT_PATH : path, error);
    if (!format)
        return false;
    if (names_itself)
        path = g_strconcat("flame", format->extensions[0], NULL);
    target.ignore_lines = !view.by_line;
    g_autoptr(Profile) profile = target_load(&target, invocation, view.by_thread, error);
    if (!profile || !format_save(format, profile, &view, path, error))
        return false;
    if (profile->samples->len == 0)
        fputs("smolder: there are no samples, so the graph is empty\n", stderr);
    if (names_itself)
        fprintf(stderr, "Wrote %s. Open it in a browser.\n", path);
    return true;
}

const Command flame_command = {
    .name = "flame",
    .arguments = "TARGET",
    .summary = "Draw a flame graph, as an HTML file that works offline or as SVG",
    .examples = "  smolder flame 4242 --since 10m -o busy.html\n"
                "  smolder flame report.pb.gz --frames python -o report.svg",
    .run = run_flame,
};

/* smolder export: writes a profile in a file format. */
#include "client/commands.h"
#include "client/formats/formats.h"
#include "client/target.h"

static bool run_export(Invocation *invocation, GError **error) {
    g_auto(Target) target = {0};
    View view = {0};
    g_autofree char *format_name = NULL;
    g_autofree char *path = NULL;
    const GOptionEntry entries[] = {
        {"format", 'f', 0, G_OPTION_ARG_STRING, &format_name, "folded, pprof, speedscope or pstats",
         "FORMAT"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &path, "Write here, in the format of the extension",
         "FILE"},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, target_option_group(&target), view_option_group(&view),
                       NULL))
        return false;
    const Format *format = format_choose(format_name, path, "folded", error);
    if (!format)
        return false;
    bool keeps_threads = view.by_thread || g_str_equal(format->name, "pprof");
    g_autoptr(Profile) profile = target_load(&target, invocation, keeps_threads, error);
    return profile && format_save(format, profile, &view, path, error);
}

const Command export_command = {
    .name = "export",
    .arguments = "TARGET",
    .summary = "Save a profile as folded text, pprof, speedscope or pstats",
    .examples = "  smolder export 4242 --since 10m -o incident.pb.gz\n"
                "  smolder export incident.pb.gz --frames python --by line",
    .run = run_export,
};

/* Parses a subcommand's options. */
#include "client/command.h"

bool command_parse(Invocation *invocation, const GOptionEntry *entries, GError **error, ...) {
    const Command *command = invocation->command;
    g_autoptr(GOptionContext) context = g_option_context_new(command->arguments);
    g_autofree char *examples = g_strconcat("Examples:\n", command->examples, NULL);
    g_option_context_set_strict_posix(context, command->options_first);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, examples);

    const GOptionEntry common[] = {
        {"socket", 0, 0, G_OPTION_ARG_FILENAME, &invocation->socket_path, "The daemon's socket", "PATH"},
        G_OPTION_ENTRY_NULL,
    };
    if (entries)
        g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_add_main_entries(context, common, NULL);
    va_list groups;
    va_start(groups, error);
    for (GOptionGroup *group; (group = va_arg(groups, GOptionGroup *));)
        g_option_context_add_group(context, group);
    va_end(groups);

    /* GLib's --help would leave out the groups' options. */
    for (int i = 1; i < invocation->argc && !g_str_equal(invocation->argv[i], "--"); i++)
        if (g_str_equal(invocation->argv[i], "--help") || g_str_equal(invocation->argv[i], "-h"))
            invocation->argv[i] = (char *)"--help-all";
    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse(context, &invocation->argc, &invocation->argv, &cause))
        return fail(error, ERROR_USAGE, "%s", cause->message);
    if (!*command->arguments && invocation->argc > 1)
        return fail(error, ERROR_USAGE, "%s takes only options, not '%s'", command->name,
                    invocation->argv[1]);
    const char *from_environment = g_getenv("SMOLDER_SOCKET");
    if (!invocation->socket_path && from_environment && *from_environment)
        invocation->socket_path = g_strdup(from_environment);
    return true;
}

bool command_pid(const Invocation *invocation, pid_t *pid, GError **error) {
    gint64 number;
    if (invocation->argc != 2)
        return fail(error, ERROR_USAGE, "name one process by its PID; `smolder ps` lists them");
    if (!g_ascii_string_to_signed(invocation->argv[1], 10, 1, G_MAXINT32, &number, NULL))
        return fail(error, ERROR_USAGE, "'%s' is not a PID", invocation->argv[1]);
    *pid = number;
    return true;
}

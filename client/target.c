/* Turns TARGET into a profile, from a file or from the daemon. */
#include "client/target.h"

#include "client/formats/formats.h"
#include "client/times.h"

#include <string.h>
#include <unistd.h>

void target_clear(Target *target) {
    g_free(target->selector.service);
    g_free(target->selector.unit);
    g_free(target->selector.container);
    g_free(target->since);
    g_free(target->until);
    *target = (Target){0};
}

GOptionGroup *target_option_group(Target *target) {
    Selector *selector = &target->selector;
    /* A file name is GLib's word for text that it need not convert from the locale. */
    const GOptionArg text = G_OPTION_ARG_FILENAME;
    const GOptionEntry entries[] = {
        {"service", 0, 0, text, &selector->service, "The processes of a service", "NAME"},
        {"unit", 0, 0, text, &selector->unit, "The processes of a systemd unit", "UNIT"},
        {"container", 0, 0, text, &selector->container, "The processes of a container", "ID"},
        {"all", 0, 0, G_OPTION_ARG_NONE, &selector->all, "Every process that you may see", NULL},
        {"children", 0, 0, G_OPTION_ARG_NONE, &selector->children, "Add descendants", NULL},
        {"since", 0, 0, text, &target->since, "From this time: 90s, 2h, 03:00 or ISO 8601", "TIME"},
        {"until", 0, 0, text, &target->until, "Up to this time", "TIME"},
        G_OPTION_ENTRY_NULL,
    };
    GOptionGroup *group =
        g_option_group_new("target", "TARGET is a PID, a saved file, - for standard input, or:",
                           "Show the options that choose processes and times", NULL, NULL);
    g_option_group_add_entries(group, entries);
    return group;
}

bool target_resolve(Target *target, const char *argument, GError **error) {
    Selector *selector = &target->selector;
    int choices =
        !!argument + !!selector->service + !!selector->unit + !!selector->container + !!selector->all;
    if (choices != 1)
        return fail(error, ERROR_USAGE, "name %s: a PID, a file, --service, --unit, --container or --all",
                    choices ? "only one target" : "a target");
    if (argument && argument[strspn(argument, "0123456789")]) {
        target->path = argument;
        /* A bare word that names no file was most likely meant as a service. */
        if (!strpbrk(argument, "./") && !g_str_equal(argument, "-") && access(argument, F_OK) != 0)
            return fail(error, ERROR_NOT_FOUND, "there is no file '%s'; for a service, write --service %s",
                        argument, argument);
        if (target->since || target->until || selector->children)
            return fail(error, ERROR_USAGE,
                        "a saved profile is read whole: --since, --until and --children need the daemon");
        return true;
    }
    gint64 pid = 0;
    if (argument && !g_ascii_string_to_signed(argument, 10, 1, G_MAXINT32, &pid, NULL))
        return fail(error, ERROR_USAGE, "'%s' is not a PID; for a file of that name, write ./%s", argument,
                    argument);
    selector->pid = (int)pid;
    return parse_range(target->since, target->until, g_get_real_time(), &selector->span.since_us,
                       &selector->span.until_us, error);
}

Profile *target_read(const Target *target, const char *socket_path, bool by_thread, GError **error) {
    if (target->path)
        return format_load(target->path, target->ignore_lines, error);
    g_autoptr(Connection) connection = connection_new(socket_path, error);
    return connection ? query_profile(connection, &target->selector, by_thread, target->ignore_lines, error)
                      : NULL;
}

char **target_arguments(const Invocation *invocation) {
    /* GLib leaves `--` in when a dash follows it. */
    return invocation->argv + (g_strcmp0(invocation->argv[1], "--") == 0 ? 2 : 1);
}

bool target_parse(Target *target, const Invocation *invocation, GError **error) {
    char **arguments = target_arguments(invocation);
    if (g_strv_length(arguments) > 1)
        return fail(error, ERROR_USAGE, "name only one target: '%s' is one too many", arguments[1]);
    return target_resolve(target, *arguments, error);
}

Profile *target_load(Target *target, const Invocation *invocation, bool by_thread, GError **error) {
    if (!target_parse(target, invocation, error))
        return NULL;
    return target_read(target, invocation->socket_path, by_thread, error);
}

/* Hands the network commands to smolder-network, a second program made of the same sources. Their libraries
 * (TLS twice, Kerberos, LDAP) take several times as long to load as all the rest of a short command. */
#include "client/commands.h"

#include <unistd.h>

#define PROGRAM "smolder-network"

static bool forward(Invocation *invocation, GError **error) {
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    if (!self)
        return false;
    g_autofree char *directory = g_path_get_dirname(self);
    g_autofree char **arguments = g_new0(char *, invocation->argc + 2);
    arguments[0] = "smolder";
    memcpy(arguments + 1, invocation->argv, invocation->argc * sizeof *arguments);
    const char *places[] = {PROGRAM, "../libexec/smolder/" PROGRAM};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(directory, places[i], NULL);
        execv(path, arguments);
        if (errno != ENOENT)
            return fail_errno(error, "cannot run %s", path);
    }
    return fail(error, ERROR_FAILED, "this command needs " PROGRAM " in %s or in %s/../libexec/smolder",
                directory, directory);
}

const Command web_command = {.name = "web", .summary = WEB_SUMMARY, .run = forward};
const Command serve_command = {.name = "serve", .summary = SERVE_SUMMARY, .run = forward};
const Command push_command = {.name = "push", .summary = PUSH_SUMMARY, .run = forward};

/* What a subcommand is, and the parsing of its options. */
#pragma once

#include "include/errors.h"

#include <sys/types.h>

typedef struct Command Command;

/* One run of a command. argv[0] is the command's name. */
typedef struct {
    const Command *command;
    int argc;
    char **argv;
    char *socket_path; /* From --socket or SMOLDER_SOCKET; NULL if the user chose none. */
    int exit_status;   /* For a command that succeeds and still must not exit with 0. */
} Invocation;

struct Command {
    const char *name, *summary;
    const char *arguments; /* For the usage line. If it is empty, any argument is refused. */
    const char *examples;  /* Shown by --help, one a line. */
    bool (*run)(Invocation *invocation, GError **error);
    bool options_first; /* Whatever follows the first argument is an argument too. */
};

/* Parses --socket, the command's own `entries` (or NULL) and a NULL-terminated list of GOptionGroups, which
 * it takes over. Leaves the other arguments in argv, from argv[1]. Fails with ERROR_USAGE. */
G_GNUC_NULL_TERMINATED
bool command_parse(Invocation *invocation, const GOptionEntry *entries, GError **error, ...);

/* After command_parse, for a command whose only argument is a PID. Fails with ERROR_USAGE. */
bool command_pid(const Invocation *invocation, pid_t *pid, GError **error);

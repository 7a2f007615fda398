/* TARGET on the command line: a PID, a file, `-`, or processes chosen by options, over a range of time. */
#pragma once

#include "client/command.h"
#include "client/query.h"

/* Declare `g_auto(Target) target = {0}`, hand target_option_group to command_parse, then target_load. */
typedef struct {
    Selector selector;
    char *since, *until; /* As typed. */
    const char *path;    /* Of a saved profile, or "-"; NULL when the daemon is to be asked. */
    bool ignore_lines;   /* See format_load. */
} Target;

void target_clear(Target *target);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Target, target_clear)

/* --service, --unit, --container, --all, --children, --since and --until. */
GOptionGroup *target_option_group(Target *target);

/* Completes the target from `argument`, a PID or a path or NULL, and from its options. Reads nothing. */
bool target_resolve(Target *target, const char *argument, GError **error);
/* What command_parse left, up to a NULL. */
char **target_arguments(const Invocation *invocation);
/* The same for a command whose only argument is TARGET. */
bool target_parse(Target *target, const Invocation *invocation, GError **error);
/* Reads a resolved target, with every frame. */
Profile *target_read(const Target *target, const char *socket_path, bool by_thread, GError **error);
/* Parses, then reads. */
Profile *target_load(Target *target, const Invocation *invocation, bool by_thread, GError **error);

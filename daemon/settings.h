/* The daemon's settings, from its flags and its configuration file. Plain data. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define MAX_CONFIG_BYTES (1 << 20)

typedef struct {
    char *socket_path;
    char *state_dir; /* NULL keeps history in memory alone. */
    unsigned frequency_hz;
    char **cgroups;       /* NULL-terminated cgroup v2 directories; NULL for the whole host. */
    pid_t descendants_of; /* When not 0, see only this process and its descendants. */
    /* NULL-terminated glob patterns over a process's service, unit and name; NULL for none. */
    char **include, **exclude;
    int64_t retention_us;
    int64_t max_store_bytes;

    /* How this run of the daemon goes; flags alone set these. */
    gboolean check_only, show_version;
} Settings;

/* The defaults. */
Settings *settings_new(void);
/* Reads a NULL-terminated command line and the file that it names; a flag wins over the file.
 * A wrong flag fails with ERROR_USAGE. --help prints and exits. */
Settings *settings_load(char **command_line, GError **error);
void settings_free(Settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)

/* Applies the text of a configuration file. An error begins with `path` and the line's number. */
bool settings_apply_text(Settings *settings, const char *text, size_t length, const char *path,
                         GError **error);

/* The settings that a file can hold, in that file's syntax. */
char *settings_describe(const Settings *settings);

/* The daemon's settings, from its flags and its configuration file. Plain data. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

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
} Settings;

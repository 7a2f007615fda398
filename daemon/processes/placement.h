/* Reads a systemd unit, a container and a pod out of a cgroup's path. */
#pragma once

#include <glib.h>

/* Printable, and empty where there is none. */
typedef struct {
    char *unit, *container, *pod;
    char *service; /* The innermost of the systemd service and the container. */
} Placement;

/* `text` is the contents of /proc/PID/cgroup. */
Placement *placement_new(const char *text);
void placement_free(Placement *placement);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Placement, placement_free)

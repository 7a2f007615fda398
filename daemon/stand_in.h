/* Lets the service end, though a thread of the daemon's cannot.
 *
 * A read that a FUSE server has taken and never answers survives even SIGKILL, and its process cannot be
 * waited for until then. So under systemd the main process is a stand-in that reads nothing, and the daemon
 * is its child. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* Call it before any thread starts. Returns in the daemon alone, which dies with its stand-in. The stand-in
 * passes signals on, and ends as the daemon does. Without systemd there is none, and `*stand_in` stays. */
bool stand_in_start(pid_t *stand_in, GError **error);

/* Says that all is saved and closed, and that the daemon is about to exit with this status. */
void stand_in_dismiss(pid_t stand_in, int status);

/* Runs a command as if nothing stood between it and the shell: streams, signals and exit status. */
#pragma once

#include "include/errors.h"

#include <signal.h>
#include <stdint.h>

/* What one run of the command used, its descendants included. */
typedef struct {
    int64_t real_ns, user_ns, system_ns;
    int64_t peak_bytes; /* Resident, in its largest process. */
} Usage;

typedef struct {
    int signals; /* For poll: when this is readable, call child_attend. */
    sigset_t earlier_mask;
    struct sigaction earlier_child_action;
    bool interrupted; /* Somebody asked for the end. */

    pid_t pid;  /* 0 unless it is running. */
    int status; /* As waitpid gives it. */
    int64_t started_us;
    Usage usage;
} Child;

/* Holds signals back until child_free, and adopts orphaned descendants so that they stay descendants. */
Child *child_new(GError **error);
void child_free(Child *child);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Child, child_free)

/* May be called again after the command has ended. If it cannot be run, sets `status` as a shell would. */
bool child_start(Child *child, char **command, char **environment, GError **error);

/* Passes on the signals that have come, and notes the command's end. */
void child_attend(Child *child);

/* The exit status for a command that ended so. If a signal ended it, the same signal ends this process. */
int child_pass_on(int status);

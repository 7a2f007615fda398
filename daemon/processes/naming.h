/* Gives a process its name, service, unit, container and pod, from /proc. Main thread only. */
#pragma once

#include "daemon/processes/process.h"

typedef struct Naming Naming;

Naming *naming_new(Sampler *sampler, Deadline *deadline);
void naming_free(Naming *naming);

/* Names a new process, and places one whose cgroup has changed. `parent` is the process whose program it
 * still runs, and `ancestor` the nearest Python process above it; either may be NULL. */
void naming_apply(Naming *naming, Process *process, const struct process_record *record,
                  const Process *parent, const Process *ancestor);

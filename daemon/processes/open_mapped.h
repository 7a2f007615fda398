/* Opens the file behind another process's mapping, wherever it is: in a container, or deleted. */
#pragma once

#include "daemon/sampling/sampler.h"

typedef enum {
    OPEN_DONE,
    OPEN_MISSED,  /* The process or its mapping was gone: another that maps the file may do. */
    OPEN_PUT_OFF, /* For want of time or descriptors, which says nothing against the file. */
    OPEN_FAILED,
} OpenOutcome;

/* When done, `*descriptor` is the very file that the record names, or a copy of it, and is safe to map; and
 * `*path` is what the process calls it. */
OpenOutcome open_mapped(Sampler *sampler, Deadline *deadline, const struct process_record *process,
                        const struct mapping_record *mapping, int *descriptor, char **path);

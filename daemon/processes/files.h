/* The files that processes map, each opened and judged once. Main thread only. */
#pragma once

#include "daemon/native/binary.h"
#include "daemon/python/python.h"
#include "daemon/sampling/sampler.h"

typedef struct Files Files;

Files *files_new(Sampler *sampler, Deadline *deadline);
void files_free(Files *files);

/* Never NULL: a file that cannot be opened still has a name. Valid until a trim that does not keep it. */
Binary *files_binary(Files *files, const struct process_record *process, const struct mapping_record *mapping,
                     bool *is_missed);

/* The interpreter in a mapped file, or NULL. Valid until the next trim. Opens the file only if it is new. */
const Python *files_python(Files *files, const struct process_record *process,
                           const struct mapping_record *mapping);

/* Closes the binaries that are not in the set `kept`, and that nothing has asked for since the last trim. */
void files_trim(Files *files, GHashTable *kept);

/* Keeps the memory of debug information within its budget. Call it every few seconds. */
void files_rest(Files *files);

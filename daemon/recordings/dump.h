/* Every thread's stack at this moment. */
#pragma once

#include "daemon/recordings/recordings.h"

/* See profiler_dump. The process must be a live one of the table. */
bool dump_threads(Recordings *recordings, pid_t pid, const SampleSink *sink, GError **error);

/* Gives a recording's samples the names that Python has for their threads. Main thread only. */
#pragma once

#include "daemon/processes/processes.h"

typedef struct ThreadNamer ThreadNamer;

/* Samples go on to `sink`, with the kernel's name where Python's is not known. */
ThreadNamer *thread_namer_new(Processes *processes, Deadline *deadline, const SampleSink *sink);
void thread_namer_free(ThreadNamer *namer);
SampleSink thread_namer_sink(ThreadNamer *namer);

/* Call it for every record. It reads the process's names if that is due. */
void thread_namer_meet(ThreadNamer *namer, const struct sample_record *record);
void thread_namer_forget(ThreadNamer *namer, const ProcessInfo *process);

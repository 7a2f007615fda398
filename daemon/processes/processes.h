/* The table of live Python processes, kept true by the kernel side's records. Main thread only. */
#pragma once

#include "daemon/processes/process.h"
#include "daemon/settings.h"

typedef struct Processes Processes;

Processes *processes_new(Sampler *sampler, Deadline *deadline, FunctionTable *functions,
                         const SampleSink *sink);
void processes_free(Processes *processes);

/* Takes effect as the kernel side judges each process again. */
void processes_set_patterns(Processes *processes, const Settings *settings);

/* Returns true for a record that asked about unjudged files, if one of them turns out to be an interpreter.
 */
bool processes_take_record(Processes *processes, const struct process_record *record, size_t bytes);
void processes_take_code(Processes *processes, const struct code_record *record, size_t bytes);
void processes_take_exit(Processes *processes, const struct record_header *record);

/* NULL if there is none. */
Process *processes_by_id(const Processes *processes, uint32_t id);
Process *processes_by_pid(const Processes *processes, pid_t pid);
/* Those that a recording covers, as a new array of PIDs. */
GArray *processes_in_recording(const Processes *processes, unsigned slot);
void processes_leave_recording(Processes *processes, unsigned slot);
unsigned processes_count(const Processes *processes);

/* Keeps memory bounded and makes up for lost exits. Call it after each periodic drain. */
void processes_tidy(Processes *processes);
/* Closes the files that no process maps. */
void processes_trim(Processes *processes);

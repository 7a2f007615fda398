/* The stages from the timer interrupt to a named, woven stack, as one object. Main thread only. */
#pragma once

#include "daemon/functions.h"
#include "daemon/sample.h"
#include "daemon/settings.h"

#include <systemd/sd-event.h>

typedef struct Profiler Profiler;

/* Starts sampling into `sink`. The loop, the table and the sink's `self` must outlive the profiler. */
Profiler *profiler_new(const Settings *settings, sd_event *loop, FunctionTable *functions,
                       const SampleSink *sink, GError **error);
/* Hands on the last samples first. Processes that still run get no process_ended. */
void profiler_free(Profiler *profiler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profiler, profiler_free)

/* Applies a new rate, cgroups and patterns. On failure the old ones stay. */
bool profiler_configure(Profiler *profiler, const Settings *settings, GError **error);

/* Hands on every sample taken so far. The profiler does so by itself within DRAIN_INTERVAL_US. */
#define DRAIN_INTERVAL_US (2 * G_USEC_PER_SEC)
void profiler_drain(Profiler *profiler);

/* Drains, after looking for Python processes that have not been sampled yet because they sleep. */
void profiler_scan(Profiler *profiler);

/* The live Python process with this PID. If there is none, the error says why: no such process, not Python,
 * or outside the cgroups or patterns. The caller decides who may see the process. */
const ProcessInfo *profiler_find_process(Profiler *profiler, pid_t pid, GError **error);

/* Counters since the start, as a new object for the status reply: frequency_hz, period_ns, cpus,
 * samples {taken, kept, lost {REASON: n}}, stacks {python, python_whole, native, native_whole},
 * bpf {memory_bytes, run_time_ns}. samples.taken is samples.kept plus every loss. */
json_t *profiler_status(Profiler *profiler);

typedef struct {
    Mode mode;
    pid_t pid;             /* With `descendants`, it need not be Python itself. */
    bool descendants;      /* Present and future ones. */
    unsigned frequency_hz; /* 0 for the default. */
} RecordingRequest;

typedef struct Recording Recording;

/* Sends the request's samples to `sink` as well, whoever owns them, until the recording is stopped.
 * Fails with ERROR_LIMIT past MAX_RECORDINGS. */
#define MAX_RECORDINGS 16
Recording *profiler_start_recording(Profiler *profiler, const RecordingRequest *request,
                                    const SampleSink *sink, GError **error);
/* Hands on the recording's last samples, then frees it. */
void profiler_stop_recording(Profiler *profiler, Recording *recording);

/* Gives `sink` one sample for each thread of the process as it is now, then one for each suspended asyncio
 * task, whose thread_name is the task's name. */
bool profiler_dump(Profiler *profiler, pid_t pid, const SampleSink *sink, GError **error);

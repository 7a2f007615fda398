/* What the kinds of recording have in common. Main thread only. */
#pragma once

#include "daemon/processes/processes.h"
#include "daemon/profiler.h"
#include "daemon/recordings/thread_namer.h"

typedef struct Recordings Recordings;

/* What a recording works with. It all outlives the recording. */
typedef struct {
    sd_event *loop;
    Sampler *sampler;
    Deadline *deadline;
    Processes *processes;
    FunctionTable *functions;
} Workshop;

/* One kind of recording. Any function but `take` may be NULL. */
typedef struct {
    bool wants_timer, wants_memory;
    void (*start)(Recording *recording);
    /* `sample` has no frames if the record has no stacks. */
    void (*take)(Recording *recording, const struct sample_record *record, const Sample *sample);
    void (*take_range)(Recording *recording, const struct range_record *record, const ProcessInfo *process);
    /* Comes before the process's information is freed. */
    void (*process_ended)(Recording *recording, const ProcessInfo *process);
    /* Hands on whatever holds function numbers, and forgets it. */
    void (*flush)(Recording *recording);
    void (*stop)(Recording *recording);
} Recorder;

struct Recording {
    const Workshop *workshop;
    const Recorder *recorder;
    ThreadNamer *thread_namer;
    SampleSink sink; /* The thread namer's. */
    sd_event_source *drain_timer;
    unsigned slot;
    int64_t period_ns;
    bool is_listing; /* The listed threads that arrive now are this recording's. */
    void *state;
};

extern const Recorder CPU_RECORDER, WALL_RECORDER, MEMORY_RECORDER;

/* A sample without frames gets the marker that says so. */
void recording_emit(const Recording *recording, const Sample *sample);

/* What the profiler hands on: named samples, and the processes that they belong to. Plain data. */
#pragma once

#include "include/protocol.h"

#include <stdbool.h>
#include <sys/types.h>

#define MAX_ANCESTORS 16
/* No stack that the profiler hands on is deeper. */
#define MAX_STACK_FRAMES 8192

/* Names one process for as long as the machine stays up, whatever happens to its PID. */
typedef struct {
    pid_t pid;          /* As the daemon's PID namespace numbers it. */
    int64_t started_ns; /* CLOCK_BOOTTIME at the fork; an exec keeps it. */
} ProcessKey;

/* One Python program in one process: an exec ends it, and may begin another with the same key.
 * Strings are printable, and empty rather than NULL. */
typedef struct {
    ProcessKey key;
    uint64_t image; /* With the key, tells this program from others that the process ran, across restarts. */
    ProcessKey ancestors[MAX_ANCESTORS]; /* The parent first, Python or not. */
    size_t ancestor_count;
    uid_t uid;
    gid_t gid;
    /* At some time not even a process of this uid and gid could have ptraced it (setuid, capabilities, not
     * dumpable, another owner). Never goes back to false. */
    bool restricted;
    char *name;    /* The script or module. */
    char *service; /* The systemd service, else the container, else `name`. */
    char *unit, *container, *pod;
    char *python;  /* Such as 3.12.1 or 3.14.0t. */
    char *problem; /* Why its Python frames cannot be read. */
} ProcessInfo;

typedef struct {
    const ProcessInfo *process;
    int64_t time_ns;     /* CLOCK_BOOTTIME. Samples of different CPUs can be slightly out of order. */
    const Frame *frames; /* Root first, at least one; numbers of the FunctionTable. */
    size_t depth;
    int64_t value;   /* Never negative; the mode gives the unit. */
    int64_t repeats; /* In a recording: how many more samples, all alike, the value is for. */
    pid_t thread_id;
    const char *thread_name; /* Printable. */
    SampleFlags flags;
    ThreadState state;
    const char *system_call; /* What a blocked thread waits in, or empty. A static string. */
} Sample;

/* A copy that owns its frames and its thread's name; free it with g_free. */
Sample *sample_copy(const Sample *sample);

/* Receives samples on the main thread. A Sample is valid during the call alone. */
typedef struct {
    void *self;
    /* Comes before the process's first sample, and again whenever its facts change. The pointer stays valid,
     * and the same, until process_ended. Recordings and dumps get neither of these two calls. */
    void (*process_seen)(void *self, const ProcessInfo *process);
    void (*process_ended)(void *self, const ProcessInfo *process, int64_t time_ns);
    void (*add_sample)(void *self, const Sample *sample);
    /* The function table is about to be cleared: the last chance to use its numbers. */
    void (*functions_expire)(void *self);
} SampleSink;

/* Counts samples in windows and keeps them in the store. Main thread only; docs/history.md has the design. */
#pragma once

#include "daemon/functions.h"
#include "daemon/history/counters.h"
#include "daemon/history/writer.h"
#include "daemon/settings.h"

#include <systemd/sd-event.h>

typedef struct History History;

/* Opens or creates the store in settings->state_dir, and creates that directory. Fails only if the store is
 * from a newer release or another daemon has it: a full disk or a damaged store is logged, and shown by
 * `status`. The loop and the table must outlive the history. Starts a thread: block signals first. */
History *history_new(const Settings *settings, sd_event *loop, FunctionTable *functions, GError **error);
/* The same for tests and benchmarks: it reads the time from `now`, and has no timer. */
History *history_new_simulated(const Settings *settings, const Instant *now, FunctionTable *functions,
                               GError **error);
/* Writes the open window and waits for it. Free the server, then the profiler, then this. */
void history_free(History *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, history_free)

/* Applies a new retention and size limit; 0 is no limit. */
void history_configure(History *history, const Settings *settings);

/* For profiler_new. It lives as long as the history. */
const SampleSink *history_sink(History *history);

/* The rest is for the server, which drains the profiler first. */

Writer *history_writer(History *history);
const Counters *history_counters(History *history);

/* Ends the open window now, and returns that time. */
int64_t history_close_window(History *history);

/* What is not in the store yet, for a query to take to another thread. */
typedef struct {
    Writer *writer;
    GPtrArray *windows; /* Window, oldest first; the last is the open one. */
    GPtrArray *live;    /* ProcessRecord */
    int64_t now_us;
} Snapshot;

/* `stored_only` leaves both arrays empty. */
Snapshot history_snapshot(History *history, bool stored_only);
void snapshot_clear(Snapshot *snapshot);

typedef struct {
    const ProcessRecord *record;
    Usage usage; /* In the last `elapsed_us`. */
    int64_t elapsed_us;
} ProcessUsage;

/* A new array of ProcessUsage, whose records are valid until the profiler next runs. */
GArray *history_live_processes(History *history, const Viewer *viewer);

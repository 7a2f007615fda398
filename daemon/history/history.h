/* Counts samples in windows and keeps them in the store. Main thread only; docs/history.md has the design. */
#pragma once

#include "daemon/functions.h"
#include "daemon/sample.h"
#include "daemon/settings.h"

#include <systemd/sd-event.h>

typedef struct History History;

/* Opens or creates the store in settings->state_dir, and creates that directory. Fails only if the store is
 * from a newer release or another daemon has it: a full disk or a damaged store is logged, and shown by
 * `status`. The loop and the table must outlive the history. Starts a thread: block signals first. */
History *history_new(const Settings *settings, sd_event *loop, FunctionTable *functions, GError **error);
/* Writes the open window and waits for it. Free the server, then the profiler, then this. */
void history_free(History *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, history_free)

/* Applies a new retention and size limit; 0 is no limit. */
void history_configure(History *history, const Settings *settings);

/* For profiler_new. It lives as long as the history. */
const SampleSink *history_sink(History *history);

/* CPU time by service since the daemon started, for metrics. Main thread only. */
#pragma once

#include "daemon/history/block.h"
#include "daemon/history/record.h"

typedef struct Counters Counters;
typedef struct Counter Counter;

Counters *counters_new(void);
void counters_free(Counters *counters);

/* The process's counter, which lives as long as all of them. */
Counter *counters_find(Counters *counters, const ProcessInfo *process);
void counter_add(Counter *counter, const Sample *sample, const Function *innermost);

/* The `services` array of the counters reply. */
json_t *counters_list(const Counters *counters, const Viewer *viewer);

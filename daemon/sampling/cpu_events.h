/* A software perf event on each online CPU, each running a BPF program. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct CpuEvents CpuEvents;

/* `kind` is a PERF_COUNT_SW_ constant. The period of the CPU clock is in nanoseconds. */
CpuEvents *cpu_events_new(int program, unsigned kind, int64_t period, GError **error);
void cpu_events_free(CpuEvents *events);

/* Replaces every event: for after CPUs came or went. On failure the other CPUs keep theirs. */
bool cpu_events_reopen(CpuEvents *events, GError **error);
void cpu_events_set_period(CpuEvents *events, int64_t period);
unsigned cpu_events_count(const CpuEvents *events);

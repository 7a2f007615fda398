/* A CPU-clock perf event on each online CPU, each running the timer program. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Timers Timers;

Timers *timers_new(int program, int64_t period_ns, GError **error);
void timers_free(Timers *timers);

/* Replaces every timer: for after CPUs came or went. On failure the other CPUs keep theirs. */
bool timers_reopen(Timers *timers, GError **error);
void timers_set_period(Timers *timers, int64_t period_ns);
unsigned timers_count(const Timers *timers);

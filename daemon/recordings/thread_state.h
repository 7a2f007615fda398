/* Tells what a thread that is off its CPU is doing, and keeps samples for later. */
#pragma once

#include "daemon/functions.h"
#include "daemon/sample.h"
#include "include/records.h"

/* Sets the sample's state and system call. */
void thread_state_classify(Sample *sample, const struct sample_record *record,
                           const FunctionTable *functions);

/* A copy that owns its frames and its thread's name; free it with g_free. */
Sample *sample_copy(const Sample *sample);

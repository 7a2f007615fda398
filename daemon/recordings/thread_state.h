/* Tells what a thread that is off its CPU is doing. */
#pragma once

#include "daemon/functions.h"
#include "daemon/sample.h"
#include "include/records.h"

/* Sets the sample's state and system call. */
void thread_state_classify(Sample *sample, const struct sample_record *record,
                           const FunctionTable *functions);

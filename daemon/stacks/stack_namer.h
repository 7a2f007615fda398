/* Turns a sample record into one named stack: kernel, native and Python frames. Main thread only. */
#pragma once

#include "daemon/processes/process.h"

typedef struct StackNamer StackNamer;

/* It notes the sizes of giant frames in the given array, which is the kernel side's. */
StackNamer *stack_namer_new(FunctionTable *functions, __u32 giant_frame_bytes[GIANT_FRAME_SIZES]);
void stack_namer_free(StackNamer *namer);

/* Sets the sample's frames, which are valid until the next call. False if the record is malformed. */
bool stack_namer_name(StackNamer *namer, const Process *process, const struct sample_record *record,
                      size_t bytes, Sample *sample);

/* How many samples had each kind of stack, and how many had it whole. */
typedef struct {
    int64_t python, python_whole, native, native_whole;
} StackCounts;
const StackCounts *stack_namer_counts(const StackNamer *namer);

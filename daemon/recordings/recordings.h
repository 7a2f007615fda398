/* The recordings under way. It tells the kernel side what they want, and gives each its samples. */
#pragma once

#include "daemon/recordings/recording.h"

Recordings *recordings_new(const Workshop *workshop);
void recordings_free(Recordings *recordings);

/* The period of always-on samples. The timers run faster while a recording wants them to. */
void recordings_set_base_period(Recordings *recordings, int64_t period_ns);

Recording *recordings_start(Recordings *recordings, const Recorder *recorder, const RecordingRequest *request,
                            const SampleSink *sink, GError **error);
void recordings_stop(Recordings *recordings, Recording *recording);

void recordings_take(Recordings *recordings, const struct sample_record *record, const Sample *sample);
void recordings_take_range(Recordings *recordings, const struct range_record *record);
void recordings_process_ended(Recordings *recordings, const ProcessInfo *process);
/* The function table is about to be cleared. */
void recordings_expire(Recordings *recordings);

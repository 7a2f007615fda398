/* A recording of CPU time: the timer's samples, thinned where the timer runs faster than was asked. */
#include "daemon/recordings/recording.h"

static void start(Recording *recording) {
    recording->state = g_new0(int64_t, 1);
}

static void take(Recording *recording, G_GNUC_UNUSED const struct sample_record *record,
                 const Sample *sample) {
    int64_t *owed_ns = recording->state;
    *owed_ns += sample->value;
    if (*owed_ns + sample->value / 2 < recording->period_ns)
        return;
    Sample weighed = *sample;
    weighed.value = *owed_ns;
    *owed_ns = 0;
    recording_emit(recording, &weighed);
}

static void stop(Recording *recording) {
    g_free(recording->state);
}

const Recorder CPU_RECORDER = {.wants_timer = true, .start = start, .take = take, .stop = stop};

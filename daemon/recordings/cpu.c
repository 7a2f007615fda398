/* A recording of CPU time: the timer's samples, thinned where the timer runs faster than was asked. */
#include "daemon/recordings/recording.h"

static void take(Recording *recording, G_GNUC_UNUSED const struct sample_record *record,
                 const Sample *sample) {
    Sample weighed = *sample;
    /* At random, because the CPUs' ticks arrive in turn: every second one would be the same thread's. */
    if (sample->value + sample->value / 2 < recording->period_ns) {
        if (g_random_double() * (double)recording->period_ns >= (double)sample->value)
            return;
        weighed.value = recording->period_ns;
    }
    recording_emit(recording, &weighed);
}

const Recorder CPU_RECORDER = {.wants_timer = true, .take = take};

/* The recordings under way. */
#include "daemon/recordings/recordings.h"

#include "daemon/clock.h"
#include "include/errors.h"

G_STATIC_ASSERT(MAX_RECORDINGS == MAX_RECORDING_ROOTS);

/* A thread's Python name can be read only while it lives, so a recording does not let samples wait long. */
#define PROMPT_DRAIN_US 50000

struct Recordings {
    const Workshop *workshop;
    int64_t base_period_ns;
    Recording *slots[MAX_RECORDINGS];
};

Recordings *recordings_new(const Workshop *workshop) {
    Recordings *recordings = g_new0(Recordings, 1);
    recordings->workshop = workshop;
    return recordings;
}

void recordings_free(Recordings *recordings) {
    g_free(recordings);
}

static bool steer_kernel_side(const Recordings *recordings, GError **error) {
    int64_t period_ns = recordings->base_period_ns;
    uint32_t timer_mask = 0, memory_mask = 0;
    for (unsigned slot = 0; slot < MAX_RECORDINGS; slot++) {
        const Recording *recording = recordings->slots[slot];
        if (recording && recording->recorder->wants_timer) {
            timer_mask |= 1U << slot;
            period_ns = MIN(period_ns, recording->period_ns);
        }
        if (recording && recording->recorder->wants_memory)
            memory_mask |= 1U << slot;
    }
    Sampler *sampler = recordings->workshop->sampler;
    struct controls *controls = sampler_controls(sampler);
    controls->timer_recordings = timer_mask;
    controls->memory_generation += (memory_mask & ~controls->memory_recordings) != 0;
    controls->memory_recordings = memory_mask;
    controls->ticks_per_sample = recordings->base_period_ns / period_ns;
    controls->timer_period_ns = period_ns;
    cpu_events_set_period(sampler_timers(sampler), period_ns);
    return sampler_watch_memory(sampler, memory_mask, error);
}

void recordings_set_base_period(Recordings *recordings, int64_t period_ns) {
    recordings->base_period_ns = period_ns;
    (void)steer_kernel_side(recordings, NULL);
}

static void set_root(const Recordings *recordings, unsigned slot, struct recording_root root) {
    struct controls *controls = sampler_controls(recordings->workshop->sampler);
    controls->roots[slot] = root;
    g_atomic_int_inc((gint *)&controls->generation);
}

static void release_slot(Recordings *recordings, Recording *recording) {
    recordings->slots[recording->slot] = NULL;
    set_root(recordings, recording->slot, (struct recording_root){0});
    processes_leave_recording(recordings->workshop->processes, recording->slot);
    (void)steer_kernel_side(recordings, NULL);
    thread_namer_free(recording->thread_namer);
    sd_event_source_disable_unref(recording->drain_timer);
    g_free(recording);
}

static int on_drain_timer(sd_event_source *timer, G_GNUC_UNUSED uint64_t due_us, void *sampler) {
    sampler_drain(sampler);
    (void)sd_event_source_set_time_relative(timer, PROMPT_DRAIN_US);
    return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

Recording *recordings_start(Recordings *recordings, const Recorder *recorder, const RecordingRequest *request,
                            const SampleSink *sink, GError **error) {
    unsigned slot = 0;
    while (slot < MAX_RECORDINGS && recordings->slots[slot])
        slot++;
    if (slot == MAX_RECORDINGS) {
        (void)fail(error, ERROR_LIMIT, "%d recordings are under way already: try again later",
                   MAX_RECORDINGS);
        return NULL;
    }
    /* What is in the ring may carry this slot's number from an earlier recording. */
    Sampler *sampler = recordings->workshop->sampler;
    sampler_drain(sampler);
    set_root(recordings, slot, (struct recording_root){request->pid, request->descendants});
    ThreadNamer *namer =
        thread_namer_new(recordings->workshop->processes, recordings->workshop->deadline, sink);
    Recording *recording = recordings->slots[slot] = g_new(Recording, 1);
    *recording = (Recording){
        .workshop = recordings->workshop,
        .recorder = recorder,
        .thread_namer = namer,
        .sink = thread_namer_sink(namer),
        .slot = slot,
        .period_ns = request->frequency_hz ? period_of(request->frequency_hz) : recordings->base_period_ns,
    };
    if (!steer_kernel_side(recordings, error)) {
        release_slot(recordings, recording);
        return NULL;
    }
    (void)sd_event_add_time_relative(recordings->workshop->loop, &recording->drain_timer, CLOCK_MONOTONIC,
                                     PROMPT_DRAIN_US, PROMPT_DRAIN_US / 4, on_drain_timer, sampler);
    if (recorder->start)
        recorder->start(recording);
    sampler_scan(sampler, request->descendants ? 0 : request->pid);
    return recording;
}

void recordings_stop(Recordings *recordings, Recording *recording) {
    sampler_drain(recordings->workshop->sampler);
    if (recording->recorder->stop)
        recording->recorder->stop(recording);
    release_slot(recordings, recording);
}

void recording_emit(const Recording *recording, const Sample *sample) {
    Sample marked = *sample;
    Frame marker = {0};
    if (!sample->depth) {
        marker.function = function_table_marker(recording->workshop->functions, NAME_NO_STACK);
        marked.frames = &marker;
        marked.depth = 1;
    }
    recording->sink.add_sample(recording->sink.self, &marked);
}

void recordings_take(Recordings *recordings, const struct sample_record *record, const Sample *sample) {
    for (gint slot = -1; (slot = g_bit_nth_lsf(record->recordings, slot)) >= 0;) {
        Recording *recording = recordings->slots[slot];
        if (recording && (record->source == FROM_TIMER    ? recording->recorder->wants_timer
                          : record->source == FROM_MEMORY ? recording->recorder->wants_memory
                                                          : recording->is_listing)) {
            thread_namer_meet(recording->thread_namer, record);
            recording->recorder->take(recording, record, sample);
        }
    }
}

void recordings_take_range(Recordings *recordings, const struct range_record *record) {
    const Process *process = processes_by_id(recordings->workshop->processes, record->header.process);
    for (gint slot = -1; process && (slot = g_bit_nth_lsf(record->recordings, slot)) >= 0;) {
        Recording *recording = recordings->slots[slot];
        if (recording && recording->recorder->take_range)
            recording->recorder->take_range(recording, record, &process->info);
    }
}

void recordings_process_ended(Recordings *recordings, const ProcessInfo *process) {
    for (unsigned slot = 0; slot < MAX_RECORDINGS; slot++) {
        Recording *recording = recordings->slots[slot];
        if (recording && recording->recorder->process_ended)
            recording->recorder->process_ended(recording, process);
        if (recording)
            thread_namer_forget(recording->thread_namer, process);
    }
}

void recordings_expire(Recordings *recordings) {
    for (unsigned slot = 0; slot < MAX_RECORDINGS; slot++) {
        Recording *recording = recordings->slots[slot];
        if (recording && recording->recorder->flush)
            recording->recorder->flush(recording);
        if (recording && recording->sink.functions_expire)
            recording->sink.functions_expire(recording->sink.self);
    }
}

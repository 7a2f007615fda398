/* A recording of elapsed time: at each tick, every thread is charged with the time since the tick before. */
#include "daemon/clock.h"
#include "daemon/recordings/recording.h"
#include "daemon/recordings/thread_state.h"

/* Finds the descendants that went to sleep before the timer met them. */
#define SCAN_INTERVAL_NS (NS_PER_SECOND / 10)
/* However many threads there are, listing them takes at most this share of the daemon's time. */
#define MAX_BUSY_SHARE 4
/* A thread's CPU time is brought up to date only now and then, so some credit must carry over. */
#define MAX_CREDIT_TICKS 3

typedef struct {
    const ProcessInfo *process;
    uint64_t last_tick;
    Sample *off_cpu; /* Its last stack from a list. */
    Sample *on_cpu;  /* Its last from the timer, or one without frames. */
    /* A thread on a CPU cannot be read from outside: the time waits for the timer's next sample of it. */
    int64_t owed_ns, owed_ticks;
    int64_t cpu_ns, credit_ns;
} Thread;

typedef struct {
    GHashTable *threads; /* Thread id -> Thread */
    sd_event_source *timer;
    uint64_t tick, listing;
    int64_t tick_ns, elapsed_ns, scan_ns;
} Wall;

static void free_thread(gpointer data) {
    Thread *thread = data;
    g_free(thread->off_cpu);
    g_free(thread->on_cpu);
    g_free(thread);
}

static void keep(Sample **kept, const Sample *sample) {
    g_free(*kept);
    *kept = sample_copy(sample);
}

static void pay_owed_time(const Recording *recording, Thread *thread) {
    if (!thread->owed_ticks)
        return;
    Sample sample = *thread->on_cpu;
    Frame marker = {0};
    if (!sample.depth) {
        marker.function = function_table_marker(recording->workshop->functions, NAME_NO_STACK);
        sample.frames = &marker;
        sample.depth = 1;
    }
    for (; thread->owed_ticks; thread->owed_ticks--) {
        sample.value = thread->owed_ns / thread->owed_ticks;
        thread->owed_ns -= sample.value;
        recording_emit(recording, &sample);
    }
}

/* The daemon's own tick can push a thread off its CPU. So a runnable thread counts as running for as long as
 * the CPU time that it really got pays for that. */
static bool spend_credit(const Wall *wall, Thread *thread) {
    if (thread->credit_ns < wall->elapsed_ns / 2)
        return false;
    thread->credit_ns -= wall->elapsed_ns;
    return true;
}

static void take_listed(Recording *recording, Thread *thread, const struct sample_record *record,
                        const Sample *sample) {
    Wall *wall = recording->state;
    if (thread->cpu_ns)
        thread->credit_ns =
            MIN(thread->credit_ns + record->value - thread->cpu_ns, MAX_CREDIT_TICKS * wall->elapsed_ns);
    thread->cpu_ns = record->value;
    thread->last_tick = wall->tick;
    if (record->source == FROM_THREAD_LIST) {
        keep(&thread->off_cpu, sample);
        thread_state_classify(thread->off_cpu, record, recording->workshop->functions);
    }
    if (record->source == FROM_RUNNING_THREAD || !thread->off_cpu) {
        (void)spend_credit(wall, thread);
        if (!thread->on_cpu)
            keep(&thread->on_cpu, sample);
        thread->owed_ns += wall->elapsed_ns;
        thread->owed_ticks++;
        return;
    }
    Sample charged = *thread->off_cpu;
    charged.time_ns = sample->time_ns;
    charged.value = wall->elapsed_ns;
    /* A thread can be woken or stopped without having run. */
    if (record->flags & TAKEN_STOPPED ||
        (record->flags & TAKEN_RUNNABLE && charged.state != STATE_WAITING_FOR_GIL)) {
        charged.system_call = "";
        charged.state = record->flags & TAKEN_STOPPED ? STATE_STOPPED
                        : spend_credit(wall, thread)  ? STATE_RUNNING
                                                      : STATE_WAITING_FOR_CPU;
    }
    recording_emit(recording, &charged);
}

static void take(Recording *recording, const struct sample_record *record, const Sample *sample) {
    Wall *wall = recording->state;
    Thread *thread = g_hash_table_lookup(wall->threads, GINT_TO_POINTER(sample->thread_id));
    if (!thread || thread->process != sample->process) {
        thread = g_new(Thread, 1);
        *thread = (Thread){.process = sample->process, .last_tick = wall->tick};
        g_hash_table_insert(wall->threads, GINT_TO_POINTER(sample->thread_id), thread);
    }
    if (record->source != FROM_TIMER) {
        take_listed(recording, thread, record, sample);
        return;
    }
    keep(&thread->on_cpu, sample);
    pay_owed_time(recording, thread);
}

/* Drops the threads of a process, and those not listed since `tick`. */
static void drop_threads(Recording *recording, const ProcessInfo *process, uint64_t tick) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ((Wall *)recording->state)->threads);
    for (Thread *thread; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&thread);)
        if (thread->process == process || thread->last_tick < tick) {
            pay_owed_time(recording, thread);
            g_hash_table_iter_remove(&iterator);
        }
}

static void list_threads(Recording *recording) {
    Wall *wall = recording->state;
    const Workshop *workshop = recording->workshop;
    int64_t now_ns = boot_time_ns();
    wall->elapsed_ns = now_ns - wall->tick_ns;
    wall->tick_ns = now_ns;
    wall->tick++;
    if (sampler_controls(workshop->sampler)->roots[recording->slot].descendants && now_ns >= wall->scan_ns) {
        sampler_scan(workshop->sampler, 0);
        wall->scan_ns = now_ns + SCAN_INTERVAL_NS;
    }
    sampler_drain(workshop->sampler);
    g_autoptr(GArray) pids = processes_in_recording(workshop->processes, recording->slot);
    recording->is_listing = true;
    for (guint i = 0; i < pids->len; i++) {
        const Process *process = processes_by_pid(workshop->processes, g_array_index(pids, pid_t, i));
        if (process)
            (void)sampler_list_threads(workshop->sampler, process->info.key.pid, process->info.uid,
                                       wall->listing);
    }
    recording->is_listing = false;
    drop_threads(recording, NULL, wall->tick);
}

static int on_tick(sd_event_source *timer, uint64_t due_us, void *self) {
    Recording *recording = self;
    gint64 began_us = g_get_monotonic_time();
    list_threads(recording);
    gint64 earliest_us = began_us + MAX_BUSY_SHARE * (g_get_monotonic_time() - began_us);
    (void)sd_event_source_set_time(timer, MAX((gint64)due_us + recording->period_ns / 1000, earliest_us));
    return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static void start(Recording *recording) {
    Wall *wall = recording->state = g_new0(Wall, 1);
    wall->threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread);
    wall->listing = wall->tick_ns = boot_time_ns();
    (void)sd_event_add_time(recording->workshop->loop, &wall->timer, CLOCK_MONOTONIC,
                            g_get_monotonic_time() + recording->period_ns / 1000, 1, on_tick, recording);
}

static void process_ended(Recording *recording, const ProcessInfo *process) {
    drop_threads(recording, process, 0);
}

static void flush(Recording *recording) {
    drop_threads(recording, NULL, UINT64_MAX);
    ((Wall *)recording->state)->listing = boot_time_ns();
}

static void stop(Recording *recording) {
    Wall *wall = recording->state;
    list_threads(recording);
    flush(recording);
    sd_event_source_disable_unref(wall->timer);
    g_hash_table_unref(wall->threads);
    g_free(wall);
}

const Recorder WALL_RECORDER = {.wants_timer = true,
                                .start = start,
                                .take = take,
                                .process_ended = process_ended,
                                .flush = flush,
                                .stop = stop};

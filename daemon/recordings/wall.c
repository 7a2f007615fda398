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
/* Threads that sleep on are only counted. They are called by name this often, and when the count falls. */
#define ROLL_CALL_INTERVAL_NS NS_PER_SECOND

typedef struct {
    int64_t number, time_ns;
} Tick;

typedef struct {
    const ProcessInfo *process;
    Tick last_listed;
    bool is_asleep;
    Sample *off_cpu; /* Its last stack from a list. */
    Sample *on_cpu;  /* Its last from the timer, or one without frames. */
    /* A thread on a CPU cannot be read from outside: the time waits for the timer's next sample of it. */
    int64_t owed_ns, owed_ticks;
    int64_t cpu_ns, credit_ns;
} Thread;

typedef struct {
    GHashTable *threads; /* Thread id -> Thread */
    sd_event_source *timer;
    uint64_t listing;
    bool lacks_stacks;
    Tick tick, all_present; /* The second is the last at which no sleeper was missing. */
    Tick previous;
    int64_t elapsed_ns, scan_ns, roll_call_ns;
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
    sample.value = thread->owed_ns;
    sample.repeats = thread->owed_ticks - 1;
    thread->owed_ns = thread->owed_ticks = 0;
    recording_emit(recording, &sample);
}

static void pay_for_sleep(const Recording *recording, const Thread *thread, Tick until) {
    if (!thread->is_asleep || until.number <= thread->last_listed.number)
        return;
    Sample sample = *thread->off_cpu;
    sample.time_ns = until.time_ns;
    sample.value = until.time_ns - thread->last_listed.time_ns;
    sample.repeats = until.number - thread->last_listed.number - 1;
    recording_emit(recording, &sample);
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
    pay_for_sleep(recording, thread, wall->previous);
    thread->last_listed = wall->tick;
    thread->is_asleep = false;
    if (record->source == FROM_THREAD_LIST) {
        keep(&thread->off_cpu, sample);
        thread_state_classify(thread->off_cpu, record, recording->workshop->functions);
    }
    /* The kernel side has sent its stack, and it has been lost or dropped since. */
    wall->lacks_stacks |= record->source == FROM_UNCHANGED_THREAD && !thread->off_cpu;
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
    thread->is_asleep = !(record->flags & TAKEN_RUNNABLE);
    if (charged.state == STATE_WAITING_FOR_CPU && spend_credit(wall, thread))
        charged.state = STATE_RUNNING;
    recording_emit(recording, &charged);
}

static void take(Recording *recording, const struct sample_record *record, const Sample *sample) {
    Wall *wall = recording->state;
    Thread *thread = g_hash_table_lookup(wall->threads, GINT_TO_POINTER(sample->thread_id));
    if (!thread || thread->process != sample->process) {
        thread = g_new(Thread, 1);
        *thread = (Thread){.process = sample->process, .last_listed = wall->tick};
        g_hash_table_insert(wall->threads, GINT_TO_POINTER(sample->thread_id), thread);
    }
    if (record->source != FROM_TIMER) {
        take_listed(recording, thread, record, sample);
        return;
    }
    keep(&thread->on_cpu, sample);
    pay_owed_time(recording, thread);
}

#define FOR_EACH_THREAD(wall, iterator, thread)           \
    GHashTableIter iterator;                              \
    g_hash_table_iter_init(&(iterator), (wall)->threads); \
    for (Thread * (thread); g_hash_table_iter_next(&(iterator), NULL, (gpointer *)&(thread));)

static void drop_thread(const Recording *recording, Thread *thread, GHashTableIter *iterator) {
    pay_for_sleep(recording, thread, ((const Wall *)recording->state)->all_present);
    pay_owed_time(recording, thread);
    g_hash_table_iter_remove(iterator);
}

/* Drops the threads that have ended, and returns how many others were not listed. */
static uint64_t count_sleepers(const Recording *recording, bool was_roll_call) {
    const Wall *wall = recording->state;
    uint64_t sleepers = 0;
    FOR_EACH_THREAD (wall, iterator, thread) {
        if (thread->last_listed.number == wall->tick.number)
            continue;
        if (thread->is_asleep && !was_roll_call)
            sleepers++;
        else
            drop_thread(recording, thread, &iterator);
    }
    return sleepers;
}

/* Returns how many sleepers the kernel side skipped. */
static uint64_t list_threads(Recording *recording, bool is_roll_call) {
    const Workshop *workshop = recording->workshop;
    uint64_t skipped = sampler_counters(workshop->sampler)->skipped_sleepers;
    g_autoptr(GArray) pids = processes_in_recording(workshop->processes, recording->slot);
    sampler_controls(workshop->sampler)->skips_sleepers = !is_roll_call;
    recording->is_listing = true;
    for (guint i = 0; i < pids->len; i++) {
        const Process *process = processes_by_pid(workshop->processes, g_array_index(pids, pid_t, i));
        if (process)
            (void)sampler_list_threads(workshop->sampler, process->info.key.pid, process->account,
                                       ((const Wall *)recording->state)->listing);
    }
    recording->is_listing = false;
    return sampler_counters(workshop->sampler)->skipped_sleepers - skipped;
}

static void take_tick(Recording *recording) {
    Wall *wall = recording->state;
    Sampler *sampler = recording->workshop->sampler;
    int64_t now_ns = boot_time_ns();
    if (sampler_controls(sampler)->roots[recording->slot].descendants && now_ns >= wall->scan_ns) {
        sampler_scan(sampler, 0);
        wall->scan_ns = now_ns + SCAN_INTERVAL_NS;
    }
    sampler_drain(sampler);
    wall->previous = wall->tick;
    wall->tick = (Tick){wall->tick.number + 1, now_ns};
    wall->elapsed_ns = now_ns - wall->previous.time_ns;
    if (wall->lacks_stacks)
        wall->listing = now_ns;
    wall->lacks_stacks = false;
    bool is_roll_call = now_ns >= wall->roll_call_ns;
    if (is_roll_call)
        wall->roll_call_ns = now_ns + ROLL_CALL_INTERVAL_NS;
    uint64_t skipped = list_threads(recording, is_roll_call);
    if (skipped == count_sleepers(recording, is_roll_call))
        wall->all_present = wall->tick;
    else
        wall->roll_call_ns = 0;
}

static int on_tick(sd_event_source *timer, uint64_t due_us, void *self) {
    Recording *recording = self;
    gint64 began_us = g_get_monotonic_time();
    take_tick(recording);
    gint64 earliest_us = began_us + MAX_BUSY_SHARE * (g_get_monotonic_time() - began_us);
    (void)sd_event_source_set_time(timer, MAX((gint64)due_us + recording->period_ns / 1000, earliest_us));
    return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static void start(Recording *recording) {
    Wall *wall = recording->state = g_new0(Wall, 1);
    wall->threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread);
    wall->listing = wall->tick.time_ns = boot_time_ns();
    (void)sd_event_add_time(recording->workshop->loop, &wall->timer, CLOCK_MONOTONIC,
                            g_get_monotonic_time() + recording->period_ns / 1000, 1, on_tick, recording);
}

static void process_ended(Recording *recording, const ProcessInfo *process) {
    FOR_EACH_THREAD ((Wall *)recording->state, iterator, thread)
        if (thread->process == process)
            drop_thread(recording, thread, &iterator);
}

static void flush(Recording *recording) {
    FOR_EACH_THREAD ((Wall *)recording->state, iterator, thread)
        drop_thread(recording, thread, &iterator);
    ((Wall *)recording->state)->lacks_stacks = true;
}

static void stop(Recording *recording) {
    Wall *wall = recording->state;
    wall->roll_call_ns = 0;
    take_tick(recording);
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

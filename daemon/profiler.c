/* Joins the stages from the timer interrupt to a named stack, and sets their rhythm. */
#include "daemon/profiler.h"

#include "daemon/clock.h"
#include "daemon/recordings/dump.h"
#include "daemon/recordings/recordings.h"
#include "daemon/stacks/stack_namer.h"
#include "include/errors.h"
#include "include/text.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>

#define TICKS_PER_TRIM 30
/* Lets sd-event serve the tick together with the daemon's other timers. */
#define TICK_SLACK_US (G_USEC_PER_SEC / 4)

/* A process whose interpreter the daemon has just seen for the first time. */
typedef struct {
    pid_t pid;
    struct sample_record tick; /* The one that found it, which has no stacks. */
} Newcomer;

struct Profiler {
    Workshop workshop;
    SampleSink sink, process_sink;
    StackNamer *namer;
    Recordings *recordings;
    sd_event_source *ring_source, *tick_source;
    unsigned frequency_hz, ticks_since_trim, idle_trims;
    bool cpus_changed;
    GArray *newcomers;
    int64_t kept, newcomer_ticks, left_out;
};

static void expire_functions(Profiler *profiler) {
    recordings_expire(profiler->recordings);
    profiler->sink.functions_expire(profiler->sink.self);
    function_table_clear(profiler->workshop.functions);
}

static void hand_on(Profiler *profiler, const Process *process, const struct sample_record *record,
                    Sample *sample) {
    size_t name_bytes = strnlen(record->thread_name, sizeof record->thread_name);
    g_autofree char *thread_name = text_printable(record->thread_name, name_bytes);
    sample->process = &process->info;
    sample->time_ns = (int64_t)record->header.time_ns;
    sample->value = record->value;
    sample->thread_id = (pid_t)record->thread_id;
    sample->thread_name = thread_name;
    sample->flags = (record->flags & TAKEN_WITH_GIL ? SAMPLE_HOLDS_GIL : 0) |
                    (record->flags & TAKEN_COLLECTING ? SAMPLE_COLLECTING : 0);
    sample->state = STATE_RUNNING;
    sample->system_call = "";
    profiler->kept++;
    if (record->source == FROM_TIMER)
        profiler->sink.add_sample(profiler->sink.self, sample);
    recordings_take(profiler->recordings, record, sample);
    if (function_table_is_full(profiler->workshop.functions))
        expire_functions(profiler);
}

static void take_sample(Profiler *profiler, const struct sample_record *record, size_t bytes) {
    const Process *process = processes_by_id(profiler->workshop.processes, record->header.process);
    bool has_stacks = record->source != FROM_UNCHANGED_THREAD && record->source != FROM_RUNNING_THREAD;
    Sample sample = {0};
    if (process && process->is_wanted &&
        (!has_stacks || stack_namer_name(profiler->namer, process, record, bytes, &sample)))
        hand_on(profiler, process, record, &sample);
    else
        profiler->left_out++;
}

static void note_newcomer(Profiler *profiler, const struct process_record *record) {
    Newcomer newcomer = {(pid_t)record->key.pid,
                         {.header = record->header,
                          .value = (int64_t)record->unwalked_ns,
                          .thread_id = record->thread_id,
                          .recordings = record->recordings,
                          .source = FROM_TIMER,
                          .flags = TAKEN_WITHOUT_STACKS}};
    memcpy(newcomer.tick.thread_name, record->name, sizeof record->name);
    g_array_append_val(profiler->newcomers, newcomer);
}

static void take_record(void *self, const struct record_header *record, size_t bytes) {
    Profiler *profiler = self;
    Processes *processes = profiler->workshop.processes;
    if (record->type == RECORD_SAMPLE)
        take_sample(profiler, (const struct sample_record *)record, bytes);
    else if (record->type == RECORD_CODE)
        processes_take_code(processes, (const struct code_record *)record, bytes);
    else if (record->type == RECORD_EXIT)
        processes_take_exit(processes, record);
    else if (record->type == RECORD_RANGE)
        recordings_take_range(profiler->recordings, (const struct range_record *)record);
    else if (record->type == RECORD_CPU_CHANGE)
        profiler->cpus_changed = true;
    else if (processes_take_record(processes, (const struct process_record *)record, bytes))
        note_newcomer(profiler, (const struct process_record *)record);
}

/* Has the kernel side take them up at once, in case they now sleep, and credits them with their first tick.
 */
static void welcome_newcomers(Profiler *profiler) {
    /* A scan that finds the same process unjudged again leaves it for the next drain. */
    guint count = profiler->newcomers->len;
    for (guint i = 0; i < count; i++) {
        Newcomer newcomer = g_array_index(profiler->newcomers, Newcomer, i);
        if (!processes_by_id(profiler->workshop.processes, newcomer.tick.header.process))
            sampler_scan(profiler->workshop.sampler, newcomer.pid);
        const Process *process = processes_by_id(profiler->workshop.processes, newcomer.tick.header.process);
        if (!process || !process->is_wanted || !newcomer.tick.value)
            continue;
        profiler->newcomer_ticks++;
        take_sample(profiler, &newcomer.tick, sizeof newcomer.tick);
    }
    g_array_remove_range(profiler->newcomers, 0, count);
}

/* With no Python on the host and no files left to close, the daemon does not wake at all. */
static void schedule_tick(Profiler *profiler) {
    if (processes_count(profiler->workshop.processes) || profiler->cpus_changed)
        profiler->idle_trims = 0;
    if (profiler->idle_trims >= 2 || sd_event_source_get_enabled(profiler->tick_source, NULL) > 0)
        return;
    (void)sd_event_source_set_time_relative(profiler->tick_source, DRAIN_INTERVAL_US - TICK_SLACK_US);
    (void)sd_event_source_set_enabled(profiler->tick_source, SD_EVENT_ONESHOT);
}

void profiler_drain(Profiler *profiler) {
    sampler_drain(profiler->workshop.sampler);
    welcome_newcomers(profiler);
    g_autoptr(GError) error = NULL;
    if (processes_count(profiler->workshop.processes) &&
        !sampler_watch_mappings(profiler->workshop.sampler, true, &error))
        g_warning("%s", error->message);
    schedule_tick(profiler);
}

void profiler_scan(Profiler *profiler) {
    sampler_scan(profiler->workshop.sampler, 0);
    profiler_drain(profiler);
}

static int on_ring(G_GNUC_UNUSED sd_event_source *source, G_GNUC_UNUSED int descriptor,
                   G_GNUC_UNUSED uint32_t events, void *self) {
    Profiler *profiler = self;
    profiler->idle_trims = 0;
    profiler_drain(profiler);
    return 0;
}

static int on_tick(G_GNUC_UNUSED sd_event_source *source, G_GNUC_UNUSED uint64_t now_us, void *self) {
    Profiler *profiler = self;
    g_autoptr(GError) error = NULL;
    if (profiler->cpus_changed && !cpu_events_reopen(sampler_timers(profiler->workshop.sampler), &error))
        g_warning("%s", error->message);
    profiler->cpus_changed = error != NULL;
    if (++profiler->ticks_since_trim == TICKS_PER_TRIM) {
        profiler->ticks_since_trim = 0;
        profiler->idle_trims++;
        processes_trim(profiler->workshop.processes);
        (void)malloc_trim(0);
    }
    if (!processes_count(profiler->workshop.processes)) {
        sampler_wake_for_new_processes(profiler->workshop.sampler);
        if (profiler->idle_trims)
            (void)sampler_watch_mappings(profiler->workshop.sampler, false, NULL);
    }
    profiler_drain(profiler);
    processes_tidy(profiler->workshop.processes);
    return 0;
}

static void pass_on_process(void *self, const ProcessInfo *process) {
    Profiler *profiler = self;
    profiler->sink.process_seen(profiler->sink.self, process);
}

static void pass_on_end(void *self, const ProcessInfo *process, int64_t time_ns) {
    Profiler *profiler = self;
    recordings_process_ended(profiler->recordings, process);
    profiler->sink.process_ended(profiler->sink.self, process, time_ns);
}

static bool listen_to_ring(Profiler *profiler, GError **error) {
    sd_event *loop = profiler->workshop.loop;
    /* Edge-triggered: records that did not ask for a wake-up leave the ring readable. */
    int result = sd_event_add_io(loop, &profiler->ring_source, sampler_descriptor(profiler->workshop.sampler),
                                 EPOLLIN | EPOLLET, on_ring, profiler);
    if (result >= 0)
        result = sd_event_add_time_relative(loop, &profiler->tick_source, CLOCK_MONOTONIC, DRAIN_INTERVAL_US,
                                            TICK_SLACK_US, on_tick, profiler);
    return result >= 0 || fail(error, ERROR_FAILED, "cannot watch the ring buffer: %s", g_strerror(-result));
}

static void set_rate_and_patterns(Profiler *profiler, const Settings *settings) {
    profiler->frequency_hz = settings->frequency_hz;
    recordings_set_base_period(profiler->recordings, period_of(settings->frequency_hz));
    processes_set_patterns(profiler->workshop.processes, settings);
    profiler_scan(profiler);
}

static bool start(Profiler *profiler, const Settings *settings, GError **error) {
    Workshop *workshop = &profiler->workshop;
    workshop->sampler = sampler_new(workshop->deadline, take_record, profiler, error);
    if (!workshop->sampler)
        return false;
    profiler->namer =
        stack_namer_new(workshop->functions, sampler_controls(workshop->sampler)->giant_frame_bytes);
    workshop->processes =
        processes_new(workshop->sampler, workshop->deadline, workshop->functions, &profiler->process_sink);
    if (!sampler_set_scope(workshop->sampler, settings->cgroups, settings->descendants_of, error) ||
        !listen_to_ring(profiler, error) ||
        !sampler_start(workshop->sampler, period_of(settings->frequency_hz), error))
        return false;
    set_rate_and_patterns(profiler, settings);
    return true;
}

Profiler *profiler_new(const Settings *settings, sd_event *loop, FunctionTable *functions,
                       const SampleSink *sink, GError **error) {
    g_autoptr(Profiler) profiler = g_new(Profiler, 1);
    *profiler = (Profiler){
        .workshop = {.loop = loop, .functions = functions, .deadline = deadline_new()},
        .sink = *sink,
        .process_sink = {.self = profiler, .process_seen = pass_on_process, .process_ended = pass_on_end},
        .recordings = recordings_new(&profiler->workshop),
        .newcomers = g_array_new(FALSE, FALSE, sizeof(Newcomer)),
    };
    return start(profiler, settings, error) ? g_steal_pointer(&profiler) : NULL;
}

void profiler_free(Profiler *profiler) {
    Workshop *workshop = &profiler->workshop;
    if (workshop->sampler)
        sampler_drain(workshop->sampler);
    sd_event_source_disable_unref(profiler->ring_source);
    sd_event_source_disable_unref(profiler->tick_source);
    recordings_free(profiler->recordings);
    g_clear_pointer(&workshop->processes, processes_free);
    g_clear_pointer(&workshop->sampler, sampler_free);
    deadline_free(workshop->deadline);
    g_clear_pointer(&profiler->namer, stack_namer_free);
    g_array_unref(profiler->newcomers);
    g_free(profiler);
}

bool profiler_configure(Profiler *profiler, const Settings *settings, GError **error) {
    if (!sampler_set_scope(profiler->workshop.sampler, settings->cgroups, settings->descendants_of, error))
        return false;
    set_rate_and_patterns(profiler, settings);
    return true;
}

static const Process *find_process(Profiler *profiler, pid_t pid, GError **error) {
    if (pid > 0) {
        sampler_scan(profiler->workshop.sampler, pid);
        profiler_drain(profiler);
    }
    const Process *process = processes_by_pid(profiler->workshop.processes, pid);
    if (process && process->is_wanted)
        return process;
    const struct controls *controls = sampler_controls(profiler->workshop.sampler);
    if (process)
        (void)fail(error, ERROR_NOT_FOUND,
                   "process %d is left out by the daemon's include and exclude settings", pid);
    else if (pid <= 0 || (kill(pid, 0) != 0 && errno == ESRCH))
        (void)fail(error, ERROR_NOT_FOUND, "there is no process %d: it is gone, or never was", pid);
    else
        (void)fail(error, ERROR_NOT_FOUND, "process %d is not Python%s", pid,
                   controls->by_cgroup ? ", or is outside the daemon's cgroups" : "");
    return NULL;
}

const ProcessInfo *profiler_find_process(Profiler *profiler, pid_t pid, GError **error) {
    const Process *process = find_process(profiler, pid, error);
    return process ? &process->info : NULL;
}

json_t *profiler_status(Profiler *profiler) {
    Sampler *sampler = profiler->workshop.sampler;
    profiler_drain(profiler);
    struct counters counters = *sampler_counters(sampler);
    const StackCounts *stacks = stack_namer_counts(profiler->namer);
    SamplerCost cost = sampler_cost(sampler);
    /* The kernel side's own count runs ahead by whatever is in the ring. */
    json_int_t lost = (json_int_t)(counters.lost_to_full_ring + counters.lost_to_full_table);
    json_int_t taken = profiler->kept + profiler->left_out + lost;
    json_int_t in_flight = (json_int_t)counters.taken + profiler->newcomer_ticks - taken;
    return json_pack("{si sI si s{sI sI sI s{sI sI sI}} s{sI sI sI sI} s{sI sI}}", "frequency_hz",
                     profiler->frequency_hz, "period_ns", period_of(profiler->frequency_hz), "cpus",
                     cpu_events_count(sampler_timers(sampler)), "samples", "taken", taken, "in_flight",
                     in_flight, "kept", profiler->kept, "lost", "ring_full", counters.lost_to_full_ring,
                     "too_many_processes", counters.lost_to_full_table, "left_out", profiler->left_out,
                     "stacks", "python", stacks->python, "python_whole", stacks->python_whole, "native",
                     stacks->native, "native_whole", stacks->native_whole, "bpf", "memory_bytes",
                     cost.memory_bytes, "run_time_ns", cost.run_time_ns);
}

Recording *profiler_start_recording(Profiler *profiler, const RecordingRequest *request,
                                    const SampleSink *sink, GError **error) {
    static const Recorder *const RECORDERS[MODE_COUNT] = {&CPU_RECORDER, &WALL_RECORDER, &MEMORY_RECORDER};
    if (!request->descendants && !find_process(profiler, request->pid, error))
        return NULL;
    return recordings_start(profiler->recordings, RECORDERS[request->mode], request, sink, error);
}

void profiler_stop_recording(Profiler *profiler, Recording *recording) {
    profiler_drain(profiler);
    recordings_stop(profiler->recordings, recording);
}

bool profiler_dump(Profiler *profiler, pid_t pid, const SampleSink *sink, GError **error) {
    return find_process(profiler, pid, error) && dump_threads(profiler->recordings, pid, sink, error);
}

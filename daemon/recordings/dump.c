/* Every thread's stack at this moment. A thread that is on a CPU is caught by the timer, sped up for it. */
#include "daemon/recordings/dump.h"

#include "daemon/clock.h"
#include "daemon/recordings/suspended_tasks.h"
#include "daemon/recordings/thread_state.h"
#include "include/errors.h"

#define DUMP_FREQUENCY_HZ 3000
#define ROUND_US 400
#define MAX_WAIT_US 100000

typedef struct {
    GTree *threads; /* Thread id -> Sample, without frames while it has only been seen running. */
    uint64_t listing;
    unsigned without_stack;
    bool process_ended;
} Dump;

static gint compare_ids(gconstpointer one, gconstpointer other, G_GNUC_UNUSED gpointer unused) {
    return GPOINTER_TO_INT(one) - GPOINTER_TO_INT(other);
}

static void start(Recording *recording) {
    Dump *dump = recording->state = g_new0(Dump, 1);
    dump->threads = g_tree_new_full(compare_ids, NULL, NULL, g_free);
}

static void take(Recording *recording, const struct sample_record *record, const Sample *sample) {
    Dump *dump = recording->state;
    const Sample *known = g_tree_lookup(dump->threads, GINT_TO_POINTER(sample->thread_id));
    if (known && (known->depth || !sample->depth))
        return;
    dump->without_stack += !sample->depth - (known != NULL);
    Sample *copy = sample_copy(sample);
    if (record->source == FROM_THREAD_LIST)
        thread_state_classify(copy, record, recording->workshop->functions);
    g_tree_insert(dump->threads, GINT_TO_POINTER(sample->thread_id), copy);
}

static void start_over(Recording *recording) {
    Dump *dump = recording->state;
    g_tree_remove_all(dump->threads);
    dump->without_stack = 0;
    dump->listing = boot_time_ns();
}

static void process_ended(Recording *recording, const ProcessInfo *process) {
    Dump *dump = recording->state;
    GTreeNode *first = g_tree_node_first(dump->threads);
    if (first && ((Sample *)g_tree_node_value(first))->process == process) {
        start_over(recording);
        dump->process_ended = true;
    }
}

static void stop(Recording *recording) {
    g_tree_unref(((Dump *)recording->state)->threads);
    g_free(recording->state);
}

static const Recorder DUMP_RECORDER = {.wants_timer = true,
                                       .start = start,
                                       .take = take,
                                       .process_ended = process_ended,
                                       .flush = start_over,
                                       .stop = stop};

static bool gather(Recording *recording, pid_t pid, uint32_t account, GError **error) {
    Dump *dump = recording->state;
    gint64 give_up_us = g_get_monotonic_time() + MAX_WAIT_US;
    dump->listing = boot_time_ns();
    sampler_controls(recording->workshop->sampler)->skips_sleepers = false;
    recording->is_listing = true;
    for (;; g_usleep(ROUND_US)) {
        if (!sampler_list_threads(recording->workshop->sampler, pid, account, dump->listing))
            return fail(error, ERROR_FAILED, "the memory of process %d does not answer", pid);
        if (dump->process_ended || !g_tree_nnodes(dump->threads))
            return fail(error, ERROR_NOT_FOUND, "process %d ended while it was being read", pid);
        if (!dump->without_stack || g_get_monotonic_time() > give_up_us)
            return true;
    }
}

static void emit_threads(Recording *recording) {
    Dump *dump = recording->state;
    for (GTreeNode *node = g_tree_node_first(dump->threads); node; node = g_tree_node_next(node)) {
        Sample sample = *(const Sample *)g_tree_node_value(node);
        sample.value = 0;
        recording_emit(recording, &sample);
    }
}

bool dump_threads(Recordings *recordings, pid_t pid, const SampleSink *sink, GError **error) {
    RecordingRequest request = {.pid = pid, .frequency_hz = DUMP_FREQUENCY_HZ};
    Recording *recording = recordings_start(recordings, &DUMP_RECORDER, &request, sink, error);
    if (!recording)
        return false;
    const Process *process = processes_by_pid(recording->workshop->processes, pid);
    bool gathered = gather(recording, pid, process ? process->account : 0, error);
    if (gathered)
        emit_threads(recording);
    /* Gathering takes in records, which may have ended the process. */
    process = processes_by_pid(recording->workshop->processes, pid);
    if (gathered && process)
        suspended_tasks_emit(recording, process);
    recordings_stop(recordings, recording);
    return gathered;
}

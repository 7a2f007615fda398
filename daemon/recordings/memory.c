/* A recording of resident memory: a ledger for each process. */
#include "daemon/recordings/ledger.h"
#include "daemon/recordings/recording.h"

static void start(Recording *recording) {
    recording->state = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)ledger_free);
}

static void take(Recording *recording, const struct sample_record *record, const Sample *sample) {
    Ledger *ledger = g_hash_table_lookup(recording->state, sample->process);
    if (!ledger) {
        ledger = ledger_new(&recording->sink);
        g_hash_table_insert(recording->state, (gpointer)sample->process, ledger);
    }
    if (sample->value >= 0) {
        ledger_gain(ledger, sample, record->address);
        return;
    }
    Sample release = *sample;
    release.value = -sample->value;
    release.flags |= SAMPLE_RELEASED;
    recording_emit(recording, &release);
}

static void take_range(Recording *recording, const struct range_record *record, const ProcessInfo *process) {
    Ledger *ledger = g_hash_table_lookup(recording->state, process);
    if (ledger)
        ledger_unmap(ledger, record);
}

static void process_ended(Recording *recording, const ProcessInfo *process) {
    Ledger *ledger = g_hash_table_lookup(recording->state, process);
    if (ledger)
        ledger_settle(ledger, true);
    g_hash_table_remove(recording->state, process);
}

static void flush(Recording *recording) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, recording->state);
    for (gpointer ledger; g_hash_table_iter_next(&iterator, NULL, &ledger);)
        ledger_settle(ledger, false);
}

static void stop(Recording *recording) {
    flush(recording);
    g_hash_table_unref(recording->state);
}

const Recorder MEMORY_RECORDER = {.wants_memory = true,
                                  .start = start,
                                  .take = take,
                                  .take_range = take_range,
                                  .process_ended = process_ended,
                                  .flush = flush,
                                  .stop = stop};

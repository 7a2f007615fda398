/* Follows the processes and the clocks, and decides when a window opens and closes. */
#include "daemon/history/history.h"

#include "daemon/history/tally.h"
#include "daemon/profiler.h"
#include "include/errors.h"

#include <systemd/sd-id128.h>

/* Usually a later sample closes the window. If none comes, the timer does, once every sample must be in. */
#define CLOSE_DELAY_US (DRAIN_INTERVAL_US + G_TIME_SPAN_SECOND)
/* An idle daemon writes an empty window this often, to show that it was up and to expire old ones. */
#define IDLE_WINDOW_US (10 * G_TIME_SPAN_MINUTE)
#define TIMER_ACCURACY_US (250 * G_TIME_SPAN_MILLISECOND)
#define CLOCK_STEP_US (250 * G_TIME_SPAN_MILLISECOND)
/* Processes that were never sampled are remembered only within these bounds, against storms of forks. */
#define MIN_UNSAMPLED_LIFE_US G_TIME_SPAN_SECOND
#define MAX_UNSAMPLED_PER_WINDOW 64

typedef struct {
    ProcessRecord *record;
    Counter *counter;      /* NULL until it is needed. */
    int64_t listed_window; /* The last window that has its record; 0 for none. */
    int64_t recent_index; /* Which multiple of WINDOW_US recent[0] is for; recent[1] is for the one before. */
    Usage recent[2];
} Tracked;

/* Times here are CLOCK_BOOTTIME. */
struct History {
    SampleSink sink;
    const FunctionTable *functions;
    const Instant *simulated_now;
    int64_t boot, started_us;
    sd_event_source *timer;
    Writer *writer;
    Counters *counters;
    GHashTable *tracked; /* ProcessInfo * -> Tracked */
    Run run;

    int64_t window_id; /* Of the open window, or else of the next. */
    bool is_open;
    int64_t since_us, end_us; /* While none is open, since_us is where the last one ended. */
    Tally *tally;
    GPtrArray *listed;   /* Tracked that are in the open window. It owns those that have ended. */
    GPtrArray *replaced; /* ProcessRecord that were in an earlier window, and gave way to new facts. */
    unsigned unsampled_count;
    Window *preview; /* Kept from the last snapshot, while no sample has come since. */
};

static Instant read_clocks(const History *history) {
    return history->simulated_now ? *history->simulated_now : instant_now(history->boot);
}

static void set_timer(History *history, int64_t time_us) {
    if (!history->timer)
        return;
    sd_event_source_set_time(history->timer, time_us);
    sd_event_source_set_enabled(history->timer, SD_EVENT_ONESHOT);
}

static void free_tracked(gpointer data) {
    Tracked *tracked = data;
    process_record_unref(tracked->record);
    g_free(tracked);
}

static void free_if_ended(gpointer data) {
    if (((Tracked *)data)->record->last_window != STILL_RUNNING)
        free_tracked(data);
}

static Window *new_window(const History *history, int64_t until_us) {
    Window *window = window_new();
    window->id = history->window_id;
    window->run = history->run;
    until_us = MAX(history->is_open ? MIN(until_us, history->end_us) : until_us, history->since_us);
    window->since_us = (history->is_open ? history->since_us : until_us) + history->run.wall_offset_us;
    window->until_us = until_us + history->run.wall_offset_us;
    for (size_t i = 0; i < history->replaced->len; i++)
        g_ptr_array_add(window->records, process_record_ref(history->replaced->pdata[i]));
    for (size_t i = 0; i < history->listed->len; i++)
        g_ptr_array_add(window->records, process_record_ref(((Tracked *)history->listed->pdata[i])->record));
    window->bytes = sizeof(Window) + window->records->len * sizeof(ProcessRecord);
    tally_fill(history->tally, window);
    return window;
}

/* With no window open, this writes an empty one. */
static void close_window(History *history, int64_t time_us) {
    Window *window = new_window(history, time_us);
    history->since_us = window->until_us - history->run.wall_offset_us;
    writer_add_window(history->writer, window);
    history->window_id = MAX(history->window_id, writer_last_window(history->writer)) + 1;
    history->is_open = false;
    history->unsampled_count = 0;
    tally_clear(history->tally);
    g_ptr_array_set_size(history->listed, 0);
    g_ptr_array_set_size(history->replaced, 0);
    g_clear_pointer(&history->preview, window_unref);
    set_timer(history, history->since_us + IDLE_WINDOW_US);
}

static void close_up_to(History *history, int64_t time_us) {
    close_window(history, time_us);
    if (history->since_us < time_us)
        close_window(history, time_us);
}

static void start_run(History *history, const Instant *now) {
    history->run = (Run){history->window_id, now->boot, now->wall_us - now->boot_us, now->wall_us};
    history->since_us = now->boot_us;
    close_window(history, now->boot_us);
}

/* Returns the time, after starting a new run if the wall clock has stepped. */
static int64_t follow_clocks(History *history) {
    Instant now = read_clocks(history);
    if (ABS(now.wall_us - now.boot_us - history->run.wall_offset_us) > CLOCK_STEP_US) {
        close_up_to(history, now.boot_us);
        start_run(history, &now);
    }
    return now.boot_us;
}

/* Makes sure that a window is open for something that happened at this time, or that comes late. */
static void open_window(History *history, int64_t time_us) {
    g_clear_pointer(&history->preview, window_unref);
    if (history->is_open && time_us < history->end_us)
        return;
    if (history->is_open)
        close_window(history, time_us);
    follow_clocks(history);
    /* Windows end on round times of the wall clock, which is what people ask for. */
    time_us = MAX(time_us, history->since_us);
    int64_t start_us = time_us - (time_us + history->run.wall_offset_us) % WINDOW_US;
    history->since_us = MAX(history->since_us, start_us);
    history->end_us = start_us + WINDOW_US;
    history->is_open = true;
    set_timer(history, history->end_us + CLOSE_DELAY_US);
}

static void list_in_window(History *history, Tracked *tracked) {
    if (tracked->listed_window != history->window_id)
        g_ptr_array_add(history->listed, tracked);
    tracked->listed_window = history->window_id;
}

static ProcessRecord *ended_copy(const History *history, const ProcessRecord *record, int64_t ended_us) {
    ProcessRecord model = *record;
    model.last_window = history->window_id;
    model.ended_us = ended_us;
    return process_record_new(&model);
}

static void process_seen(void *self, const ProcessInfo *process) {
    History *history = self;
    Tracked *tracked = g_hash_table_lookup(history->tracked, process);
    if (!tracked) {
        tracked = g_new0(Tracked, 1);
        g_hash_table_insert(history->tracked, (gpointer)process, tracked);
    }
    g_autoptr(ProcessRecord) old = tracked->record;
    tracked->counter = NULL;
    tracked->record = process_record_new(&(ProcessRecord){
        .boot = history->run.boot,
        .started_us = process->key.started_ns / 1000 + history->run.wall_offset_us,
        .first_window = history->window_id,
        .last_window = STILL_RUNNING,
        .info = *process,
    });
    if (old && old->origin == tracked->record->origin)
        tracked->record->first_window = old->first_window;
    g_clear_pointer(&history->preview, window_unref);
    if (!old || !tracked->listed_window)
        return;
    if (old->first_window < history->window_id && old->origin != tracked->record->origin)
        g_ptr_array_add(history->replaced, ended_copy(history, old, 0));
    list_in_window(history, tracked);
}

static void process_ended(void *self, const ProcessInfo *process, int64_t time_ns) {
    History *history = self;
    Tracked *tracked = g_hash_table_lookup(history->tracked, process);
    if (!tracked)
        return;
    g_hash_table_steal(history->tracked, process);
    if (!tracked->listed_window && ((time_ns - process->key.started_ns) / 1000 < MIN_UNSAMPLED_LIFE_US ||
                                    history->unsampled_count++ >= MAX_UNSAMPLED_PER_WINDOW)) {
        free_tracked(tracked);
        return;
    }
    open_window(history, time_ns / 1000);
    g_autoptr(ProcessRecord) old = tracked->record;
    tracked->record = ended_copy(history, old, time_ns / 1000 + history->run.wall_offset_us);
    list_in_window(history, tracked);
}

static void age_recent_usage(Tracked *tracked, int64_t time_us) {
    int64_t index = time_us / WINDOW_US;
    if (index <= tracked->recent_index)
        return;
    tracked->recent[1] = index == tracked->recent_index + 1 ? tracked->recent[0] : (Usage){0};
    tracked->recent[0] = (Usage){0};
    tracked->recent_index = index;
}

static void add_sample(void *self, const Sample *sample) {
    History *history = self;
    Tracked *tracked = g_hash_table_lookup(history->tracked, sample->process);
    g_return_if_fail(tracked && sample->depth > 0 && sample->depth <= MAX_STACK_FRAMES);
    int64_t time_us = sample->time_ns / 1000;
    open_window(history, time_us);
    list_in_window(history, tracked);
    tally_add(history->tally, &tracked->record, sample);

    age_recent_usage(tracked, time_us);
    usage_add_samples(&tracked->recent[0], 1, sample->value, sample->flags);
    if (!tracked->counter)
        tracked->counter = counters_find(history->counters, &tracked->record->info);
    counter_add(tracked->counter, sample,
                function_table_get(history->functions, sample->frames[sample->depth - 1].function));
    if (tally_is_full(history->tally))
        close_window(history, time_us);
}

static void functions_expire(void *self) {
    History *history = self;
    if (history->is_open)
        close_window(history, read_clocks(history).boot_us);
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *self) {
    (void)source, (void)due_us;
    close_window(self, follow_clocks(self));
    return 0;
}

static Retention retention_of(const Settings *settings) {
    return (Retention){.age_us = settings->retention_us, .bytes = settings->max_store_bytes};
}

History *history_new_simulated(const Settings *settings, const Instant *now, FunctionTable *functions,
                               GError **error) {
    Retention retention = retention_of(settings);
    Writer *writer = writer_new(settings->state_dir, &retention, error);
    if (!writer)
        return NULL;
    History *history = g_new(History, 1);
    *history = (History){
        .sink = {history, process_seen, process_ended, add_sample, functions_expire},
        .functions = functions,
        .simulated_now = now,
        .writer = writer,
        .counters = counters_new(),
        .tracked = g_hash_table_new_full(NULL, NULL, NULL, free_tracked),
        .tally = tally_new(functions),
        .listed = g_ptr_array_new_with_free_func(free_if_ended),
        .replaced = g_ptr_array_new_with_free_func((GDestroyNotify)process_record_unref),
    };
    /* Without the boot's id, a restart counts as a reboot: that splits processes, but never mixes them. */
    sd_id128_t boot;
    if (sd_id128_get_boot(&boot) < 0)
        sd_id128_randomize(&boot);
    history->boot = (int64_t)(boot.qwords[0] >> 1);
    /* Ids start from the time, so that cursors still grow after a store has been replaced. */
    Instant start = read_clocks(history);
    history->window_id = MAX(writer_last_window(writer) + 1, start.wall_us / 1000);
    history->started_us = start.boot_us;
    start_run(history, &start);
    return history;
}

History *history_new(const Settings *settings, sd_event *loop, FunctionTable *functions, GError **error) {
    g_autoptr(History) history = history_new_simulated(settings, NULL, functions, error);
    if (!history)
        return NULL;
    errno = -sd_event_add_time(loop, &history->timer, CLOCK_BOOTTIME, history->since_us + IDLE_WINDOW_US,
                               TIMER_ACCURACY_US, on_timer, history);
    if (errno > 0) {
        (void)fail_errno(error, "cannot set a timer");
        return NULL;
    }
    /* After a pause, the profiler's timer is due as well, and has samples for the open window. */
    sd_event_source_set_priority(history->timer, SD_EVENT_PRIORITY_NORMAL + 1);
    return g_steal_pointer(&history);
}

void history_free(History *history) {
    history_close_window(history);
    sd_event_source_disable_unref(history->timer);
    writer_free(history->writer);
    g_ptr_array_unref(history->listed);
    g_ptr_array_unref(history->replaced);
    g_hash_table_unref(history->tracked);
    counters_free(history->counters);
    tally_free(history->tally);
    g_free(history);
}

void history_configure(History *history, const Settings *settings) {
    Retention retention = retention_of(settings);
    writer_set_retention(history->writer, &retention);
}

const SampleSink *history_sink(History *history) {
    return &history->sink;
}

Writer *history_writer(History *history) {
    return history->writer;
}

const Counters *history_counters(History *history) {
    return history->counters;
}

int64_t history_close_window(History *history) {
    close_up_to(history, follow_clocks(history));
    return history->since_us + history->run.wall_offset_us;
}

Snapshot history_snapshot(History *history, bool stored_only) {
    int64_t now_us = follow_clocks(history);
    Snapshot snapshot = {
        .writer = history->writer,
        .windows = stored_only ? g_ptr_array_new() : writer_waiting_windows(history->writer),
        .live = g_ptr_array_new_with_free_func((GDestroyNotify)process_record_unref),
        .now_us = now_us + history->run.wall_offset_us,
    };
    if (stored_only)
        return snapshot;
    if (!history->preview)
        history->preview = new_window(history, now_us);
    g_ptr_array_add(snapshot.windows, window_ref(history->preview));
    GHashTableIter each;
    g_hash_table_iter_init(&each, history->tracked);
    for (Tracked *tracked; g_hash_table_iter_next(&each, NULL, (gpointer *)&tracked);)
        g_ptr_array_add(snapshot.live, process_record_ref(tracked->record));
    return snapshot;
}

void snapshot_clear(Snapshot *snapshot) {
    g_clear_pointer(&snapshot->windows, g_ptr_array_unref);
    g_clear_pointer(&snapshot->live, g_ptr_array_unref);
}

GArray *history_live_processes(History *history, const Viewer *viewer) {
    int64_t now_us = read_clocks(history).boot_us;
    int64_t since_us = MAX((now_us / WINDOW_US - 1) * WINDOW_US, history->started_us);
    GArray *processes = g_array_new(FALSE, FALSE, sizeof(ProcessUsage));
    GHashTableIter each;
    g_hash_table_iter_init(&each, history->tracked);
    for (Tracked *tracked; g_hash_table_iter_next(&each, NULL, (gpointer *)&tracked);) {
        const ProcessInfo *info = &tracked->record->info;
        if (!viewer_may_see_process(viewer, info))
            continue;
        age_recent_usage(tracked, now_us);
        ProcessUsage process = {tracked->record, tracked->recent[0],
                                now_us - MAX(since_us, info->key.started_ns / 1000)};
        usage_add(&process.usage, &tracked->recent[1]);
        g_array_append_val(processes, process);
    }
    return processes;
}

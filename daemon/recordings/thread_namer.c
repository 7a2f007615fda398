/* Gives samples their threads' Python names. One reading serves all the threads of a process. */
#include "daemon/recordings/thread_namer.h"

#include "daemon/clock.h"
#include "daemon/python/threading.h"

#include <unistd.h>

/* A thread is sampled before it has entered its name, and often renames itself as it begins. So a new thread
 * brings a reading soon, and further ones at growing intervals. */
#define FIRST_INTERVAL_NS (NS_PER_SECOND / 50)
#define LAST_INTERVAL_NS (10 * NS_PER_SECOND)
/* However fast threads come, one process's readings take at most this share of the daemon's time. */
#define MAX_BUSY_SHARE 100
#define MAX_KNOWN_THREADS (2 * MAX_THREADS)

typedef struct {
    int64_t started_ns, seen_ns;
    uint64_t ident;
    int64_t reading_ns; /* The reading that it was last looked up in. */
    char *name;
} Thread;

/* One process's threads. */
typedef struct {
    GHashTable *threads; /* Thread id -> Thread */
    GHashTable *names;   /* Ident -> name, as last read. */
    int64_t began_ns, ended_ns, interval_ns;
} Roster;

struct ThreadNamer {
    Processes *processes;
    Deadline *deadline;
    SampleSink sink;
    GHashTable *rosters; /* ProcessInfo -> Roster */
};

static void free_thread(gpointer thread) {
    g_free(((Thread *)thread)->name);
    g_free(thread);
}

static void free_roster(gpointer data) {
    Roster *roster = data;
    g_hash_table_unref(roster->threads);
    g_clear_pointer(&roster->names, g_hash_table_unref);
    g_free(roster);
}

ThreadNamer *thread_namer_new(Processes *processes, Deadline *deadline, const SampleSink *sink) {
    ThreadNamer *namer = g_new(ThreadNamer, 1);
    *namer = (ThreadNamer){processes, deadline, *sink, g_hash_table_new_full(NULL, NULL, NULL, free_roster)};
    return namer;
}

void thread_namer_free(ThreadNamer *namer) {
    g_hash_table_unref(namer->rosters);
    g_free(namer);
}

void thread_namer_forget(ThreadNamer *namer, const ProcessInfo *process) {
    g_hash_table_remove(namer->rosters, process);
}

static void add_sample(void *self, const Sample *sample) {
    const ThreadNamer *namer = self;
    const Roster *roster = g_hash_table_lookup(namer->rosters, sample->process);
    const Thread *thread =
        roster ? g_hash_table_lookup(roster->threads, GINT_TO_POINTER(sample->thread_id)) : NULL;
    Sample named = *sample;
    if (thread && thread->name && thread->started_ns <= sample->time_ns)
        named.thread_name = thread->name;
    namer->sink.add_sample(namer->sink.self, &named);
}

static void functions_expire(void *self) {
    const ThreadNamer *namer = self;
    if (namer->sink.functions_expire)
        namer->sink.functions_expire(namer->sink.self);
}

SampleSink thread_namer_sink(ThreadNamer *namer) {
    return (SampleSink){.self = namer, .add_sample = add_sample, .functions_expire = functions_expire};
}

typedef struct {
    Heap heap;
    GHashTable *names;
} Reading;

static void clear_reading(gpointer data) {
    Reading *reading = data;
    heap_clear(&reading->heap);
    g_clear_pointer(&reading->names, g_hash_table_unref);
}

static void read_in_job(void *data) {
    Reading *reading = data;
    reading->names = threading_read_names(&reading->heap);
}

static void read_names(const ThreadNamer *namer, const Process *process, Roster *roster) {
    Reading *reading = g_atomic_rc_box_new0(Reading);
    heap_init(&reading->heap, process->info.key.pid, process->python, process->bias);
    g_clear_pointer(&roster->names, g_hash_table_unref);
    roster->began_ns = boot_time_ns();
    if (deadline_run(namer->deadline, process->account, read_in_job, reading, clear_reading))
        roster->names = g_steal_pointer(&reading->names);
    roster->ended_ns = boot_time_ns();
    roster->interval_ns = MIN(4 * roster->interval_ns, LAST_INTERVAL_NS);
    g_atomic_rc_box_release_full(reading, clear_reading);
}

static bool is_due(const Roster *roster) {
    int64_t pause_ns = MAX(roster->interval_ns, MAX_BUSY_SHARE * (roster->ended_ns - roster->began_ns));
    return boot_time_ns() >= roster->ended_ns + pause_ns;
}

/* A thread loses this link as it gives up its descriptor, well before its id goes. */
static bool still_runs(pid_t pid, uint32_t thread_id) {
    g_autofree char *link = g_strdup_printf("/proc/%d/task/%u/exe", pid, thread_id);
    char first;
    return readlink(link, &first, sizeof first) > 0;
}

/* An ident passes to the next thread at once, so this one must have lived through the reading. */
static void look_up(const Roster *roster, Thread *thread, pid_t pid, uint32_t thread_id) {
    thread->reading_ns = roster->began_ns;
    const char *name =
        roster->names ? g_hash_table_lookup(roster->names, GSIZE_TO_POINTER(thread->ident)) : NULL;
    if (name && g_strcmp0(name, thread->name) != 0 && thread->started_ns < roster->began_ns &&
        (thread->seen_ns > roster->ended_ns || still_runs(pid, thread_id))) {
        g_free(thread->name);
        thread->name = g_strdup(name);
    }
}

static Thread *find_thread(Roster *roster, const struct sample_record *record) {
    Thread *thread = g_hash_table_lookup(roster->threads, GUINT_TO_POINTER(record->thread_id));
    if (thread && thread->started_ns == (int64_t)record->thread_started_ns)
        return thread;
    if (g_hash_table_size(roster->threads) == MAX_KNOWN_THREADS)
        g_hash_table_remove_all(roster->threads);
    thread = g_new(Thread, 1);
    *thread = (Thread){.started_ns = (int64_t)record->thread_started_ns};
    g_hash_table_insert(roster->threads, GUINT_TO_POINTER(record->thread_id), thread);
    roster->interval_ns = FIRST_INTERVAL_NS;
    return thread;
}

void thread_namer_meet(ThreadNamer *namer, const struct sample_record *record) {
    const Process *process = processes_by_id(namer->processes, record->header.process);
    Roster *roster = g_hash_table_lookup(namer->rosters, &process->info);
    if (!roster) {
        roster = g_new0(Roster, 1);
        roster->threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread);
        g_hash_table_insert(namer->rosters, (gpointer)&process->info, roster);
    }
    Thread *thread = find_thread(roster, record);
    thread->seen_ns = (int64_t)record->header.time_ns;
    thread->ident = record->thread_ident ?: thread->ident;
    if (!thread->ident)
        return;
    if (is_due(roster))
        read_names(namer, process, roster);
    if (thread->reading_ns != roster->began_ns)
        look_up(roster, thread, process->info.key.pid, record->thread_id);
}

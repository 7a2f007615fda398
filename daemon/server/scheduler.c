/* Runs queries off the main thread, a step at a time. Users take turns, and a query goes on only once its
 * caller has read the last part, so neither time nor memory can be hogged. */
#include "daemon/server/caller.h"

#include <malloc.h>
#include <sys/eventfd.h>

#define THREAD_COUNT 2
#define MAX_UNSENT_BYTES (128 << 20)
/* When memory is short, a caller that has read nothing for this long has to go. */
#define STALLED_US G_TIME_SPAN_SECOND

typedef struct {
    Query *query;   /* NULL while the slot is free. */
    Caller *caller; /* NULL once it has gone. */
    uid_t uid;
    gint done;
} Slot;

struct Scheduler {
    Server *server;
    GThreadPool *pool;
    int wake_descriptor;
    sd_event_source *wake, *stall_timer;
    Slot slots[THREAD_COUNT];
};

static void run_step(gpointer data, gpointer self) {
    Slot *slot = data;
    query_step(slot->query);
    bool was_large = slot->query->finished && slot->query->line->len > (64 << 10);
    g_atomic_int_set(&slot->done, true);
    (void)eventfd_write(((Scheduler *)self)->wake_descriptor, 1);
    if (was_large)
        malloc_trim(0);
}

static bool is_short_of_memory(const Caller *caller) {
    return caller->user->unsent_bytes > MAX_UNSENT_BYTES_PER_USER ||
           caller->server->unsent_bytes > MAX_UNSENT_BYTES;
}

/* A user who does not see everything gets one thread, so that the other is never theirs as well. */
static bool is_ready(const Scheduler *scheduler, const Caller *caller) {
    bool ready = (caller->waiting || caller->query) && !caller->unsent_bytes;
    for (const Slot *slot = scheduler->slots; ready && slot < scheduler->slots + THREAD_COUNT; slot++)
        ready = !slot->query ||
                (slot->caller != caller && (caller->peer.viewer.sees_all || slot->uid != caller->user->uid));
    return ready;
}

static Caller *choose_caller(Scheduler *scheduler) {
    Caller *chosen = NULL;
    for (GList *link = scheduler->server->callers.head; link; link = link->next) {
        Caller *caller = link->data;
        if (!is_ready(scheduler, caller))
            continue;
        if (is_short_of_memory(caller)) {
            if (sd_event_source_get_enabled(scheduler->stall_timer, NULL) <= 0) {
                sd_event_source_set_time_relative(scheduler->stall_timer, STALLED_US / 4);
                sd_event_source_set_enabled(scheduler->stall_timer, SD_EVENT_ONESHOT);
            }
        } else if (!chosen || caller->user->last_turn_us < chosen->user->last_turn_us) {
            chosen = caller;
        }
    }
    return chosen;
}

void scheduler_poke(Scheduler *scheduler) {
    for (Slot *slot = scheduler->slots; slot < scheduler->slots + THREAD_COUNT; slot++) {
        if (slot->query)
            continue;
        Caller *caller = choose_caller(scheduler);
        if (!caller)
            return;
        if (caller->waiting)
            answer_start_query(caller);
        caller->user->last_turn_us = g_get_monotonic_time();
        *slot = (Slot){.query = caller->query, .caller = caller, .uid = caller->user->uid};
        g_thread_pool_push(scheduler->pool, slot, NULL);
    }
}

static int on_stall_timer(sd_event_source *source, uint64_t due_us, void *self) {
    (void)source, (void)due_us;
    Scheduler *scheduler = self;
    int64_t stalled_before_us = g_get_monotonic_time() - STALLED_US;
    for (GList *link = scheduler->server->callers.head, *next; link; link = next) {
        next = link->next;
        Caller *caller = link->data;
        if (caller->unsent_bytes && caller->active_us < stalled_before_us && is_short_of_memory(caller))
            caller_free(caller);
    }
    scheduler_poke(scheduler);
    return 0;
}

static void finish_step(Slot *slot) {
    Caller *caller = slot->caller;
    Query *query = g_steal_pointer(&slot->query);
    if (caller) {
        caller->query = query->finished ? NULL : query;
        caller_send(caller, g_steal_pointer(&query->line));
    }
    if (!caller || query->finished)
        query_free(query);
}

static int on_wake(sd_event_source *source, int descriptor, uint32_t events, void *self) {
    (void)source, (void)events;
    Scheduler *scheduler = self;
    eventfd_t count;
    (void)eventfd_read(descriptor, &count);
    for (Slot *slot = scheduler->slots; slot < scheduler->slots + THREAD_COUNT; slot++)
        if (slot->query && g_atomic_int_get(&slot->done))
            finish_step(slot);
    scheduler_poke(scheduler);
    return 0;
}

void scheduler_abandon(Scheduler *scheduler, Caller *caller) {
    if (caller->waiting)
        request_clear(caller->waiting);
    g_clear_pointer(&caller->waiting, g_free);
    for (Slot *slot = scheduler->slots; slot < scheduler->slots + THREAD_COUNT; slot++) {
        if (slot->query && slot->caller == caller) {
            slot->caller = NULL;
            caller->query = NULL;
        }
    }
    g_clear_pointer(&caller->query, query_free);
}

Scheduler *scheduler_new(Server *server, GError **error) {
    Scheduler *scheduler = g_new0(Scheduler, 1);
    scheduler->server = server;
    scheduler->wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int result = sd_event_add_io(server->loop, &scheduler->wake, scheduler->wake_descriptor, EPOLLIN, on_wake,
                                 scheduler);
    if (result >= 0)
        result = sd_event_add_time(server->loop, &scheduler->stall_timer, CLOCK_MONOTONIC, UINT64_MAX,
                                   STALLED_US / 4, on_stall_timer, scheduler);
    errno = -result;
    if (result >= 0 || fail_errno(error, "cannot prepare for queries")) {
        sd_event_source_set_priority(scheduler->wake, SERVER_PRIORITY);
        sd_event_source_set_enabled(scheduler->stall_timer, SD_EVENT_OFF);
        scheduler->pool = g_thread_pool_new(run_step, scheduler, THREAD_COUNT, TRUE, error);
    }
    if (!scheduler->pool)
        g_clear_pointer(&scheduler, scheduler_free);
    return scheduler;
}

void scheduler_free(Scheduler *scheduler) {
    if (scheduler->pool)
        g_thread_pool_free(scheduler->pool, FALSE, TRUE);
    for (Slot *slot = scheduler->slots; slot < scheduler->slots + THREAD_COUNT; slot++)
        g_clear_pointer(&slot->query, query_free);
    sd_event_source_disable_unref(scheduler->wake);
    sd_event_source_disable_unref(scheduler->stall_timer);
    if (scheduler->wake_descriptor >= 0)
        close(scheduler->wake_descriptor);
    g_free(scheduler);
}

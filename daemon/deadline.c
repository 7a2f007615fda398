/* Runs calls that may hang on another thread, and gives up waiting for them. */
#include "daemon/deadline.h"

#include "include/records.h"
#include "include/shares.h"

/* Each is another account's, and holds a thread. The unit's TasksMax= leaves room for them. */
#define MAX_LATE_CALLS 256
G_STATIC_ASSERT(MAX_LATE_CALLS <= THREAD_LIST_SCRATCHES);

struct Deadline {
    GThreadPool *threads;
    GPtrArray *late;                    /* Call */
    int64_t paid_until_us[USER_SHARES]; /* Each wait moves this on by twice its length. */
};

typedef struct {
    void (*work)(void *job);
    void *job;
    GDestroyNotify clear;
    uint32_t account;
    GAsyncQueue *done;
} Call;

static void clear_call(gpointer data) {
    Call *call = data;
    g_atomic_rc_box_release_full(call->job, call->clear);
    g_async_queue_unref(call->done);
}

static void release_call(gpointer call) {
    g_atomic_rc_box_release_full(call, clear_call);
}

static void run_call(gpointer data, G_GNUC_UNUSED gpointer unused) {
    Call *call = data;
    call->work(call->job);
    g_async_queue_push(call->done, call);
    release_call(call);
}

Deadline *deadline_new(void) {
    Deadline *deadline = g_new0(Deadline, 1);
    deadline->threads = g_thread_pool_new(run_call, NULL, 1, TRUE, NULL);
    deadline->late = g_ptr_array_new_with_free_func(release_call);
    return deadline;
}

void deadline_free(Deadline *deadline) {
    g_thread_pool_free(deadline->threads, FALSE, deadline->late->len == 0);
    g_ptr_array_unref(deadline->late);
    g_free(deadline);
}

/* One thread more than those that hang. */
static void size_pool(Deadline *deadline) {
    (void)g_thread_pool_set_max_threads(deadline->threads, (int)deadline->late->len + 1, NULL);
}

static bool is_held_up(Deadline *deadline, uint32_t account) {
    bool held_up = false;
    for (guint i = deadline->late->len; i-- > 0;) {
        Call *call = g_ptr_array_index(deadline->late, i);
        if (g_async_queue_try_pop(call->done)) {
            g_ptr_array_remove_index_fast(deadline->late, i);
            size_pool(deadline);
        } else if (call->account == account) {
            held_up = true;
        }
    }
    return held_up || deadline->late->len >= MAX_LATE_CALLS;
}

bool deadline_run(Deadline *deadline, uint32_t account, void (*work)(void *job), void *job,
                  GDestroyNotify clear) {
    if (is_held_up(deadline, account))
        return false;
    Call *call = g_atomic_rc_box_new(Call);
    *call = (Call){work, g_atomic_rc_box_acquire(job), clear, account, g_async_queue_new()};
    (void)g_thread_pool_push(deadline->threads, g_atomic_rc_box_acquire(call), NULL);
    if (g_async_queue_timeout_pop(call->done, DEADLINE_US)) {
        release_call(call);
        return true;
    }
    g_ptr_array_add(deadline->late, call);
    size_pool(deadline);
    return false;
}

void deadline_charge(Deadline *deadline, uint32_t account, int64_t began_us) {
    int64_t *paid_until_us = &deadline->paid_until_us[user_slot(account)];
    *paid_until_us = MAX(*paid_until_us, began_us) + 2 * (g_get_monotonic_time() - began_us);
}

bool deadline_has_ration(const Deadline *deadline, uint32_t account, int64_t now_us) {
    return deadline->paid_until_us[user_slot(account)] <= now_us + 2 * DEADLINE_US;
}

bool deadline_run_rationed(Deadline *deadline, uint32_t account, void (*work)(void *job), void *job,
                           GDestroyNotify clear) {
    int64_t began_us = g_get_monotonic_time();
    if (!deadline_has_ration(deadline, account, began_us))
        return false;
    bool in_time = deadline_run(deadline, account, work, job, clear);
    deadline_charge(deadline, account, began_us);
    return in_time;
}

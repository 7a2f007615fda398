/* Decides what to send next, and when. Fresh profiles go first and in order; one that drew an unclear answer
 * is retried when nothing else waits, so that it holds up nothing. */
#include "client/fleet/pusher.h"

#include "client/fleet/backoff.h"
#include "client/fleet/outbox.h"
#include "client/query.h"
#include "include/text.h"

#include <fcntl.h>
#include <unistd.h>

/* Windows close together on all hosts. Each pusher looks at a phase of its own, which spreads the load. */
#define POLL_INTERVAL_US (10 * G_TIME_SPAN_SECOND)
/* Pyroscope answers only when it flushes, twice a second. One request at a time would fall behind on a host
 * with 20 services, so a server that accepts slowly gets several at once. */
#define MAX_PARALLEL_REQUESTS 16
#define SLOW_ANSWER_US (200 * G_TIME_SPAN_MILLISECOND)
#define DAEMON_TIMEOUT_SECONDS 30
/* Of nodes and samples, past which no further window is added to a profile. */
#define MAX_JOINED_ENTRIES 1000000
#define STORE_POLLS_PER_SECOND 50

typedef struct {
    OutboxState outbox;
    int64_t failures, expiries;
    int64_t read_until_us; /* History has been read up to here. */
    bool daemon_up;
} Progress;

struct Pusher {
    const PusherSettings *settings;
    char *name; /* Of this destination: for the state file, and for the daemon to know its reader. */
    Sender *senders[MAX_PARALLEL_REQUESTS];
    bool accepts_slowly;
    Outbox *outbox;
    Backoff fresh, doubtful, daemon;
    int64_t phase_us;
    int64_t poll_due_us; /* Monotonic. */
    int64_t accepted_us; /* When the server last took a profile. */
    int64_t closed_us;   /* With `once`, the time up to which to send. */
    bool caught_up;
    Progress progress;

    GMutex lock; /* For what follows. */
    GCond wake;
    bool stopping;
    Progress published;
};

G_GNUC_PRINTF(1, 2) static void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = text_printable(message, strlen(message));
    fprintf(stderr, "smolder: %s\n", printable);
}

/* Each destination has a cursor of its own. */
static char *destination_name(const SenderSettings *settings) {
    g_autofree char *destination = g_strjoin("\n", settings->url, settings->tenant, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, destination, -1);
    return g_strdup_printf("push-%.16s", digest);
}

static bool open_outbox(Pusher *pusher, GError **error) {
    const char *directory = pusher->settings->state_dir;
    g_autofree char *path = g_strdup_printf("%s/%s.db", directory, pusher->name);
    /* It holds stacks, and SQLite would make it readable to all. */
    int descriptor =
        g_mkdir_with_parents(directory, 0700) ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return fail_errno(error, "cannot keep the cursor in %s (see --state-dir)", directory);
    close(descriptor);
    pusher->outbox = outbox_open(path, error);
    return pusher->outbox && outbox_state(pusher->outbox, &pusher->published.outbox, error);
}

Pusher *pusher_new(const PusherSettings *settings, GError **error) {
    g_autoptr(Pusher) pusher = g_new0(Pusher, 1);
    g_mutex_init(&pusher->lock);
    g_cond_init(&pusher->wake);
    pusher->settings = settings;
    pusher->phase_us = g_random_int_range(0, POLL_INTERVAL_US);
    pusher->name = destination_name(&settings->sender);
    for (size_t i = 0; i < MAX_PARALLEL_REQUESTS; i++)
        if (!(pusher->senders[i] = sender_new(&settings->sender, error)))
            return NULL;
    return open_outbox(pusher, error) ? g_steal_pointer(&pusher) : NULL;
}

void pusher_free(Pusher *pusher) {
    g_clear_pointer(&pusher->outbox, outbox_free);
    for (size_t i = 0; i < MAX_PARALLEL_REQUESTS; i++)
        g_clear_pointer(&pusher->senders[i], sender_free);
    g_mutex_clear(&pusher->lock);
    g_cond_clear(&pusher->wake);
    g_free(pusher->name);
    g_free(pusher);
}

/* The daemon gives out a window only once it is in the store. */
static bool await_open_window(Connection *connection, int64_t *closed_us, GError **error) {
    if (!query_close_window(connection, closed_us, error))
        return false;
    for (int i = 0; i < DAEMON_TIMEOUT_SECONDS * STORE_POLLS_PER_SECOND; i++) {
        g_autoptr(json_t) status = connection_ask(connection, query_request("status", NULL), error);
        if (!status)
            return false;
        if (!json_integer_value(json_object_get(json_object_get(status, "history"), "unwritten_windows")))
            return true;
        g_usleep(G_USEC_PER_SEC / STORE_POLLS_PER_SECOND);
    }
    return fail(error, ERROR_FAILED, "the daemon cannot write its history; see `smolder status`");
}

static json_t *ask_for_window(Pusher *pusher, Profile *window, GError **error) {
    const PusherSettings *settings = pusher->settings;
    g_autoptr(Connection) connection =
        connection_new_impatient(settings->socket_path, DAEMON_TIMEOUT_SECONDS, error);
    if (!connection)
        return NULL;
    if (settings->once && !pusher->closed_us && !await_open_window(connection, &pusher->closed_us, error))
        return NULL;
    int64_t cursor = pusher->progress.outbox.cursor;
    json_t *reply =
        query_window(connection, pusher->name, cursor, cursor ? 0 : settings->since_us, false, window, error);
    /* A busy host fills many windows in ten seconds, and each would cost a request for every service. The
     * reader goes unnamed, since the daemon must hold the cursor that the outbox has. */
    while (json_is_true(json_object_get(reply, "continues")) &&
           window->nodes->len + window->samples->len < MAX_JOINED_ENTRIES) {
        g_autoptr(json_t) earlier = reply;
        reply = query_window(connection, NULL, reply_number(earlier, "cursor"), 0, false, window, error);
        if (reply && json_is_true(json_object_get(earlier, "expired")))
            json_object_set_new(reply, "expired", json_true());
    }
    return reply;
}

static bool miss_daemon(Pusher *pusher, const GError *cause, GError **error) {
    if (pusher->settings->once)
        return fail(error, ERROR_FAILED, "%s", cause->message);
    if (pusher->daemon.failures == 0)
        say("waiting for the daemon: %s", cause->message);
    pusher->progress.daemon_up = false;
    (void)backoff_fail(&pusher->daemon, 0);
    pusher->poll_due_us = pusher->daemon.due_us;
    return true;
}

static bool read_window(Pusher *pusher, GError **error) {
    Progress *progress = &pusher->progress;
    g_autoptr(Profile) window = profile_new(MODE_CPU);
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) reply = ask_for_window(pusher, window, &cause);
    if (!reply)
        return miss_daemon(pusher, cause, error);
    if (pusher->daemon.failures)
        say("the daemon answers again");
    pusher->daemon = (Backoff){0};
    progress->daemon_up = true;
    if (json_is_true(json_object_get(reply, "expired"))) {
        say("some history was past its retention before it could be sent");
        progress->expiries++;
    }

    pusher->caught_up = !json_is_true(json_object_get(reply, "pending"));
    progress->read_until_us = pusher->caught_up ? g_get_real_time() : window->span.until_us;
    if (pusher->caught_up) {
        int64_t past_us = (g_get_real_time() + pusher->phase_us) % POLL_INTERVAL_US;
        pusher->poll_due_us = g_get_monotonic_time() + POLL_INTERVAL_US - past_us;
    }
    int64_t cursor = json_integer_value(json_object_get(reply, "cursor"));
    if (cursor == progress->outbox.cursor)
        return true;
    g_autoptr(Profile) shown = view_apply(window, &pusher->settings->view);
    g_autoptr(GArray) pieces = pieces_of_window(shown, &pusher->settings->pieces);
    return outbox_add(pusher->outbox, pieces, cursor, error);
}

/* Only a server that takes other profiles meanwhile proves that the fault lies with this one. */
static bool is_hopeless(const Pusher *pusher, const Pending *pending) {
    return pending->first_doubt_us && pusher->accepted_us > pending->last_doubt_us &&
           pusher->accepted_us - pending->first_doubt_us >= pusher->settings->patience_us;
}

static bool retry_later(Pusher *pusher, const Pending *pending, const Delivery *delivery, GError **error) {
    Backoff *backoff = pending->first_doubt_us ? &pusher->doubtful : &pusher->fresh;
    int64_t pause_us = backoff_fail(backoff, delivery->retry_after_us);
    if (delivery->retry_after_us)
        pusher->fresh.due_us = pusher->doubtful.due_us = backoff->due_us;
    pusher->progress.failures++;
    if (pusher->settings->once && backoff->failures == MAX_FAILURES_WHEN_ONCE)
        return fail(error, ERROR_FAILED, "cannot push: %s; the next run goes on from here", delivery->reason);
    say("cannot push: %s; trying again in %.1f s", delivery->reason, (double)pause_us / G_USEC_PER_SEC);
    return delivery->outcome != DELIVERY_UNCLEAR ||
           outbox_doubt(pusher->outbox, pending, g_get_real_time(), error);
}

static bool act_on(Pusher *pusher, const Pending *pending, const Delivery *delivery, GError **error) {
    if (delivery->outcome == DELIVERY_FAILED ||
        (delivery->outcome == DELIVERY_UNCLEAR && !is_hopeless(pusher, pending)))
        return retry_later(pusher, pending, delivery, error);

    Backoff *backoff = pending->first_doubt_us ? &pusher->doubtful : &pusher->fresh;
    bool accepted = delivery->outcome == DELIVERY_ACCEPTED;
    if (accepted) {
        pusher->accepted_us = g_get_real_time();
        if (backoff->failures)
            say("the server accepts profiles again");
    } else {
        g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(pending->piece.time_us / G_USEC_PER_SEC);
        g_autofree char *when = time ? g_date_time_format_iso8601(time) : g_strdup("an unknown time");
        say("dropped %" G_GINT64_FORMAT " samples of %s at %s, refused for good (%" G_GINT64_FORMAT
            " so far): %s",
            pending->piece.samples, pending->piece.service, when, ++pusher->progress.outbox.refused.profiles,
            delivery->reason);
    }
    *backoff = (Backoff){0};
    return outbox_settle(pusher->outbox, pending, accepted, error);
}

typedef struct {
    Sender *sender;
    Pending pending;
    Delivery delivery;
} Attempt;

static void *post(void *data) {
    Attempt *attempt = data;
    attempt->delivery = sender_post(attempt->sender, attempt->pending.piece.request);
    return NULL;
}

static void post_all(Pusher *pusher, Attempt *attempts, int count) {
    int64_t started_us = g_get_monotonic_time();
    GThread *threads[MAX_PARALLEL_REQUESTS] = {0};
    for (int i = 1; i < count; i++)
        threads[i] = g_thread_new("sender", post, &attempts[i]);
    post(attempts);
    for (int i = 1; i < count; i++)
        g_thread_join(threads[i]);
    pusher->accepts_slowly = g_get_monotonic_time() - started_us >= SLOW_ANSWER_US;
    for (int i = 0; i < count; i++)
        pusher->accepts_slowly &= attempts[i].delivery.outcome == DELIVERY_ACCEPTED;
}

static bool send_next(Pusher *pusher, GError **error) {
    int count =
        pusher->accepts_slowly ? (int)CLAMP(pusher->progress.outbox.fresh, 1, MAX_PARALLEL_REQUESTS) : 1;
    Attempt attempts[MAX_PARALLEL_REQUESTS] = {0};
    bool fine = true;
    for (int i = 0; fine && i < count; i++) {
        attempts[i].sender = pusher->senders[i];
        fine = outbox_next(pusher->outbox, i, &attempts[i].pending, error);
    }
    if (fine)
        post_all(pusher, attempts, count);
    /* The failures count as one, and last, so that no success lifts their pause. The rest of them stay fresh.
     */
    const Attempt *failed = NULL;
    for (int i = 0; fine && i < count; i++) {
        const Delivery *delivery = &attempts[i].delivery;
        if (delivery->outcome == DELIVERY_ACCEPTED || delivery->outcome == DELIVERY_REFUSED)
            fine = act_on(pusher, &attempts[i].pending, delivery, error);
        else if (!failed || delivery->retry_after_us > failed->delivery.retry_after_us)
            failed = &attempts[i];
    }
    fine = fine && (!failed || act_on(pusher, &failed->pending, &failed->delivery, error));
    for (int i = 0; i < count; i++)
        pending_clear(&attempts[i].pending);
    return fine;
}

/* Publishes the progress, and sleeps until a monotonic time. Returns false if the pusher is to stop. */
static bool rest_until(Pusher *pusher, int64_t due_us) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pusher->lock);
    pusher->published = pusher->progress;
    while (!pusher->stopping && g_get_monotonic_time() < due_us)
        g_cond_wait_until(&pusher->wake, &pusher->lock, due_us);
    return !pusher->stopping;
}

bool pusher_run(Pusher *pusher, GError **error) {
    const OutboxState *state = &pusher->progress.outbox;
    while (outbox_state(pusher->outbox, &pusher->progress.outbox, error)) {
        bool has_read_all = pusher->settings->once && pusher->caught_up;
        if (has_read_all && !state->fresh && !state->doubtful)
            return true;
        bool may_read = !has_read_all && !state->fresh && state->doubtful < MAX_DOUBTFUL_PROFILES;
        int64_t read_due_us = may_read ? pusher->poll_due_us : INT64_MAX;
        int64_t send_due_us = state->fresh      ? pusher->fresh.due_us
                              : state->doubtful ? MAX(pusher->fresh.due_us, pusher->doubtful.due_us)
                                                : INT64_MAX;
        if (!rest_until(pusher, MIN(read_due_us, send_due_us)))
            return !pusher->settings->once || fail(error, ERROR_FAILED, "stopped before all was sent");
        if (!(read_due_us <= g_get_monotonic_time() ? read_window : send_next)(pusher, error))
            return false;
    }
    return false;
}

void pusher_stop(Pusher *pusher) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pusher->lock);
    pusher->stopping = true;
    g_cond_signal(&pusher->wake);
}

static void write_totals(Exposition *exposition, const char *name, const char *help, int64_t accepted,
                         int64_t refused) {
    exposition_family(exposition, name, help);
    exposition_sample(exposition, (double)accepted, "result", "accepted", NULL);
    exposition_sample(exposition, (double)refused, "result", "refused", NULL);
}

void pusher_write_metrics(Pusher *pusher, Exposition *exposition) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pusher->lock);
    const Progress *progress = &pusher->published;
    const Totals *accepted = &progress->outbox.accepted, *refused = &progress->outbox.refused;
    write_totals(exposition, "push_profiles_total", "Profiles that the server accepted, or refused for good.",
                 accepted->profiles, refused->profiles);
    write_totals(exposition, "push_samples_total", "Samples in those profiles.", accepted->samples,
                 refused->samples);
    write_totals(exposition, "push_bytes_total", "Size of the requests for those profiles.", accepted->bytes,
                 refused->bytes);
    exposition_single(exposition, "push_failures_total", "Requests that failed and are tried again.",
                      (double)progress->failures);
    exposition_single(exposition, "push_expiries_total", "Times that history was gone before it was sent.",
                      (double)progress->expiries);
    exposition_single(exposition, "push_daemon_up", "Whether the daemon answered when last asked.",
                      progress->daemon_up);
    int64_t sent_until_us = progress->outbox.oldest_us ? progress->outbox.oldest_us : progress->read_until_us;
    exposition_single(exposition, "push_lag_seconds", "Age of the oldest history that may still be unsent.",
                      sent_until_us ? (double)MAX(g_get_real_time() - sent_until_us, 0) / G_USEC_PER_SEC : 0);
}

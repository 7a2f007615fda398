/* The thread that owns the store. */
#include "daemon/history/writer.h"

#include "daemon/history/store.h"
#include "daemon/history/store_file.h"

#include <malloc.h>
#include <pthread.h>

/* While the store cannot be written, windows wait in memory. Past this the oldest are lost. */
#define MAX_WAITING_BYTES (16 << 20)
#define MAX_MEMORY_STORE_BYTES (64 << 20)
#define MAX_LOG_BYTES (4 << 20)
#define MAX_KNOWN_IDS 50000
#define MAX_READERS_PER_USER 8
#define MAX_WAITING_CURSORS 256

typedef struct {
    uid_t uid;
    int64_t cursor;
    char name[];
} HeldCursor;

struct Writer {
    GThread *thread;
    StoreFile *file;
    pthread_rwlock_t file_lock; /* Readers hold it while their connection is open. */

    /* The thread's own. */
    Database *database; /* NULL while the store cannot be opened. Changed under file_lock. */
    GHashTable *known;
    int64_t upkeep_interval;

    GMutex mutex; /* Guards the rest. */
    GCond changed;
    GPtrArray *waiting;  /* Window */
    GHashTable *cursors; /* "UID NAME" -> HeldCursor, to be written with the next window. */
    Retention retention;
    bool should_write, upkeep_due, is_busy, stopping;
    char *damage;  /* What a reader found. */
    char *problem; /* Why the last write failed. */
    int64_t last_window, oldest_us, bytes;
    uint64_t lost_samples;
};

/* Publishes how the last transaction went. */
static void report(Writer *writer, const char *problem) {
    Database *database = writer->database;
    int64_t last_window = 0, oldest_us = 0, bytes = store_file_bytes(writer->file);
    if (!problem) {
        last_window = store_last_window(database);
        oldest_us = database_number(database, "SELECT since_us FROM runs ORDER BY id LIMIT 1");
        bytes = bytes ? bytes : store_used_bytes(database);
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
    if (problem && !writer->problem)
        g_warning("cannot write history: %s; keeping the latest in memory", problem);
    if (!problem && writer->problem)
        g_message("history is being written again");
    g_free(writer->problem);
    writer->problem = g_strdup(problem);
    writer->bytes = bytes;
    writer->last_window = MAX(writer->last_window, last_window);
    writer->oldest_us = problem ? writer->oldest_us : oldest_us;
}

/* `damage` says what is wrong with the present file, if it is to be set aside. */
static bool open_store(Writer *writer, const char *damage, GError **error) {
    g_autoptr(GError) cause = NULL;
    pthread_rwlock_wrlock(&writer->file_lock);
    if (writer->database && damage)
        database_set_damaged(writer->database, "the store");
    g_clear_pointer(&writer->database, database_close);
    writer->database = store_file_open(writer->file, damage, &cause);
    pthread_rwlock_unlock(&writer->file_lock);
    g_hash_table_remove_all(writer->known);
    if (error && g_error_matches(cause, SMOLDER_ERROR, ERROR_DENIED))
        return fail(error, ERROR_FAILED, "%s", cause->message);
    report(writer, cause ? cause->message : NULL);
    return true;
}

/* SQLite reuses its log only at a moment without readers, which steady queries never leave. */
static void bound_log(Writer *writer) {
    if (store_file_log_bytes(writer->file) <= MAX_LOG_BYTES)
        return;
    pthread_rwlock_wrlock(&writer->file_lock);
    sqlite3_wal_checkpoint_v2(writer->database->sqlite, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    pthread_rwlock_unlock(&writer->file_lock);
}

static bool commit(Writer *writer) {
    Database *database = writer->database;
    if (database_commit(database)) {
        bound_log(writer);
        report(writer, NULL);
        return true;
    }
    g_autofree char *problem = g_strdup(database->problem);
    g_hash_table_remove_all(writer->known);
    if (database->damaged) {
        open_store(writer, problem, NULL);
    } else {
        database_forget_problem(database);
        report(writer, problem);
    }
    return false;
}

static void write_cursor(gpointer key, gpointer value, gpointer database) {
    (void)key;
    const HeldCursor *held = value;
    sqlite3_stmt *replace =
        database_query(database, "REPLACE INTO readers VALUES (?, ?, ?)", held->uid, held->cursor);
    if (replace)
        sqlite3_bind_text(replace, 3, held->name, -1, SQLITE_STATIC);
    database_first(database, replace);
    database_run(database,
                 "DELETE FROM readers WHERE rowid IN"
                 " (SELECT rowid FROM readers WHERE uid = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                 held->uid, MAX_READERS_PER_USER);
}

static GHashTable *new_cursors(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void write_cursors(Writer *writer) {
    g_mutex_lock(&writer->mutex);
    g_autoptr(GHashTable) cursors = writer->cursors;
    writer->cursors = new_cursors();
    g_mutex_unlock(&writer->mutex);
    g_hash_table_foreach(cursors, write_cursor, writer->database);
}

static bool write_windows(Writer *writer) {
    g_autoptr(GPtrArray) windows = writer_waiting_windows(writer);
    Database *database = writer->database;
    database_run(database, "BEGIN IMMEDIATE");
    write_cursors(writer);
    uint64_t lost_samples = 0;
    for (size_t i = 0; i < windows->len && !database->problem; i++) {
        const Window *window = windows->pdata[i];
        /* Its id is taken only if the store could not be opened at the start, and the clock had gone back. */
        if (window->id > store_last_window(database))
            store_write_window(database, window, writer->known);
        else
            lost_samples += window->samples;
    }
    int64_t interval = store_clock_us(database) / UPKEEP_INTERVAL_US;
    if (!commit(writer))
        return false;
    if (g_hash_table_size(writer->known) > MAX_KNOWN_IDS)
        g_hash_table_remove_all(writer->known);

    int64_t used_bytes = store_used_bytes(database);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
    writer->upkeep_due |= interval != writer->upkeep_interval ||
                          (writer->retention.bytes && used_bytes > writer->retention.bytes);
    writer->upkeep_interval = interval;
    writer->lost_samples += lost_samples;
    g_ptr_array_remove_range(writer->waiting, 0, windows->len);
    return true;
}

static void drop_oldest_windows(Writer *writer) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
    size_t bytes = 0, first_kept = writer->waiting->len;
    while (first_kept > 0 && bytes < MAX_WAITING_BYTES)
        bytes += ((Window *)writer->waiting->pdata[--first_kept])->bytes;
    for (size_t i = 0; i < first_kept; i++)
        writer->lost_samples += ((Window *)writer->waiting->pdata[i])->samples;
    g_ptr_array_remove_range(writer->waiting, 0, first_kept);
}

static void write_or_keep_windows(Writer *writer) {
    if (!writer->database)
        open_store(writer, NULL, NULL);
    /* The second try finds a new file if the first found damage, and a shorter log if the disk is full. */
    for (int tries = 2; tries > 0 && writer->database; tries--) {
        if (write_windows(writer))
            return;
        if (writer->database)
            sqlite3_wal_checkpoint(writer->database->sqlite, NULL);
    }
    drop_oldest_windows(writer);
}

/* Says whether there is more to do. */
static bool do_upkeep(Writer *writer, const Retention *retention) {
    database_run(writer->database, "BEGIN IMMEDIATE");
    bool has_more = upkeep_step(writer->database, retention, writer->known);
    has_more &= commit(writer);
    if (!has_more)
        malloc_trim(0);
    return has_more;
}

static gpointer run_thread(gpointer data) {
    Writer *writer = data;
    g_mutex_lock(&writer->mutex);
    while (!writer->stopping || writer->should_write) {
        g_autofree char *damage = g_steal_pointer(&writer->damage);
        bool should_write = writer->should_write, upkeep_due = writer->upkeep_due && !should_write;
        Retention retention = writer->retention;
        writer->is_busy = damage || should_write || upkeep_due;
        if (!writer->is_busy) {
            g_cond_broadcast(&writer->changed);
            g_cond_wait(&writer->changed, &writer->mutex);
            continue;
        }
        writer->should_write = false;
        writer->upkeep_due &= !upkeep_due;
        g_mutex_unlock(&writer->mutex);
        if (damage)
            open_store(writer, damage, NULL);
        if (should_write)
            write_or_keep_windows(writer);
        bool has_more = upkeep_due && writer->database && do_upkeep(writer, &retention);
        g_mutex_lock(&writer->mutex);
        writer->upkeep_due |= has_more;
        if (damage) /* Other readers of the old file may have reported it too. */
            g_clear_pointer(&writer->damage, g_free);
    }
    g_mutex_unlock(&writer->mutex);
    return NULL;
}

Writer *writer_new(const char *state_dir, const Retention *retention, GError **error) {
    Writer *writer = g_new0(Writer, 1);
    writer->file = store_file_new(state_dir);
    writer->known = g_hash_table_new(NULL, NULL);
    writer->waiting = g_ptr_array_new_with_free_func((GDestroyNotify)window_unref);
    writer->cursors = new_cursors();
    writer->file_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    g_mutex_init(&writer->mutex);
    g_cond_init(&writer->changed);
    writer_set_retention(writer, retention);
    g_autoptr(GError) cause = NULL;
    if (!open_store(writer, NULL, &cause)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        writer_free(writer);
        return NULL;
    }
    writer->thread = g_thread_new("store", run_thread, writer);
    return writer;
}

void writer_free(Writer *writer) {
    g_mutex_lock(&writer->mutex);
    writer->stopping = true;
    g_cond_broadcast(&writer->changed);
    g_mutex_unlock(&writer->mutex);
    if (writer->thread)
        g_thread_join(writer->thread);
    if (writer->waiting->len)
        g_warning("the last %u windows of history are lost: %s", writer->waiting->len, writer->problem);
    g_clear_pointer(&writer->database, database_close);
    store_file_free(writer->file);
    g_hash_table_unref(writer->known);
    g_hash_table_unref(writer->cursors);
    g_ptr_array_unref(writer->waiting);
    pthread_rwlock_destroy(&writer->file_lock);
    g_mutex_clear(&writer->mutex);
    g_cond_clear(&writer->changed);
    g_free(writer->damage);
    g_free(writer->problem);
    g_free(writer);
}

void writer_set_retention(Writer *writer, const Retention *retention) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
    writer->retention = *retention;
    if (!store_file_path(writer->file) && (!retention->bytes || retention->bytes > MAX_MEMORY_STORE_BYTES))
        writer->retention.bytes = MAX_MEMORY_STORE_BYTES;
    writer->upkeep_due = writer->thread != NULL;
    g_cond_broadcast(&writer->changed);
}

void writer_add_window(Writer *writer, Window *window) {
    g_mutex_lock(&writer->mutex);
    size_t bytes = 0;
    for (size_t i = 0; i < writer->waiting->len; i++)
        bytes += ((Window *)writer->waiting->pdata[i])->bytes;
    /* The thread makes room after a failed write, but not while a write hangs. */
    if (bytes > 2 * (size_t)MAX_WAITING_BYTES) {
        writer->lost_samples += window->samples;
        window_unref(window);
    } else {
        g_ptr_array_add(writer->waiting, window);
    }
    writer->should_write = true;
    g_mutex_unlock(&writer->mutex);
    g_cond_broadcast(&writer->changed);
}

void writer_hold_cursor(Writer *writer, uid_t uid, const char *reader, int64_t cursor) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
    if (g_hash_table_size(writer->cursors) >= MAX_WAITING_CURSORS)
        return;
    size_t size = strlen(reader) + 1;
    HeldCursor *held = g_malloc(sizeof(HeldCursor) + size);
    held->uid = uid;
    held->cursor = cursor;
    memcpy(held->name, reader, size);
    g_hash_table_insert(writer->cursors, g_strdup_printf("%u %s", uid, reader), held);
}

void writer_wait(Writer *writer) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
    while (writer->is_busy || writer->should_write || writer->upkeep_due || writer->damage)
        g_cond_wait(&writer->changed, &writer->mutex);
}

int64_t writer_last_window(Writer *writer) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
    return writer->last_window;
}

GPtrArray *writer_waiting_windows(Writer *writer) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
    GPtrArray *windows = g_ptr_array_new_with_free_func((GDestroyNotify)window_unref);
    for (size_t i = 0; i < writer->waiting->len; i++)
        g_ptr_array_add(windows, window_ref(writer->waiting->pdata[i]));
    return windows;
}

json_t *writer_status(Writer *writer) {
    const char *path = store_file_path(writer->file);
    g_autofree char *shown_path = g_utf8_make_valid(path ? path : "", -1);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
    g_autofree char *problem = g_utf8_make_valid(writer->problem ? writer->problem : "", -1);
    return json_pack("{s:s, s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:i, s:I, s:o}", "state",
                     writer->problem ? "failing"
                     : path          ? "ok"
                                     : "memory",
                     "problem", problem, "path", shown_path, "bytes", (json_int_t)writer->bytes, "max_bytes",
                     (json_int_t)writer->retention.bytes, "retention_us",
                     (json_int_t)writer->retention.age_us, "oldest_us", (json_int_t)writer->oldest_us,
                     "cursor", (json_int_t)writer->last_window, "unwritten_windows",
                     (int)writer->waiting->len, "lost_samples", (json_int_t)writer->lost_samples, "set_aside",
                     store_file_list_set_aside(writer->file));
}

Database *writer_begin_reading(Writer *writer) {
    pthread_rwlock_rdlock(&writer->file_lock);
    Database *database = writer->database ? database_open(store_file_name(writer->file), false)
                                          : database_unavailable("the store cannot be opened");
    database_script(database, "BEGIN");
    return database;
}

void writer_end_reading(Writer *writer, Database *database) {
    if (database->damaged) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->mutex);
        g_free(writer->damage);
        writer->damage = g_strdup(database->problem);
        g_cond_broadcast(&writer->changed);
    }
    database_close(database);
    pthread_rwlock_unlock(&writer->file_lock);
}

/* The store as files in the state directory. */
#include "daemon/history/store_file.h"

#include "daemon/history/store.h"
#include "include/cleanup.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#define FILE_NAME "history.db"
#define SET_ASIDE_PREFIX "damaged-"

struct StoreFile {
    char *directory, *name;
    int lock; /* The directory, once it is ours. */
    GMutex mutex;
    json_t *set_aside; /* Guarded. Kept, so that `status` never waits for the disk. */
};

StoreFile *store_file_new(const char *state_dir) {
    StoreFile *file = g_new0(StoreFile, 1);
    file->directory = state_dir ? g_canonicalize_filename(state_dir, NULL) : NULL;
    file->name = state_dir ? g_build_filename(file->directory, FILE_NAME, NULL)
                           : g_strdup_printf("file:/history-%p?vfs=memdb", (void *)file);
    file->lock = -1;
    file->set_aside = json_array();
    g_mutex_init(&file->mutex);
    return file;
}

void store_file_free(StoreFile *file) {
    if (file->lock >= 0)
        close(file->lock);
    json_decref(file->set_aside);
    g_mutex_clear(&file->mutex);
    g_free(file->directory);
    g_free(file->name);
    g_free(file);
}

static bool lock_directory(StoreFile *file, GError **error) {
    if (file->lock >= 0)
        return true;
    if (g_mkdir_with_parents(file->directory, 0700) < 0)
        return fail_errno(error, "cannot create %s", file->directory);
    g_auto(Descriptor) directory = open(file->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return fail_errno(error, "cannot open %s", file->directory);
    if (flock(directory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail(error, ERROR_DENIED, "another smolderd uses %s: stop it, or choose another --state-dir",
                    file->directory);
    file->lock = directory;
    directory = -1;
    return true;
}

static bool check_version(const StoreFile *file, int64_t version, GError **error) {
    return version <= STORE_VERSION ||
           fail(error, ERROR_DENIED,
                "%s is from a newer Smolder (format %" PRId64 ", and this release reads %d): "
                "upgrade, or move the file away",
                file->name, version, STORE_VERSION);
}

/* Creates the file for its owner alone, and reads the version without SQLite, which would write beside it. */
static bool check_file(const StoreFile *file, GError **error) {
    g_auto(Descriptor) descriptor = open(file->name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return fail_errno(error, "cannot open %s", file->name);
    struct {
        uint32_t user_version, incremental_vacuum, application_id;
    } header;
    return pread(descriptor, &header, sizeof header, 60) != sizeof header ||
           GUINT32_FROM_BE(header.application_id) != STORE_APPLICATION_ID ||
           check_version(file, GUINT32_FROM_BE(header.user_version), error);
}

static bool set_aside(const StoreFile *file, const char *damage, GError **error) {
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%S.%fZ");
    g_autofree char *aside = g_strconcat(file->directory, "/" SET_ASIDE_PREFIX, time, ".db", NULL);
    /* The log goes first: left behind by a crash, it would be taken for the new file's. */
    const char *suffixes[] = {"-wal", "-shm", ""};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *from = g_strconcat(file->name, suffixes[i], NULL);
        g_autofree char *to = g_strconcat(aside, suffixes[i], NULL);
        if (rename(from, to) < 0 && errno != ENOENT)
            return fail_errno(error, "%s, and %s cannot be set aside", damage, from);
    }
    g_warning("%s is damaged (%s): it is now %s, and history starts afresh", file->name, damage, aside);
    return true;
}

static void find_set_aside(StoreFile *file) {
    g_autoptr(GDir) directory = g_dir_open(file->directory, 0, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&file->mutex);
    json_array_clear(file->set_aside);
    for (const char *name; directory && (name = g_dir_read_name(directory));)
        if (g_str_has_prefix(name, SET_ASIDE_PREFIX) && g_str_has_suffix(name, ".db"))
            json_array_append_new(file->set_aside, json_sprintf("%s/%s", file->directory, name));
}

/* Sets *found_damage if that is why it fails. */
static Database *open_once(StoreFile *file, const char *damage, char **found_damage, GError **error) {
    if (file->directory) {
        if (!lock_directory(file, error) || (damage && !set_aside(file, damage, error)) ||
            !check_file(file, error))
            return NULL;
        find_set_aside(file);
    }
    g_autoptr(Database) database = database_open(file->name, true);
    if (!check_version(file, store_prepare(database), error))
        database_set_damaged(database, "the version"); /* So that closing it writes nothing. */
    else if (database->damaged && found_damage)
        *found_damage = g_strdup(database->problem);
    else if (database->problem)
        (void)fail(error, ERROR_FAILED, "%s", database->problem);
    return database->problem ? NULL : g_steal_pointer(&database);
}

Database *store_file_open(StoreFile *file, const char *damage, GError **error) {
    g_autofree char *found_damage = NULL;
    Database *database = open_once(file, damage, &found_damage, error);
    return found_damage ? open_once(file, found_damage, NULL, error) : database;
}

const char *store_file_name(const StoreFile *file) {
    return file->name;
}

const char *store_file_path(const StoreFile *file) {
    return file->directory ? file->name : NULL;
}

static int64_t bytes_of(const StoreFile *file, const char *name) {
    struct stat status;
    return file->lock >= 0 && fstatat(file->lock, name, &status, 0) == 0 ? status.st_size : 0;
}

int64_t store_file_bytes(const StoreFile *file) {
    return bytes_of(file, FILE_NAME) + store_file_log_bytes(file);
}

int64_t store_file_log_bytes(const StoreFile *file) {
    return bytes_of(file, FILE_NAME "-wal");
}

json_t *store_file_list_set_aside(StoreFile *file) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&file->mutex);
    return json_deep_copy(file->set_aside);
}

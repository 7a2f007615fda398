/* The store's tables, and their rows. */
#include "daemon/history/store.h"

#include <string.h>

/* What a row and its index entries cost beside their text. */
#define FUNCTION_ROW_BYTES 32
#define PROCESS_ROW_BYTES 160
/* For one origin. Each name dirties a page of its own, so a flood of them would hold up every window. */
#define MAX_NEW_NAMES_PER_DAY 100000
/* After a reboot only the wall clock knows how long it took, and a wrong one must not expire the history. */
#define MAX_REBOOT_US G_TIME_SPAN_DAY

static const char SCHEMA[] =
    "CREATE TABLE runs (id INTEGER PRIMARY KEY, boot INT, clock_offset_us INT, since_us INT, until_us INT,"
    " clock_us INT);"
    "CREATE TABLE windows (id INTEGER PRIMARY KEY, previous INT, run INT, since_us INT, until_us INT,"
    " clock_us INT);"
    "CREATE TABLE origins (id INTEGER PRIMARY KEY, uid INT, gid INT, restricted INT, evicted_window INT,"
    " names_day INT, names_added INT,"
    " name TEXT, service TEXT, unit TEXT, container TEXT, pod TEXT, python TEXT);"
    "CREATE TABLE processes (id INT, origin INT, boot INT, pid INT, started_ns INT, started_us INT,"
    " ended_us INT, first_window INT, last_window INT, problem TEXT, ancestors BLOB, UNIQUE (id, origin));"
    "CREATE INDEX processes_by_pid ON processes (pid);"
    "CREATE INDEX processes_by_end ON processes (last_window);"
    "CREATE TABLE functions (id INTEGER PRIMARY KEY, kind INT, first_line INT, name TEXT, file TEXT,"
    " object TEXT);"
    "CREATE TABLE blocks (id INTEGER PRIMARY KEY, origin INT, first_window INT, last_window INT, level INT,"
    " clock_us INT, bytes INT, charged_bytes INT, head BLOB, frames BLOB, stacks BLOB, totals BLOB,"
    " entries BLOB);"
    "CREATE INDEX blocks_by_origin ON blocks (origin, last_window);"
    "CREATE INDEX blocks_by_level ON blocks (level, clock_us);"
    "CREATE TABLE readers (uid INT, cursor INT, name TEXT, UNIQUE (uid, name));"
    "CREATE TABLE upkeep (rolled_up_window INT, swept_clock_us INT);"
    "INSERT INTO upkeep VALUES (0, 0);"
    "PRAGMA application_id = " G_STRINGIFY(STORE_APPLICATION_ID) ";"
                                                                 "PRAGMA user_version = " G_STRINGIFY(
                                                                     STORE_VERSION);

int64_t store_prepare(Database *database) {
    int64_t version = database_number(database, "PRAGMA user_version");
    bool is_empty = database_number(database, "SELECT count(*) FROM sqlite_schema") == 0;
    if (!is_empty &&
        (database_number(database, "PRAGMA application_id") != STORE_APPLICATION_ID || version < 1))
        database_set_damaged(database, "the header");
    if (version > STORE_VERSION)
        return database->problem ? 0 : version;
    if (is_empty)
        database_script(database, "PRAGMA auto_vacuum = INCREMENTAL");
    database_script(database,
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                    "PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 2097152;"
                    "BEGIN IMMEDIATE");
    if (is_empty)
        database_script(database, SCHEMA);
    database_run(database, "UPDATE processes SET last_window = ? WHERE last_window = ?",
                 store_last_window(database), STILL_RUNNING);
    database_commit(database);
    return STORE_VERSION;
}

int64_t store_last_window(Database *database) {
    return database_number(database, "SELECT max(id) FROM windows");
}

int64_t store_clock_us(Database *database) {
    return database_number(database, "SELECT clock_us FROM runs ORDER BY id DESC LIMIT 1");
}

int64_t store_used_bytes(Database *database) {
    return (database_number(database, "PRAGMA page_count") -
            database_number(database, "PRAGMA freelist_count")) *
           database_number(database, "PRAGMA page_size");
}

/* Binds NULL-terminated `texts` to the parameters from `first` on, and runs the statement. */
static void run_with_texts(Database *database, sqlite3_stmt *statement, int first, const char *const *texts) {
    for (; statement && *texts; texts++)
        sqlite3_bind_text(statement, first++, *texts, -1, SQLITE_STATIC);
    database_first(database, statement);
}

static void write_origin(Database *database, const ProcessRecord *record, GHashTable *known) {
    if (!g_hash_table_add(known, ID_TO_POINTER(record->origin)))
        return;
    const ProcessInfo *info = &record->info;
    sqlite3_stmt *insert = database_query(
        database, "INSERT OR IGNORE INTO origins VALUES (?, ?, ?, ?, 0, 0, 0, ?, ?, ?, ?, ?, ?)",
        record->origin, info->uid, info->gid, info->restricted);
    run_with_texts(database, insert, 5,
                   (const char *[]){info->name, info->service, info->unit, info->container, info->pod,
                                    info->python, NULL});
}

/* Returns the bytes that it added. */
static int64_t write_process(Database *database, const ProcessRecord *record, GHashTable *known) {
    gpointer key =
        ID_TO_POINTER(record->id ^ record->origin ^ record->first_window ^ g_str_hash(record->info.problem));
    bool is_new = g_hash_table_add(known, key);
    if (record->last_window != STILL_RUNNING)
        g_hash_table_remove(known, key);
    else if (!is_new)
        return 0;
    write_origin(database, record, known);
    const ProcessInfo *info = &record->info;
    uint8_t ancestors[MAX_ANCESTORS * 2 * MAX_VARINT_BYTES], *end = ancestors;
    for (size_t i = 0; i < info->ancestor_count; i++)
        end = varint_write(varint_write(end, info->ancestors[i].pid), info->ancestors[i].started_ns);
    /* A process that was known before keeps its first ancestors: they may have exited since. */
    sqlite3_stmt *upsert = database_query(
        database,
        "INSERT INTO processes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id, origin) DO UPDATE "
        "SET"
        " ended_us = excluded.ended_us, last_window = excluded.last_window, problem = excluded.problem",
        record->id, record->origin, record->boot, info->key.pid, info->key.started_ns, record->started_us,
        record->ended_us, record->first_window, record->last_window);
    if (upsert)
        sqlite3_bind_blob(upsert, 11, ancestors, (int)(end - ancestors), SQLITE_STATIC);
    run_with_texts(database, upsert, 10, (const char *[]){info->problem, NULL});
    return is_new ? PROCESS_ROW_BYTES + (end - ancestors) : 0;
}

/* Returns the bytes that it added. */
static int64_t write_functions(Database *database, const Window *window, const WindowPart *part, int64_t day,
                               GHashTable *known) {
    const Block *block = part->block;
    int64_t origin = part->record->origin;
    int64_t added = database_number(
        database, "SELECT names_added FROM origins WHERE id = ? AND names_day = ?", origin, day);
    size_t bytes = 0;
    for (size_t i = 0; i < block->frames->len && added < MAX_NEW_NAMES_PER_DAY && !database->problem; i++) {
        int64_t id = block_frame(block, i)->function;
        if ((i && id == block_frame(block, i - 1)->function) ||
            g_hash_table_contains(known, ID_TO_POINTER(id)))
            continue;
        g_hash_table_add(known, ID_TO_POINTER(id));
        const Function *function = window_find_function(window, id);
        sqlite3_stmt *insert =
            database_query(database, "INSERT OR IGNORE INTO functions VALUES (?, ?, ?, ?, ?, ?)", id,
                           function->kind, function->first_line);
        run_with_texts(database, insert, 4,
                       (const char *[]){function->name, function->file, function->object, NULL});
        if (!sqlite3_changes(database->sqlite))
            continue;
        added++;
        bytes +=
            FUNCTION_ROW_BYTES + strlen(function->name) + strlen(function->file) + strlen(function->object);
    }
    if (bytes)
        database_run(database, "UPDATE origins SET names_day = ?, names_added = ? WHERE id = ?", day, added,
                     origin);
    return (int64_t)bytes;
}

void store_write_block(Database *database, int64_t origin, const Block *block, int level, int64_t clock_us,
                       int64_t charged_bytes) {
    GBytes *columns[COLUMN_COUNT];
    for (BlockColumn column = 0; column < COLUMN_COUNT; column++) {
        columns[column] = block_pack(block, column);
        charged_bytes += (int64_t)g_bytes_get_size(columns[column]);
    }
    sqlite3_stmt *insert =
        database_query(database, "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                       origin, block_window(block, 0)->id, block_last_window(block)->id, level, clock_us,
                       (int64_t)block_bytes(block), charged_bytes);
    for (BlockColumn column = 0; insert && column < COLUMN_COUNT; column++)
        sqlite3_bind_blob64(insert, 8 + (int)column, g_bytes_get_data(columns[column], NULL),
                            g_bytes_get_size(columns[column]), SQLITE_STATIC);
    database_first(database, insert);
    for (BlockColumn column = 0; column < COLUMN_COUNT; column++)
        g_bytes_unref(columns[column]);
}

/* The store's clock less CLOCK_BOOTTIME. It starts as the wall clock. */
static int64_t clock_offset_us(Database *database, const Run *run) {
    sqlite3_stmt *last = database_query(
        database, "SELECT boot, clock_offset_us, until_us, clock_us FROM runs ORDER BY id DESC LIMIT 1");
    if (!database_row(database, last))
        return run->wall_offset_us;
    if (sqlite3_column_int64(last, 0) == run->boot)
        return sqlite3_column_int64(last, 1);
    int64_t down_us = CLAMP(run->since_us - sqlite3_column_int64(last, 2), 0, MAX_REBOOT_US);
    return sqlite3_column_int64(last, 3) + down_us - (run->since_us - run->wall_offset_us);
}

void store_write_window(Database *database, const Window *window, GHashTable *known) {
    const Run *run = &window->run;
    int64_t offset_us = clock_offset_us(database, run), wall_to_clock_us = offset_us - run->wall_offset_us;
    int64_t clock_us = window->since_us + wall_to_clock_us;
    database_run(database,
                 "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)"
                 " ON CONFLICT (id) DO UPDATE SET until_us = excluded.until_us, clock_us = excluded.clock_us",
                 run->id, run->boot, offset_us, run->since_us, window->until_us,
                 window->until_us + wall_to_clock_us);
    database_run(database, "INSERT INTO windows VALUES (?, ?, ?, ?, ?, ?)", window->id,
                 store_last_window(database), run->id, window->since_us, window->until_us, clock_us);

    g_autoptr(GHashTable) charges = g_hash_table_new(NULL, NULL); /* origin -> bytes */
    for (size_t i = 0; i < window->records->len; i++) {
        const ProcessRecord *record = window->records->pdata[i];
        gpointer origin = ID_TO_POINTER(record->origin);
        size_t bytes = write_process(database, record, known);
        if (bytes)
            g_hash_table_insert(
                charges, origin,
                GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(charges, origin)) + bytes));
    }
    for (size_t i = 0; i < window->parts->len; i++) {
        const WindowPart *part = &g_array_index(window->parts, WindowPart, i);
        int64_t origin = part->record->origin;
        int64_t charged_bytes =
            write_functions(database, window, part, clock_us / G_TIME_SPAN_DAY, known) +
            (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(charges, ID_TO_POINTER(origin)));
        store_write_block(database, origin, part->block, 0, clock_us, charged_bytes);
    }
}

void store_read_windows(Database *database, sqlite3_stmt *query, GArray *windows) {
    while (database_row(database, query)) {
        WindowSpan span = {sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
                           sqlite3_column_int64(query, 2), sqlite3_column_int64(query, 3)};
        g_array_append_val(windows, span);
    }
}

BlockPlace store_find_block(Database *database, int64_t origin, int64_t after, int64_t through) {
    sqlite3_stmt *query = database_query(database,
                                         "SELECT id, first_window, last_window FROM blocks"
                                         " WHERE origin = ? AND last_window > ? ORDER BY last_window LIMIT 1",
                                         origin, after);
    if (after >= through || !database_row(database, query) || sqlite3_column_int64(query, 1) > through)
        return (BlockPlace){0};
    return (BlockPlace){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
                        sqlite3_column_int64(query, 2)};
}

bool store_load_column(Database *database, int64_t block_id, Block *block, BlockColumn column) {
    static const char *const QUERIES[COLUMN_COUNT] = {
        "SELECT head FROM blocks WHERE id = ?",    "SELECT frames FROM blocks WHERE id = ?",
        "SELECT stacks FROM blocks WHERE id = ?",  "SELECT totals FROM blocks WHERE id = ?",
        "SELECT entries FROM blocks WHERE id = ?",
    };
    sqlite3_stmt *query = database_query(database, QUERIES[column], block_id);
    const void *bytes = database_row(database, query) ? sqlite3_column_blob(query, 0) : NULL;
    if (!bytes || !block_unpack(block, column, bytes, sqlite3_column_bytes(query, 0)))
        database_set_damaged(database, "a block");
    sqlite3_reset(query);
    return !database->problem;
}

Block *store_load_block(Database *database, int64_t block_id) {
    g_autoptr(Block) block = block_new(0);
    for (BlockColumn column = 0; column < COLUMN_COUNT; column++)
        if (column != COLUMN_TOTALS && !store_load_column(database, block_id, block, column))
            return NULL;
    return g_steal_pointer(&block);
}

bool store_read_function(Database *database, int64_t id, Function *function) {
    sqlite3_stmt *query = database_query(
        database, "SELECT kind, first_line, name, file, object FROM functions WHERE id = ?", id);
    if (!database_row(database, query))
        return false;
    *function = (Function){
        .kind = MIN((unsigned)sqlite3_column_int(query, 0), KIND_MARKER),
        .first_line = sqlite3_column_int64(query, 1),
        .name = database_text(database, query, 2),
        .file = database_text(database, query, 3),
        .object = database_text(database, query, 4),
    };
    return true;
}

static ProcessRecord origin_of_row(Database *database, sqlite3_stmt *query) {
    ProcessRecord model = {.origin = sqlite3_column_int64(query, 0)};
    ProcessInfo *info = &model.info;
    info->uid = sqlite3_column_int64(query, 1);
    info->gid = sqlite3_column_int64(query, 2);
    info->restricted = sqlite3_column_int(query, 3);
    char **texts[] = {&info->name, &info->service, &info->unit, &info->container, &info->pod, &info->python};
    for (int i = 0; i < (int)G_N_ELEMENTS(texts); i++)
        *texts[i] = (char *)database_text(database, query, 4 + i);
    return model;
}

ProcessRecord *store_read_origin(Database *database, sqlite3_stmt *query) {
    if (!database_row(database, query))
        return NULL;
    ProcessRecord model = origin_of_row(database, query);
    return process_record_new(&model);
}

ProcessRecord *store_read_process(Database *database, sqlite3_stmt *query) {
    if (!database_row(database, query))
        return NULL;
    ProcessRecord model = origin_of_row(database, query);
    ProcessInfo *info = &model.info;
    model.id = sqlite3_column_int64(query, 10);
    model.boot = sqlite3_column_int64(query, 11);
    info->key = (ProcessKey){sqlite3_column_int(query, 12), sqlite3_column_int64(query, 13)};
    model.started_us = sqlite3_column_int64(query, 14);
    model.ended_us = sqlite3_column_int64(query, 15);
    model.first_window = sqlite3_column_int64(query, 16);
    model.last_window = sqlite3_column_int64(query, 17);
    info->problem = (char *)database_text(database, query, 18);
    const void *blob = sqlite3_column_blob(query, 19);
    ByteCursor ancestors = byte_cursor(blob ? blob : "", sqlite3_column_bytes(query, 19));
    while (byte_cursor_left(&ancestors) && info->ancestor_count < MAX_ANCESTORS) {
        ProcessKey *key = &info->ancestors[info->ancestor_count++];
        key->pid = (pid_t)varint_read(&ancestors);
        key->started_ns = (int64_t)varint_read(&ancestors);
    }
    return process_record_new(&model);
}

/* Merges blocks, rolls old windows up, and removes what is past the limits. */
#include "daemon/history/upkeep.h"

#include "daemon/history/merge.h"
#include "daemon/history/summary.h"

#define ROLLED_UP_WINDOW_US (5 * G_TIME_SPAN_MINUTE)
#define SWEEP_INTERVAL_US G_TIME_SPAN_DAY
#define SWEEP_MARKS (1 << 22)
/* What one step reads, so that a closed window never waits long to be written. */
#define STEP_BYTES (8 << 20)
#define BYTES_PER_MERGE (32 << 10)

/* A block of a level holds up to `span_us`, and is made once all of that is `age_us` old. */
typedef struct {
    int number;
    int64_t span_us, age_us;
    bool rolls_up; /* The other levels lose nothing. */
} Level;

static const Level LEVELS[] = {
    {1, UPKEEP_INTERVAL_US, 0, false},
    {2, G_TIME_SPAN_HOUR, 0, false},
    {3, G_TIME_SPAN_DAY, G_TIME_SPAN_DAY, true},
};

static int64_t due_before_us(const Level *level, int64_t now_us) {
    return (now_us - level->age_us) / level->span_us * level->span_us;
}

/* Each group of windows becomes its last one. Those that a reader has yet to fetch stay as they are. */
static void roll_up_windows(Database *database, int64_t before_us) {
    int64_t after = database_number(database, "SELECT rolled_up_window FROM upkeep");
    int64_t through = database_number(database,
                                      "SELECT min(id - 1, coalesce((SELECT min(cursor) FROM readers), id))"
                                      " FROM windows WHERE id > ? AND clock_us >= ? ORDER BY id LIMIT 1",
                                      after, before_us);
    if (through <= after)
        return;
    database_run(database,
                 "REPLACE INTO windows SELECT max(id), min(previous), run, min(since_us), max(until_us),"
                 " min(clock_us) FROM windows WHERE id > ? AND id <= ? GROUP BY run, clock_us / ?",
                 after, through, ROLLED_UP_WINDOW_US);
    database_run(database,
                 "DELETE FROM windows WHERE id > ?1 AND id <= ?2 AND id NOT IN"
                 " (SELECT max(id) FROM windows WHERE id > ?1 AND id <= ?2 GROUP BY run, clock_us / ?3)",
                 after, through, ROLLED_UP_WINDOW_US);
    database_run(database, "UPDATE upkeep SET rolled_up_window = ?", through);
}

/* Merges the origin's blocks from `after` on, as far as they are below the level and before `before_us`.
 * Returns the bytes that it read. */
static int64_t merge_blocks(Database *database, const Level *level, const BlockFilter *filter, int64_t origin,
                            int64_t after, int64_t before_us) {
    g_autoptr(Merger) merger = merger_new(filter);
    int64_t through = after, clock_us = 0, bytes = 0, charged_bytes = 0, count = 0;
    sqlite3_stmt *query = database_query(
        database,
        "SELECT id, last_window, clock_us, bytes, charged_bytes - length(head) - length(frames) -"
        " length(stacks) - length(totals) - length(entries), level FROM blocks"
        " WHERE origin = ? AND last_window > ? ORDER BY last_window",
        origin, after);
    while (!merger_is_full(merger) && database_row(database, query) &&
           sqlite3_column_int64(query, 2) < before_us && sqlite3_column_int(query, 5) < level->number) {
        Block *block = store_load_block(database, sqlite3_column_int64(query, 0));
        if (!block)
            return 0;
        merger_add(merger, block);
        through = sqlite3_column_int64(query, 1);
        clock_us = sqlite3_column_int64(query, 2);
        bytes += sqlite3_column_int64(query, 3);
        charged_bytes += sqlite3_column_int64(query, 4);
        count++;
    }
    sqlite3_reset(query);
    g_autoptr(Block) sum = count ? merger_finish(merger) : NULL;
    if (!sum) {
        database_set_damaged(database, "a block");
        return 0;
    }
    database_run(database, "DELETE FROM blocks WHERE origin = ? AND last_window > ? AND last_window <= ?",
                 origin, after, through);
    if (level->rolls_up)
        summary_drop(database, origin, after, through);
    if (!sum->stacks->len)
        return bytes;
    store_write_block(database, origin, sum, level->number, clock_us, charged_bytes);
    return bytes + (level->span_us >= G_TIME_SPAN_HOUR ? summary_extend(database, origin, sum) : 0);
}

/* Says whether it stopped with more to do. */
static bool merge_level(Database *database, const Level *level, int64_t now_us, int64_t *budget_bytes) {
    int64_t before_us = due_before_us(level, now_us);
    g_autoptr(GArray) windows = NULL;
    /* Blocks that are full already were merged from stacks that hardly repeat. */
    if (!level->rolls_up)
        database_run(database,
                     "UPDATE blocks SET level = ?1 WHERE level = ?1 - 1 AND level > 0 AND clock_us < ?2"
                     " AND bytes >= ?3",
                     level->number, before_us, FULL_BLOCK_BYTES);
    for (; *budget_bytes > 0; *budget_bytes -= BYTES_PER_MERGE) {
        sqlite3_stmt *oldest =
            database_query(database,
                           "SELECT origin, first_window, clock_us FROM blocks"
                           " WHERE level = ? AND clock_us < ? ORDER BY clock_us, id LIMIT 1",
                           level->number - 1, before_us);
        if (!database_row(database, oldest))
            return false;
        int64_t origin = sqlite3_column_int64(oldest, 0), first = sqlite3_column_int64(oldest, 1);
        int64_t end_us = (sqlite3_column_int64(oldest, 2) / level->span_us + 1) * level->span_us;
        sqlite3_reset(oldest);
        if (level->rolls_up && !windows) {
            windows = g_array_new(FALSE, FALSE, sizeof(WindowSpan));
            store_read_windows(
                database, database_query(database, "SELECT previous, id, since_us, until_us FROM windows"),
                windows);
        }
        BlockFilter filter = {.windows = windows, .detail = level->rolls_up ? KEEP_PROCESSES : KEEP_THREADS};
        *budget_bytes -= merge_blocks(database, level, &filter, origin, first - 1, end_us);
    }
    return true;
}

/* Removes the names and origins that nothing refers to. Names are marked in a map of fixed size, by other
 * bits of their ids each time: one that shares its mark with a used one goes in a later sweep. */
static void sweep(Database *database, int64_t now_us, GHashTable *known) {
    g_autofree bool *used = g_new0(bool, SWEEP_MARKS);
    int shift = g_random_int_range(0, ID_BITS / 2);
    sqlite3_stmt *blocks = database_query(database, "SELECT id FROM blocks");
    while (database_row(database, blocks)) {
        g_autoptr(Block) block = block_new(0);
        store_load_column(database, sqlite3_column_int64(blocks, 0), block, COLUMN_FRAMES);
        for (size_t i = 0; i < block->frames->len; i++)
            used[((uint64_t)block_frame(block, i)->function >> shift) % SWEEP_MARKS] = true;
    }
    sqlite3_stmt *functions = database_query(database, "SELECT id FROM functions");
    while (database_row(database, functions)) {
        int64_t id = sqlite3_column_int64(functions, 0);
        if (!used[((uint64_t)id >> shift) % SWEEP_MARKS])
            database_run(database, "DELETE FROM functions WHERE id = ?", id);
    }
    database_run(database, "DELETE FROM origins WHERE id NOT IN"
                           " (SELECT origin FROM blocks UNION SELECT origin FROM processes)");
    database_run(database, "UPDATE upkeep SET swept_clock_us = ?", now_us);
    g_hash_table_remove_all(known);
}

/* A block goes with the last of its windows; until then queries pass over its earlier ones. */
static void expire(Database *database, int64_t before_us, int64_t now_us, GHashTable *known) {
    int64_t first_kept = database_number(database,
                                         "SELECT id FROM windows WHERE clock_us + until_us - since_us > ?"
                                         " OR id = (SELECT max(id) FROM windows) ORDER BY id LIMIT 1",
                                         before_us);
    database_run(database, "DELETE FROM windows WHERE id < ?", first_kept);
    database_run(database, "DELETE FROM runs WHERE clock_us < ?", before_us);
    database_run(database,
                 "UPDATE runs SET since_us = until_us - clock_us + ?1 WHERE"
                 " since_us < until_us - clock_us + ?1",
                 before_us);
    int64_t through = database_number(database, "SELECT previous FROM windows ORDER BY id LIMIT 1");
    if (!through)
        return;
    database_run(database,
                 "DELETE FROM blocks WHERE level IN (0, 1, 2, 3) AND clock_us <= ? AND last_window <= ?",
                 before_us, through);
    summary_expire(database, through);
    database_run(database, "DELETE FROM processes WHERE last_window <= ?", through);
    database_run(database, "DELETE FROM readers WHERE cursor < ?", through);
    if (now_us - database_number(database, "SELECT swept_clock_us FROM upkeep") >=
        MIN(SWEEP_INTERVAL_US, now_us - before_us))
        sweep(database, now_us, known);
}

/* Removes the oldest eighth, at most, of the largest service of the largest user, so that nobody's flood
 * pushes out the others. Returns the bytes that this should free. */
static int64_t evict_from_largest(Database *database, int64_t wanted_bytes) {
    sqlite3_stmt *largest = database_query(
        database, "SELECT origins.id, sum(charged_bytes) FROM blocks JOIN origins ON origins.id = origin"
                  " GROUP BY uid, service"
                  " ORDER BY sum(sum(charged_bytes)) OVER (PARTITION BY uid) DESC, 2 DESC LIMIT 1");
    if (!database_row(database, largest))
        return 0;
    wanted_bytes = MIN(wanted_bytes, sqlite3_column_int64(largest, 1) / 8);
    sqlite3_stmt *oldest = database_query(
        database,
        "SELECT id, origin, last_window, charged_bytes FROM blocks WHERE origin IN (SELECT id FROM origins"
        " WHERE (uid, service) = (SELECT uid, service FROM origins WHERE id = ?)) ORDER BY +last_window",
        sqlite3_column_int64(largest, 0));
    int64_t freed_bytes = 0;
    while (freed_bytes <= wanted_bytes && database_row(database, oldest)) {
        database_run(database, "DELETE FROM blocks WHERE id = ?", sqlite3_column_int64(oldest, 0));
        database_run(database, "UPDATE origins SET evicted_window = ? WHERE id = ?",
                     sqlite3_column_int64(oldest, 2), sqlite3_column_int64(oldest, 1));
        summary_drop(database, sqlite3_column_int64(oldest, 1), 0, sqlite3_column_int64(oldest, 2));
        freed_bytes += MAX(sqlite3_column_int64(oldest, 3), 1);
    }
    return freed_bytes;
}

/* Aims a tenth below the limit, since the sweep reads much of the store. Says whether it removed any. */
static bool evict(Database *database, int64_t limit_bytes, int64_t now_us, GHashTable *known) {
    int64_t used_bytes = store_used_bytes(database);
    if (used_bytes <= limit_bytes)
        return false;
    /* Names that the last sweep has not seen may be all that is too much. */
    sweep(database, now_us, known);
    int64_t excess_bytes = store_used_bytes(database) - limit_bytes / 10 * 9, freed_bytes = 0;
    for (int64_t bytes = 1; bytes && freed_bytes < excess_bytes; freed_bytes += bytes)
        bytes = evict_from_largest(database, excess_bytes - freed_bytes);
    database_run(database, "DELETE FROM processes"
                           " WHERE last_window <= (SELECT evicted_window FROM origins WHERE id = origin)");
    if (freed_bytes)
        sweep(database, now_us, known);
    return freed_bytes > 0;
}

/* Gives pages back to the file system, but for those that the next windows will fill anyway. */
static void shrink_file(Database *database, int64_t limit_bytes) {
    int64_t pages = database_number(database, "PRAGMA page_count");
    if (database_number(database, "PRAGMA freelist_count") > pages / 4 ||
        (limit_bytes && pages * database_number(database, "PRAGMA page_size") > limit_bytes))
        database_script(database, "PRAGMA incremental_vacuum");
}

bool upkeep_step(Database *database, const Retention *retention, GHashTable *known) {
    int64_t now_us = store_clock_us(database), budget_bytes = STEP_BYTES;
    if (retention->age_us)
        expire(database, now_us - retention->age_us, now_us, known);
    for (const Level *level = LEVELS; level < LEVELS + G_N_ELEMENTS(LEVELS); level++) {
        if (level->rolls_up)
            roll_up_windows(database, due_before_us(level, now_us));
        if (merge_level(database, level, now_us, &budget_bytes))
            return true;
    }
    if (retention->bytes && evict(database, retention->bytes, now_us, known))
        return true;
    shrink_file(database, retention->bytes);
    return false;
}

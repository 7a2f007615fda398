/* Keeps the summaries. Each is stored as a block of the negated origin, which nothing else merges or reads.
 */
#include "daemon/history/summary.h"

#include "daemon/history/merge.h"

/* The last level, so that nothing merges it. */
#define SUMMARY_LEVEL 3

static Block *add_up(Block *earlier, Block *later) {
    g_autoptr(GArray) windows = g_array_new(FALSE, FALSE, sizeof(WindowSpan));
    g_array_append_vals(windows, &(WindowSpan){.id = INT64_MAX}, 1);
    BlockFilter filter = {.windows = windows, .detail = KEEP_PROCESSES};
    g_autoptr(Merger) merger = merger_new(&filter);
    merger_add(merger, block_ref(earlier));
    merger_add(merger, block_ref(later));
    Block *sum = merger_finish(merger);
    if (sum) { /* Its samples are all in the first window. The second only marks the end. */
        block_window(sum, 0)->id = block_window(earlier, 0)->id;
        g_array_append_vals(sum->windows, &(BlockWindow){.id = block_last_window(later)->id}, 1);
    }
    return sum;
}

int64_t summary_extend(Database *database, int64_t origin, Block *block) {
    int64_t last = block_last_window(block)->id;
    /* The block before, if it is of the same level and day, or the summary that ends with that. */
    sqlite3_stmt *query = database_query(
        database,
        "SELECT coalesce(summary.id, earlier.id), later.clock_us FROM blocks AS later"
        " JOIN blocks AS earlier ON earlier.id = (SELECT id FROM blocks WHERE origin = ?1 AND last_window < "
        "?2"
        " ORDER BY last_window DESC LIMIT 1)"
        " LEFT JOIN blocks AS summary ON summary.origin = -?1 AND summary.last_window = earlier.last_window"
        " WHERE later.origin = ?1 AND later.last_window = ?2 AND earlier.level = later.level"
        " AND earlier.clock_us / ?3 = later.clock_us / ?3",
        origin, last, G_TIME_SPAN_DAY);
    if (block->stacks->len >= FULL_BLOCK_BYTES || !database_row(database, query))
        return 0;
    int64_t earlier_id = sqlite3_column_int64(query, 0), clock_us = sqlite3_column_int64(query, 1);
    sqlite3_reset(query);
    g_autoptr(Block) earlier = store_load_block(database, earlier_id);
    g_autoptr(Block) sum = earlier ? add_up(earlier, block) : NULL;
    if (!sum) {
        database_set_damaged(database, "a block");
        return 0;
    }
    /* Where stacks hardly repeat, a summary would take much room and save little. */
    int64_t after = block_window(sum, 0)->id - 1, bytes = (int64_t)block_bytes(sum);
    int64_t covered_bytes = database_number(
        database, "SELECT sum(bytes) FROM blocks WHERE origin = ? AND last_window > ? AND last_window <= ?",
        origin, after, last);
    if (bytes < FULL_BLOCK_BYTES && 2 * bytes <= covered_bytes) {
        summary_drop(database, origin, after, last);
        store_write_block(database, -origin, sum, SUMMARY_LEVEL, clock_us, 0);
    }
    return (int64_t)block_bytes(earlier);
}

void summary_drop(Database *database, int64_t origin, int64_t after, int64_t through) {
    database_run(database, "DELETE FROM blocks WHERE origin = ? AND last_window > ? AND first_window <= ?",
                 -origin, after, through);
}

void summary_expire(Database *database, int64_t through) {
    database_run(database, "DELETE FROM blocks WHERE origin < 0 AND first_window <= ?", through);
}

/* A step of the wall clock can leave holes in the selected windows. */
static bool has_every_window(const BlockFilter *filter, BlockPlace place) {
    const WindowSpan *span = window_span_find(filter->windows, place.first_window);
    const WindowSpan *last = window_span_find(filter->windows, place.last_window);
    if (!span || !last || place.first_window <= filter->after)
        return false;
    while (span < last && span[1].previous == span->id)
        span++;
    return span == last;
}

BlockPlace summary_find(Database *database, int64_t origin, BlockPlace block, const BlockFilter *filter,
                        int64_t through) {
    if (!filter->merge_windows || filter->detail == KEEP_THREADS)
        return block;
    BlockPlace summary = store_find_block(database, -origin, block.last_window, through);
    /* A release that knows no summaries may have changed the blocks, so both ends must still fit. */
    bool fits = summary.first_window == block.first_window && summary.last_window <= through &&
                has_every_window(filter, summary) &&
                store_find_block(database, origin, summary.last_window - 1, through).last_window ==
                    summary.last_window;
    return fits ? summary : block;
}

/* Works out what a query is about, and hands out its blocks. */
#include "daemon/history/selection.h"

#include "daemon/history/summary.h"
#include "include/errors.h"

/* Runs closer than this are one: a restart loses next to nothing. */
#define MIN_GAP_US G_TIME_SPAN_MILLISECOND

static gpointer record_key(int64_t id, int64_t origin) {
    return ID_TO_POINTER(id ^ origin);
}

static void index_records(Selection *selection, const GPtrArray *records) {
    for (size_t i = 0; i < records->len; i++) {
        ProcessRecord *record = records->pdata[i];
        g_hash_table_insert(selection->records, record_key(record->id, record->origin), record);
    }
}

void criteria_clear(Criteria *criteria) {
    g_free(criteria->absence);
    g_free(criteria->service);
    g_free(criteria->unit);
    g_free(criteria->container);
    *criteria = (Criteria){0};
}

Selection *selection_new(const Criteria *criteria, Snapshot snapshot) {
    Selection *selection = g_new0(Selection, 1);
    selection->criteria = criteria;
    selection->asked = (TimeSpan){criteria->since_us, criteria->until_us ? criteria->until_us : INT64_MAX};
    selection->snapshot = snapshot;
    selection->filter.windows = g_array_new(FALSE, FALSE, sizeof(WindowSpan));
    selection->filter.merge_windows = true;
    selection->gaps = g_array_new(FALSE, FALSE, sizeof(TimeSpan));
    selection->records = g_hash_table_new(NULL, NULL);
    return selection;
}

void selection_free(Selection *selection) {
    snapshot_clear(&selection->snapshot);
    g_array_unref(selection->filter.windows);
    g_clear_pointer(&selection->filter.processes, g_hash_table_unref);
    g_array_unref(selection->gaps);
    g_hash_table_unref(selection->records);
    g_clear_pointer(&selection->origins, g_ptr_array_unref);
    g_free(selection->title);
    g_free(selection->warning);
    g_free(selection);
}

/* The selected windows are among the ids after the first of these, up to the second. */
static int64_t first_previous(const Selection *selection) {
    const GArray *windows = selection->filter.windows;
    return windows->len ? g_array_index(windows, WindowSpan, 0).previous : STILL_RUNNING;
}

static int64_t last_id(const Selection *selection) {
    const GArray *windows = selection->filter.windows;
    return windows->len ? g_array_index(windows, WindowSpan, windows->len - 1).id : 0;
}

static void select_by_cursor(Selection *selection) {
    Database *database = selection->database;
    /* A cursor from the future is of another store. */
    int64_t cursor = selection->criteria->cursor;
    if (cursor > MAX(selection->last_stored, writer_last_window(selection->snapshot.writer)))
        cursor = 0;
    GArray *windows = selection->filter.windows;
    store_read_windows(
        database,
        database_query(
            database,
            "SELECT previous, id, since_us, until_us FROM windows"
            " WHERE id >= (SELECT id FROM windows WHERE id > ? AND until_us > ? ORDER BY id) LIMIT ?",
            cursor, selection->criteria->since_us, selection->criteria->paging == NEXT_WINDOW ? 1 : -1),
        windows);
    if (!windows->len)
        return;
    WindowSpan *first = &g_array_index(windows, WindowSpan, 0);
    selection->expired = cursor && !selection->criteria->since_us && first->previous > cursor;
    first->previous = MAX(first->previous, cursor);
    selection->span = (TimeSpan){first->since_us, first[windows->len - 1].until_us};
    selection->continues = database_number(
        database, "SELECT since_us = ?2 AND until_us <= ?3 FROM windows WHERE id > ?1 ORDER BY id LIMIT 1",
        last_id(selection), selection->span.until_us, (selection->span.since_us / WINDOW_US + 1) * WINDOW_US);
}

static void select_by_time(Selection *selection) {
    TimeSpan asked = selection->asked;
    GArray *windows = selection->filter.windows;
    store_read_windows(selection->database,
                       database_query(selection->database,
                                      "SELECT previous, id, since_us, until_us FROM windows"
                                      " WHERE until_us > ? AND since_us < ?",
                                      asked.since_us, asked.until_us),
                       windows);
    const GPtrArray *unwritten = selection->snapshot.windows;
    for (size_t i = 0; i < unwritten->len; i++) {
        const Window *window = unwritten->pdata[i];
        WindowSpan span = {window->id - 1, window->id, window->since_us, window->until_us};
        if (span.id > selection->last_stored && span.until_us > asked.since_us &&
            span.since_us < asked.until_us)
            g_array_append_val(windows, span);
    }
}

static int compare_starts(gconstpointer one, gconstpointer other) {
    int64_t one_us = ((const TimeSpan *)one)->since_us, other_us = ((const TimeSpan *)other)->since_us;
    return (one_us > other_us) - (one_us < other_us);
}

static GArray *read_runs(Selection *selection) {
    GArray *runs = g_array_new(FALSE, FALSE, sizeof(TimeSpan));
    const GPtrArray *unwritten = selection->snapshot.windows;
    const Run *current = &((const Window *)unwritten->pdata[unwritten->len - 1])->run;
    TimeSpan present = {current->since_us, selection->snapshot.now_us};
    sqlite3_stmt *query = database_query(selection->database, "SELECT since_us, until_us, id FROM runs");
    while (database_row(selection->database, query)) {
        TimeSpan run = {sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1)};
        if (sqlite3_column_int64(query, 2) == current->id)
            present.since_us = run.since_us; /* Retention has moved it. */
        g_array_append_val(runs, run);
    }
    g_array_append_val(runs, present);
    for (size_t i = 0; i < unwritten->len; i++) {
        const Window *window = unwritten->pdata[i];
        g_array_append_vals(runs, &(TimeSpan){window->since_us, window->until_us}, 1);
    }
    g_array_sort(runs, compare_starts);
    return runs;
}

/* Finds the span and its gaps: the asked time, grown to whole windows, within `life` and while the daemon
 * ran. */
static void find_coverage(Selection *selection, TimeSpan life) {
    TimeSpan asked = selection->asked, *span = &selection->span;
    for (size_t i = 0; i < selection->filter.windows->len; i++) {
        const WindowSpan *window = &g_array_index(selection->filter.windows, WindowSpan, i);
        asked = (TimeSpan){MIN(asked.since_us, window->since_us), MAX(asked.until_us, window->until_us)};
    }
    if (MAX(asked.since_us, life.since_us) < MIN(asked.until_us, life.until_us))
        asked = (TimeSpan){MAX(asked.since_us, life.since_us), MIN(asked.until_us, life.until_us)};
    g_autoptr(GArray) runs = read_runs(selection);
    for (size_t i = 0; i < runs->len; i++) {
        TimeSpan run = g_array_index(runs, TimeSpan, i);
        run = (TimeSpan){MAX(run.since_us, asked.since_us), MIN(run.until_us, asked.until_us)};
        if (run.since_us > run.until_us)
            continue;
        if (!span->until_us)
            span->since_us = run.since_us;
        else if (run.since_us > span->until_us + MIN_GAP_US)
            g_array_append_vals(selection->gaps, &(TimeSpan){span->until_us, run.since_us}, 1);
        span->until_us = MAX(span->until_us, run.until_us);
    }
}

static bool lived_by_clock(const Selection *selection, const ProcessRecord *record) {
    return record->started_us < selection->asked.until_us &&
           (record->last_window == STILL_RUNNING || record->ended_us > selection->asked.since_us);
}

/* The windows know of a process whose times a clock step has upset, or whose end nobody saw. */
static bool lived_in_span(const Selection *selection, const ProcessRecord *record) {
    return lived_by_clock(selection, record) ||
           (record->first_window <= last_id(selection) && record->last_window > first_previous(selection));
}

static void visit_processes(Selection *selection, sqlite3_stmt *stored, ProcessVisitor visit, void *data) {
    for (ProcessRecord *record; (record = store_read_process(selection->database, stored));) {
        const ProcessRecord *newer =
            g_hash_table_lookup(selection->records, record_key(record->id, record->origin));
        if (lived_in_span(selection, record) && !(newer && lived_in_span(selection, newer)))
            visit(data, record);
        process_record_unref(record);
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, selection->records);
    for (ProcessRecord *record; g_hash_table_iter_next(&each, NULL, (gpointer *)&record);)
        if (lived_in_span(selection, record))
            visit(data, record);
}

void selection_each_process(Selection *selection, ProcessVisitor visit, void *data) {
    int64_t after = selection->filter.windows->len ? first_previous(selection) : 0;
    visit_processes(selection,
                    database_query(selection->database, SELECT_PROCESSES "WHERE last_window > ?", after),
                    visit, data);
}

/* Looks for the process that a PID means, then for its family. */
typedef struct {
    Selection *selection;
    ProcessRecord *root; /* Without an id if it is known only as an ancestor. */
    GHashTable *origins;
    TimeSpan life;
    bool found_hidden;
} Search;

static void consider_root(Search *search, ProcessRecord *record) {
    const ProcessRecord *root = search->root;
    if (root && root->boot == record->boot && root->info.key.started_ns == record->info.key.started_ns) {
        if (root->id && (!record->id || !process_record_is_later(record, root)))
            return;
    } else if (root) {
        bool fits = lived_by_clock(search->selection, record),
             root_fits = lived_by_clock(search->selection, root);
        if (fits != root_fits ? root_fits : !process_record_is_later(record, root))
            return;
    }
    g_clear_pointer(&search->root, process_record_unref);
    search->root = process_record_ref(record);
}

static void look_for_root(void *data, ProcessRecord *record) {
    Search *search = data;
    const Criteria *criteria = search->selection->criteria;
    if (record->info.key.pid == criteria->pid)
        consider_root(search, record);
    for (size_t i = 0; criteria->children && i < record->info.ancestor_count; i++) {
        if (record->info.ancestors[i].pid != criteria->pid)
            continue;
        g_autoptr(ProcessRecord) ancestor = process_record_new(record);
        ancestor->id = 0;
        ancestor->info.key = record->info.ancestors[i];
        consider_root(search, ancestor);
    }
}

static bool same_key(const ProcessKey *one, const ProcessKey *other) {
    return one->pid == other->pid && one->started_ns == other->started_ns;
}

static void add_origin(Selection *selection, GHashTable *added, const ProcessRecord *record) {
    if (g_hash_table_add(added, ID_TO_POINTER(record->origin)))
        g_ptr_array_add(selection->origins, process_record_origin(record));
}

static void look_for_family(void *data, ProcessRecord *record) {
    Search *search = data;
    Selection *selection = search->selection;
    const ProcessKey *root = &search->root->info.key;
    bool belongs = same_key(&record->info.key, root);
    for (size_t i = 0; selection->criteria->children && i < record->info.ancestor_count; i++)
        belongs |= same_key(&record->info.ancestors[i], root);
    if (!belongs || record->boot != search->root->boot)
        return;
    if (!viewer_may_see_process(&selection->criteria->viewer, &record->info)) {
        search->found_hidden = true;
        return;
    }
    g_hash_table_add(selection->filter.processes, ID_TO_POINTER(record->id));
    add_origin(selection, search->origins, record);
    search->life.since_us = MIN(search->life.since_us, record->started_us);
    search->life.until_us = MAX(search->life.until_us, record->ended_us ? record->ended_us : INT64_MAX);
}

static void search_processes(Search *search, ProcessVisitor visit) {
    Selection *selection = search->selection;
    if (selection->criteria->children)
        selection_each_process(selection, visit, search);
    else
        visit_processes(
            selection,
            database_query(selection->database, SELECT_PROCESSES "WHERE pid = ?", selection->criteria->pid),
            visit, search);
}

static const char *span_phrase(const Criteria *criteria) {
    return criteria->since_us || criteria->until_us ? " in that span" : "";
}

static bool select_by_pid(Selection *selection, TimeSpan *life, GError **error) {
    const Criteria *criteria = selection->criteria;
    g_autoptr(GHashTable) origins = g_hash_table_new(NULL, NULL);
    Search search = {.selection = selection, .origins = origins, .life = {INT64_MAX, 0}};
    search_processes(&search, look_for_root);
    g_autoptr(ProcessRecord) root = search.root;
    if (!root && criteria->absence)
        return fail(error, ERROR_NOT_FOUND, "%s; history has no Python process %d%s%s either",
                    criteria->absence, criteria->pid, criteria->children ? " or descendant of it" : "",
                    span_phrase(criteria));
    if (!root)
        return fail(error, ERROR_NOT_FOUND, "process %d was not running%s", criteria->pid,
                    span_phrase(criteria));
    if (!criteria->children && !viewer_check_process(&criteria->viewer, &root->info, error))
        return false;
    selection->filter.processes = g_hash_table_new(NULL, NULL);
    search_processes(&search, look_for_family);
    if (!selection->origins->len && search.found_hidden)
        return viewer_check_process(&criteria->viewer, &root->info, error);
    *life = search.life;
    const char *family = criteria->children ? " and its descendants" : "";
    selection->title = root->id && viewer_may_see_process(&criteria->viewer, &root->info)
                           ? g_strdup_printf("%s (PID %d)%s", root->info.name, criteria->pid, family)
                           : g_strdup_printf("PID %d%s", criteria->pid, family);
    return true;
}

static bool has_selected_name(const Criteria *criteria, const ProcessInfo *info) {
    if (criteria->service)
        return g_str_equal(info->service, criteria->service);
    if (criteria->unit)
        return g_str_has_prefix(info->unit, criteria->unit) &&
               g_strv_contains((const char *[]){"", ".service", NULL}, info->unit + strlen(criteria->unit));
    return !criteria->container || g_str_has_prefix(info->container, criteria->container);
}

static void consider_origin(Selection *selection, GHashTable *added, const ProcessRecord *record) {
    if (viewer_may_see_process(&selection->criteria->viewer, &record->info) &&
        has_selected_name(selection->criteria, &record->info))
        add_origin(selection, added, record);
}

static bool select_by_name(Selection *selection, GError **error) {
    g_autoptr(GHashTable) added = g_hash_table_new(NULL, NULL);
    const Criteria *criteria = selection->criteria;
    const char *kind = criteria->service ? "service" : criteria->unit ? "unit" : "container";
    const char *name = criteria->service ? criteria->service
                       : criteria->unit  ? criteria->unit
                                         : criteria->container;
    /* A name that was idle in the span gives an empty profile, not an error. */
    sqlite3_stmt *stored =
        database_query(selection->database,
                       "SELECT " ORIGIN_COLUMNS " FROM origins WHERE ?1 OR evicted_window > ?2 OR"
                       " (SELECT first_window FROM blocks WHERE origin = origins.id AND last_window > ?2"
                       " ORDER BY last_window LIMIT 1) <= ?3",
                       name != NULL, first_previous(selection), last_id(selection));
    for (ProcessRecord *origin; (origin = store_read_origin(selection->database, stored));) {
        consider_origin(selection, added, origin);
        process_record_unref(origin);
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, selection->records);
    for (ProcessRecord *record; g_hash_table_iter_next(&each, NULL, (gpointer *)&record);)
        consider_origin(selection, added, record);

    selection->title = name ? g_strconcat(kind, " ", name, NULL) : g_strdup("all processes");
    return selection->origins->len || !name ||
           fail(error, ERROR_NOT_FOUND,
                "history has no %s '%s'%s: `smolder ps --since 24h` lists what it has", kind, name,
                criteria->viewer.sees_all ? "" : " that you may see");
}

/* Notes what the size limit has taken from the selected windows, and returns when the rest begins. */
static int64_t check_evictions(Selection *selection) {
    int64_t since_us = INT64_MAX;
    for (size_t i = 0; i < selection->origins->len; i++) {
        const ProcessRecord *origin = selection->origins->pdata[i];
        int64_t evicted = database_number(selection->database,
                                          "SELECT evicted_window FROM origins WHERE id = ?", origin->origin);
        if (evicted <= first_previous(selection)) {
            since_us = 0;
            continue;
        }
        const WindowSpan *window = window_span_find(selection->filter.windows, evicted);
        since_us = MIN(since_us, window ? window->until_us : 0);
        selection->expired = true;
        if (!selection->warning)
            selection->warning =
                g_strdup_printf("the oldest samples of %s were removed to keep history within its size limit",
                                origin->info.service);
    }
    return since_us == INT64_MAX ? 0 : since_us;
}

static bool plan(Selection *selection, GError **error) {
    const Criteria *criteria = selection->criteria;
    const Snapshot *snapshot = &selection->snapshot;
    selection->origins = g_ptr_array_new_with_free_func((GDestroyNotify)process_record_unref);
    selection->last_stored = store_last_window(selection->database);
    for (size_t i = 0; i < snapshot->windows->len; i++)
        index_records(selection, ((const Window *)snapshot->windows->pdata[i])->records);
    index_records(selection, snapshot->live);
    if (criteria->paging == BY_TIME)
        select_by_time(selection);
    else
        select_by_cursor(selection);

    TimeSpan life = {0, INT64_MAX};
    if (!(criteria->pid ? select_by_pid(selection, &life, error) : select_by_name(selection, error)))
        return false;
    life.since_us = MAX(life.since_us, check_evictions(selection));
    if (criteria->paging != BY_TIME)
        return true;
    find_coverage(selection, life);
    return selection->span.until_us ||
           fail(error, ERROR_NOT_FOUND, "there is no history of that span: %s",
                criteria->since_us > snapshot->now_us
                    ? "it lies in the future"
                    : "the daemon was not running then, or it has expired (see `smolder status`)");
}

static bool splits_rolled_up_window(Database *database, int64_t id) {
    return database_number(database,
                           "SELECT previous < ?1 FROM windows WHERE id > ?1"
                           " AND id <= (SELECT rolled_up_window FROM upkeep) ORDER BY id LIMIT 1",
                           id);
}

/* A roll-up moves samples to the last window of their five minutes, which takes them past a place inside. */
static bool has_lost_its_place(Selection *selection) {
    Database *database = selection->database;
    if (!selection->after || !splits_rolled_up_window(database, selection->after))
        return false;
    BlockPlace place =
        store_find_block(database, selection_origin(selection)->origin, selection->after - 1, INT64_MAX);
    g_autoptr(Block) block = block_new(0);
    if (!place.id || !store_load_column(database, place.id, block, COLUMN_HEAD))
        return false;
    for (size_t i = 0; i < block->windows->len; i++)
        if (block_window(block, i)->id == selection->after)
            return false;
    return true;
}

static bool resume(Selection *selection, GError **error) {
    /* What earlier steps gave out may since have been merged into a block with later windows. */
    selection->filter.after = selection->after;
    /* A cursor may have been inside a rolled-up window from the start. */
    if ((selection->criteria->paging == BY_TIME &&
         splits_rolled_up_window(selection->database, first_previous(selection))) ||
        splits_rolled_up_window(selection->database, last_id(selection)) || has_lost_its_place(selection))
        return fail(error, ERROR_FAILED, "history was rolled up during this query: ask again");
    return true;
}

bool selection_open(Selection *selection, GError **error) {
    selection->database = writer_begin_reading(selection->snapshot.writer);
    g_autoptr(GError) cause = NULL;
    if (selection->origins ? resume(selection, &cause) : plan(selection, &cause))
        return true;
    selection_close(selection, NULL);
    return fail(error, cause->code, "%s%s%s", cause->message, selection->warning ? "; " : "",
                selection->warning ? selection->warning : "");
}

bool selection_close(Selection *selection, GError **error) {
    bool was_readable = !selection->database->problem;
    if (!was_readable) {
        g_free(selection->warning);
        selection->warning = g_strconcat("stored history is missing: ", selection->database->problem, NULL);
    }
    writer_end_reading(selection->snapshot.writer, g_steal_pointer(&selection->database));
    return was_readable || selection->criteria->paging == BY_TIME ||
           fail(error, ERROR_FAILED, "%s", selection->warning);
}

const ProcessRecord *selection_origin(const Selection *selection) {
    return selection->origin_index < selection->origins->len
               ? selection->origins->pdata[selection->origin_index]
               : NULL;
}

void selection_next_origin(Selection *selection) {
    selection->origin_index++;
    selection->after = selection->filter.after = 0;
}

static Block *load_block(Selection *selection, int64_t id, BlockLoad load) {
    Database *database = selection->database;
    g_autoptr(Block) block = block_new(0);
    if (!store_load_column(database, id, block, COLUMN_HEAD))
        return NULL;
    BlockMatch match = filter_match(&selection->filter, block);
    if (match != MATCH_NONE && load == LOAD_STACKS) {
        store_load_column(database, id, block, COLUMN_FRAMES);
        store_load_column(database, id, block, COLUMN_STACKS);
        store_load_column(database, id, block, match == MATCH_AS_ONE ? COLUMN_TOTALS : COLUMN_ENTRIES);
    } else if (match == MATCH_PART) {
        store_load_column(database, id, block, COLUMN_ENTRIES);
    }
    return match == MATCH_NONE || database->problem ? NULL : g_steal_pointer(&block);
}

Block *selection_next_block(Selection *selection, BlockLoad load) {
    int64_t origin = selection_origin(selection)->origin;
    int64_t through = MIN(last_id(selection), selection->last_stored);
    for (;;) {
        BlockPlace place = store_find_block(selection->database, origin,
                                            MAX(selection->after, first_previous(selection)), through);
        if (!place.id)
            break;
        if (load == LOAD_STACKS)
            place = summary_find(selection->database, origin, place, &selection->filter, through);
        selection->after = place.last_window;
        Block *block = load_block(selection, place.id, load);
        if (block)
            return block;
    }
    const GPtrArray *unwritten = selection->snapshot.windows;
    for (size_t i = 0; i < unwritten->len; i++) {
        const Window *window = unwritten->pdata[i];
        Block *block = window_find_block(window, origin);
        if (block && window->id > MAX(selection->after, selection->last_stored) &&
            filter_match(&selection->filter, block) != MATCH_NONE) {
            selection->after = window->id;
            return block_ref(block);
        }
    }
    return NULL;
}

void selection_set_damaged(Selection *selection) {
    database_set_damaged(selection->database, "a block");
}

Function selection_find_function(Selection *selection, int64_t id) {
    const GPtrArray *unwritten = selection->snapshot.windows;
    Function function = {.kind = KIND_MARKER, .name = NAME_NOT_KEPT, .file = "", .object = ""};
    if (store_read_function(selection->database, id, &function))
        return function;
    const Function *found = NULL;
    for (size_t i = 0; i < unwritten->len && !found; i++)
        found = window_find_function(unwritten->pdata[i], id);
    return found ? *found : function;
}

ProcessRecord *selection_find_process(Selection *selection, int64_t id) {
    ProcessRecord *origin = selection->origins->pdata[selection->origin_index];
    if (!id)
        return process_record_ref(origin);
    ProcessRecord *record = g_hash_table_lookup(selection->records, record_key(id, origin->origin));
    if (record)
        return process_record_ref(record);
    record = store_read_process(selection->database,
                                database_query(selection->database,
                                               SELECT_PROCESSES "WHERE processes.id = ? AND origin = ?", id,
                                               origin->origin));
    return record ? record : process_record_ref(origin);
}

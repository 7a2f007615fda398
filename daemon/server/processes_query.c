/* Lists the processes of a span, with what each used in it. */
#include "daemon/server/query.h"

/* A week of churn can hold millions of processes. At this many, the list is cut back to the busiest. */
#define MAX_HELD_PROCESSES (4 * MAX_LISTED_PROCESSES)

typedef struct {
    int64_t id;
    Usage usage;
    ProcessRecord *record; /* The latest. */
} Listed;

typedef struct {
    const Viewer *viewer;
    GHashTable *by_id; /* Listed */
    size_t omitted;
} List;

static void free_listed(gpointer data) {
    Listed *listed = data;
    g_clear_pointer(&listed->record, process_record_unref);
    g_free(listed);
}

static Listed *find_listed(List *list, int64_t id) {
    Listed *listed = g_hash_table_lookup(list->by_id, ID_TO_POINTER(id));
    if (!listed) {
        listed = g_memdup2(&(Listed){.id = id}, sizeof(Listed));
        g_hash_table_insert(list->by_id, ID_TO_POINTER(id), listed);
    }
    return listed;
}

static int busiest_first(gconstpointer one, gconstpointer other) {
    uint64_t one_ns = ((const Listed *)one)->usage.cpu_ns, other_ns = ((const Listed *)other)->usage.cpu_ns;
    return (one_ns < other_ns) - (one_ns > other_ns);
}

static void keep_busiest(List *list, unsigned count) {
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(list->by_id), busiest_first);
    for (GList *rest = g_list_nth(sorted, count); rest; rest = rest->next)
        g_hash_table_remove(list->by_id, ID_TO_POINTER(((Listed *)rest->data)->id));
}

static void add_block(List *list, const BlockFilter *filter, const Block *block) {
    g_autofree Usage *by_context = filter_usage(filter, block, BY_CONTEXT);
    for (size_t i = 0; i < block->contexts->len; i++)
        if (by_context[i].samples)
            usage_add(&find_listed(list, block_context(block, i)->process)->usage, &by_context[i]);
    if (g_hash_table_size(list->by_id) > MAX_HELD_PROCESSES)
        keep_busiest(list, MAX_HELD_PROCESSES / 2);
}

static void add_record(void *data, ProcessRecord *record) {
    List *list = data;
    if (!viewer_may_see_process(list->viewer, &record->info))
        return;
    if (g_hash_table_size(list->by_id) >= MAX_LISTED_PROCESSES &&
        !g_hash_table_contains(list->by_id, ID_TO_POINTER(record->id))) {
        list->omitted++;
        return;
    }
    Listed *listed = find_listed(list, record->id);
    if (listed->record && !process_record_is_later(record, listed->record))
        return;
    g_clear_pointer(&listed->record, process_record_unref);
    listed->record = process_record_ref(record);
}

json_t *processes_query(Selection *selection) {
    g_autoptr(GHashTable) by_id = g_hash_table_new_full(NULL, NULL, NULL, free_listed);
    List list = {.viewer = &selection->criteria->viewer, .by_id = by_id};
    for (; selection_origin(selection); selection_next_origin(selection))
        for (Block *block; (block = selection_next_block(selection, LOAD_ENTRIES_OF_PART));
             block_unref(block))
            add_block(&list, &selection->filter, block);
    keep_busiest(&list, MAX_LISTED_PROCESSES);
    selection_each_process(selection, add_record, &list);

    json_t *processes = json_array();
    GHashTableIter each;
    g_hash_table_iter_init(&each, by_id);
    for (Listed *listed; g_hash_table_iter_next(&each, NULL, (gpointer *)&listed);) {
        const ProcessRecord *record = listed->record;
        if (!record)
            continue;
        int64_t until_us = MIN(selection->span.until_us, record->ended_us ? record->ended_us : INT64_MAX);
        int64_t elapsed_us = MAX(until_us - MAX(selection->span.since_us, record->started_us), 0);
        json_array_append_new(processes, reply_process(record, record->last_window == STILL_RUNNING,
                                                       &listed->usage, elapsed_us));
    }
    return json_pack("{s:o, s:I}", "processes", processes, "omitted", (json_int_t)list.omitted);
}

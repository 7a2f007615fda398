/* Runs a query's steps, and says in the last reply what it covered. */
#include "daemon/server/query.h"

Query *query_new(Request *request, History *history) {
    Query *query = g_new0(Query, 1);
    query->request = *request;
    *request = (Request){0};
    const Criteria *criteria = &query->request.criteria;
    query->selection = selection_new(criteria, history_snapshot(history, criteria->paging != BY_TIME));
    query->selection->filter.detail = query->request.by_thread ? KEEP_THREADS
                                      : criteria->pid          ? KEEP_PROCESSES
                                                               : KEEP_ORIGIN;
    if (query->request.kind == REQUEST_WINDOW && query->request.reader)
        writer_hold_cursor(history_writer(history), criteria->viewer.uid, query->request.reader,
                           criteria->cursor);
    return query;
}

void query_free(Query *query) {
    selection_free(query->selection);
    request_clear(&query->request);
    if (query->line)
        g_string_free(query->line, TRUE);
    g_free(query);
}

static void add_coverage(json_t *reply, const Selection *selection) {
    json_t *gaps = json_array();
    for (size_t i = 0; i < selection->gaps->len; i++) {
        TimeSpan gap = g_array_index(selection->gaps, TimeSpan, i);
        json_array_append_new(gaps, json_pack("[II]", (json_int_t)gap.since_us, (json_int_t)gap.until_us));
    }
    json_object_update_missing_new(reply, json_pack("{s:s, s:I, s:I, s:o, s:s*}", "title", selection->title,
                                                    "since_us", (json_int_t)selection->span.since_us,
                                                    "until_us", (json_int_t)selection->span.until_us, "gaps",
                                                    gaps, "warning", selection->warning));
}

static void add_cursor(json_t *reply, const Selection *selection) {
    const GArray *windows = selection->filter.windows;
    int64_t cursor =
        windows->len ? g_array_index(windows, WindowSpan, windows->len - 1).id : selection->criteria->cursor;
    json_object_update_new(reply, json_pack("{s:I, s:b, s:b, s:b}", "cursor", (json_int_t)cursor, "pending",
                                            windows->len && cursor < selection->last_stored, "expired",
                                            selection->expired, "continues", selection->continues));
}

static GString *run_step(Query *query, GError **error) {
    Selection *selection = query->selection;
    RequestKind kind = query->request.kind;
    if (!selection_open(selection, error))
        return NULL;
    g_autoptr(ProfileReply) profile = NULL;
    g_autoptr(json_t) reply = NULL;
    bool more = false;
    if (kind == REQUEST_TIMELINE) {
        reply = timeline_query(selection, query->request.points);
    } else if (kind == REQUEST_PROCESSES) {
        reply = processes_query(selection);
    } else {
        profile = profile_reply_new();
        more = profile_query(selection, profile, &query->period_ns);
        reply = json_pack("{s:s, s:I, s:b}", "mode", MODE_NAMES[MODE_CPU], "period_ns",
                          (json_int_t)query->period_ns, "more", more);
    }
    if (!selection_close(selection, error))
        return NULL;
    query->finished = !more;
    if (!more)
        add_coverage(reply, selection);
    if (!more && kind == REQUEST_WINDOW)
        add_cursor(reply, selection);
    return profile ? profile_reply_line(profile, g_steal_pointer(&reply), query->request.packed)
                   : reply_line(g_steal_pointer(&reply));
}

void query_step(Query *query) {
    g_autoptr(GError) error = NULL;
    query->finished = true;
    query->line = run_step(query, &error);
    if (!query->line)
        query->line = reply_error_line(error);
}

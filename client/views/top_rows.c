/* Filters, sorts and cuts the rows of `top`, and gives them as JSON. */
#include "client/views/top_rows.h"

#include "client/views/report.h"

#include <math.h>
#include <string.h>

/* Native code is the lesser table: it gets one row for so many of the main one. */
#define ROWS_FOR_A_NATIVE_ROW 4

typedef struct {
    const Statistics *statistics;
    Sort sort;
} Order;

static int compare_rows(const void *one, const void *other, void *data) {
    const Row *first = one, *second = other;
    const Order *by = data;
    int order = by->sort == SORT_TOTAL   ? COMPARE(second->total.weight, first->total.weight)
                : by->sort == SORT_CALLS ? COMPARE(second->calls, first->calls)
                                         : 0;
    if (!order && by->sort != SORT_NAME)
        order = report_compare_self(one, other);
    if (order)
        return order;
    const Statistics *statistics = by->statistics;
    const Function *functions[] = {statistics_function(statistics, first->key.function),
                                   statistics_function(statistics, second->key.function)};
    if (!statistics_is_grouped(statistics))
        return strcmp(functions[0]->name, functions[1]->name);
    g_autofree char *name = statistics_group_name(functions[0], statistics->grouping);
    g_autofree char *other_name = statistics_group_name(functions[1], statistics->grouping);
    return strcmp(name, other_name);
}

static TopSection *add_section(TopRows *rows, const char *key, const char *heading,
                               const Statistics *statistics) {
    TopSection *section = &rows->sections[rows->section_count++];
    *section = (TopSection){key, heading, statistics, g_array_new(FALSE, FALSE, sizeof(Row)), 0};
    return section;
}

static void add_rows(TopSection *section, const GArray *rows, const TopOptions *options) {
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);
        if (options->filter && !report_passes_filter(section->statistics, row, options->filter))
            continue;
        if (!options->function ||
            report_is_named(statistics_function(section->statistics, row->key.function), options->function))
            g_array_append_vals(section->rows, row, 1);
    }
}

static void sort_and_cut(TopSection *section, Sort sort, guint limit) {
    section->left_out =
        report_sort_and_cut(section->rows, limit, compare_rows, &(Order){section->statistics, sort});
}

/* A caller's row is turned round, so that it names the caller and holds what its calls cost. */
static void add_neighbours(TopSection *callers, TopSection *callees, const GArray *calls, const char *name) {
    for (guint i = 0; i < calls->len; i++) {
        Row call = g_array_index(calls, Row, i);
        if (call.key.caller == NO_CALLER)
            continue;
        if (report_is_named(statistics_function(callees->statistics, call.key.caller), name))
            g_array_append_val(callees->rows, call);
        if (report_is_named(statistics_function(callers->statistics, call.key.function), name)) {
            call.key.function = call.key.caller;
            g_array_append_val(callers->rows, call);
        }
    }
}

TopRows top_rows(const Profile *profile, const TopOptions *options) {
    bool by_line = options->grouping == GROUP_FUNCTION && options->view.by_line;
    TopRows rows = {.statistics =
                        statistics_new(profile, &options->view, by_line ? GROUP_LINE : options->grouping)};
    TopSection *main = add_section(&rows, "functions", NULL, rows.statistics);
    add_rows(main, rows.statistics->rows, options);
    if (options->function) {
        add_rows(main, rows.statistics->native_rows, options);
        rows.calls = statistics_new(profile, &options->view, GROUP_CALL);
        TopSection *callers = add_section(&rows, "callers", "Called by:", rows.calls);
        TopSection *callees = add_section(&rows, "callees", "Calls:", rows.calls);
        add_neighbours(callers, callees, rows.calls->rows, options->function);
        add_neighbours(callers, callees, rows.calls->native_rows, options->function);
        sort_and_cut(callers, SORT_TOTAL, options->limit);
        sort_and_cut(callees, SORT_TOTAL, options->limit);
    } else {
        TopSection *native = add_section(&rows, "native_functions",
                                         "Native and kernel code, included above:", rows.statistics);
        add_rows(native, rows.statistics->native_rows, options);
        sort_and_cut(native, options->sort,
                     options->limit ? (options->limit - 1) / ROWS_FOR_A_NATIVE_ROW + 1 : 0);
    }
    sort_and_cut(main, options->sort, options->limit);
    return rows;
}

void top_rows_clear(TopRows *rows) {
    for (guint i = 0; i < rows->section_count; i++)
        g_array_unref(rows->sections[i].rows);
    g_clear_pointer(&rows->statistics, statistics_free);
    g_clear_pointer(&rows->calls, statistics_free);
}

double top_gain(const Statistics *statistics, const Row *row) {
    double share = statistics_share(statistics, row->total.weight);
    return share < 1 ? 1 / (1 - share) : INFINITY;
}

static void add_tally_json(json_t *object, const char *prefix, const Statistics *statistics,
                           const Tally *tally) {
    double share = statistics_share(statistics, tally->weight);
    g_autoptr(json_t) members = json_pack("{sI s+I s+f s+o* s+o}", prefix, tally->count, prefix, "_weight",
                                          tally->weight, prefix, "_share", share, prefix, "_error",
                                          has_sampling_error(statistics->profile)
                                              ? json_real(sampling_error(share, statistics->all.count))
                                              : NULL,
                                          prefix, "_split", report_parts_json(statistics, tally));
    json_object_update(object, members);
}

static json_t *row_json(const Statistics *statistics, const Row *row) {
    const Function *function = statistics_function(statistics, row->key.function);
    json_t *object = report_function_json(statistics, function, row->key.line);
    if (statistics->view.by_thread) {
        const SampleContext *context = profile_context(statistics->profile, row->key.context);
        json_object_set_new(object, "thread_id", json_integer(context->thread_id));
        json_object_set_new(object, "thread_name", json_string(context->thread_name));
    }
    add_tally_json(object, "self", statistics, &row->self);
    add_tally_json(object, "total", statistics, &row->total);
    double gain = top_gain(statistics, row);
    if (statistics->profile->mode != MODE_MEMORY)
        json_object_set_new(object, "gain", isinf(gain) ? json_null() : json_real(gain));
    if (statistics->has_calls) {
        json_object_set_new(object, "calls", json_integer(row->calls));
        json_object_set_new(object, "primitive_calls", json_integer(row->primitive_calls));
    }
    return object;
}

json_t *top_json(const Profile *profile, const TopOptions *options) {
    g_auto(TopRows) rows = top_rows(profile, options);
    json_t *report = report_json(rows.statistics);
    for (const TopSection *section = rows.sections; section < rows.sections + rows.section_count; section++) {
        json_t *list = json_array();
        for (guint i = 0; i < section->rows->len; i++)
            json_array_append_new(list, row_json(section->statistics, &g_array_index(section->rows, Row, i)));
        json_object_set_new(report, section->key, list);
    }
    return report;
}

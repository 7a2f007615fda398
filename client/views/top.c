/* Prints the tables of `top`. */
#include "client/views/top.h"

#include "client/terminal/quantity.h"
#include "client/views/report.h"
#include "client/views/source.h"
#include "client/views/top_rows.h"

#include <inttypes.h>

#define MAX_GAIN_SHOWN 100
#define MAX_OWN_LINES 3
#define MIN_OWN_LINE_SHARE 0.05
#define MAX_ROWS_WITH_THAT_SHARE 20

static bool has_gain(const Statistics *statistics) {
    return statistics->profile->mode == MODE_CPU;
}

static void add_share_columns(Table *table, const Statistics *statistics, const char *heading) {
    table_add_column(table, heading, COLUMN_RIGHT);
    if (has_sampling_error(statistics->profile))
        table_add_column(table, "±", COLUMN_RIGHT | COLUMN_OPTIONAL);
}

static void add_share(Table *table, const Statistics *statistics, int64_t weight) {
    double share = statistics_share(statistics, weight);
    table_add(table, "%s", quantity_share(share).text);
    if (!has_sampling_error(statistics->profile))
        return;
    table_add(table, "%.1f", 100 * sampling_error(share, statistics->all.count));
    table_style(table, STYLE_DIM);
}

static void add_columns(Table *table, const Statistics *statistics) {
    table_add_column(table, report_weight_heading(statistics), COLUMN_RIGHT);
    add_share_columns(table, statistics, "Self");
    add_share_columns(table, statistics, "Total");
    if (statistics->has_calls)
        table_add_column(table, "Calls", COLUMN_RIGHT);
    if (has_gain(statistics))
        table_add_column(table, "Gain", COLUMN_RIGHT | COLUMN_OPTIONAL);
    report_add_part_columns(table, statistics);
    if (statistics->view.by_thread)
        table_add_column(table, "Thread", COLUMN_CUT_END);
    report_add_name_columns(table, statistics);
}

static void add_calls(Table *table, const Row *row) {
    if (row->calls != row->primitive_calls) /* As cProfile shows recursion. */
        table_add(table, "%" PRId64 "/%" PRId64, row->calls, row->primitive_calls);
    else if (row->calls)
        table_add(table, "%" PRId64, row->calls);
    else
        table_add(table, "%s", "");
}

static void add_gain(Table *table, double gain) {
    if (gain >= MAX_GAIN_SHOWN)
        table_add(table, ">%dx", MAX_GAIN_SHOWN - 1);
    else
        table_add(table, "%.*fx", gain < 9.95 ? 1 : 0, gain);
}

static void add_row(Table *table, const Statistics *statistics, const Row *row) {
    table_add(table, "%s", quantity_weight(statistics->profile, row->self.weight).text);
    add_share(table, statistics, row->self.weight);
    add_share(table, statistics, row->total.weight);
    if (statistics->has_calls)
        add_calls(table, row);
    if (has_gain(statistics))
        add_gain(table, top_gain(statistics, row));
    report_add_parts(table, statistics, &row->self);
    if (statistics->view.by_thread) {
        g_autofree char *thread = view_thread_name(profile_context(statistics->profile, row->key.context));
        table_add(table, "%s", thread);
    }
    const Function *function = statistics_function(statistics, row->key.function);
    g_autofree char *name = statistics_group_name(function, statistics->grouping);
    report_add_name(table, function, name);
    if (!statistics_is_grouped(statistics))
        report_add_place(table, function, row->key.line);
}

static void print_section(const TopSection *section, const Terminal *terminal) {
    if (section->rows->len == 0)
        return;
    fputc('\n', terminal->stream);
    if (section->heading)
        terminal_line(terminal, STYLE_PLAIN, "%s", section->heading);
    g_autoptr(Table) table = table_new();
    add_columns(table, section->statistics);
    for (guint i = 0; i < section->rows->len; i++)
        add_row(table, section->statistics, &g_array_index(section->rows, Row, i));
    table_print(table, terminal);
    if (section->left_out && !section->heading)
        terminal_line(terminal, STYLE_DIM, "and %u more", section->left_out);
}

static int compare_self(const void *one, const void *other, G_GNUC_UNUSED void *unused) {
    return report_compare_self(one, other);
}

/* The hottest function is often a library's. What the user can change is the line that calls it. */
static void print_own_lines(const Profile *profile, View view, const Terminal *terminal) {
    view.by_thread = false;
    view.frames = FRAMES_PYTHON;
    g_autoptr(Statistics) statistics = statistics_new(profile, &view, GROUP_OWN_LINE);
    report_sort_and_cut(statistics->rows, MAX_ROWS_WITH_THAT_SHARE, compare_self, NULL);
    g_autoptr(Table) table = table_new();
    table_add_column(table, "Share", COLUMN_RIGHT);
    table_add_column(table, "Line", COLUMN_CUT_START);
    table_add_column(table, "Code", COLUMN_CUT_END);
    int count = 0;
    for (guint i = 0; i < statistics->rows->len && count < MAX_OWN_LINES; i++) {
        const Row *row = &g_array_index(statistics->rows, Row, i);
        if (!row->key.line || statistics_share(statistics, row->self.weight) < MIN_OWN_LINE_SHARE)
            continue;
        const Function *function = profile_function(profile, row->key.function);
        g_autoptr(Source) source = source_read(profile, row->process, function->file);
        g_autofree char *text = source->note ? NULL : source_line(source, row->key.line);
        report_add_share(table, statistics, row->self.weight);
        report_add_place(table, function, row->key.line);
        table_add(table, "%s%s", text ? "" : "in ", text ? g_strchug(text) : function->name);
        count++;
    }
    if (count == 0)
        return;
    fputc('\n', terminal->stream);
    terminal_line(terminal, STYLE_PLAIN,
                  "Hottest lines of your own code, with the libraries that they call:");
    table_print(table, terminal);
}

void top_print(const Profile *profile, const TopOptions *options, const Terminal *terminal) {
    g_auto(TopRows) rows = top_rows(profile, options);
    report_print_heading(rows.statistics, terminal);
    bool narrowed = options->filter || options->function;
    if (narrowed && rows.sections[0].rows->len + rows.sections[1].rows->len == 0)
        terminal_line(terminal, STYLE_YELLOW, "No function that was sampled matches.");
    for (guint i = 0; i < rows.section_count; i++)
        print_section(&rows.sections[i], terminal);
    if (!narrowed && rows.statistics->grouping == GROUP_FUNCTION && options->view.frames != FRAMES_ALL)
        print_own_lines(profile, options->view, terminal);
}

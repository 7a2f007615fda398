/* Pairs the rows of two profiles, and tells their changes from sampling error. */
#include "client/views/diff.h"

#include "client/terminal/quantity.h"
#include "client/views/matching.h"
#include "client/views/names.h"
#include "client/views/report.h"

#include <math.h>
#include <stdlib.h>

enum {
    BEFORE,
    AFTER,
    SIDES
};

typedef struct {
    const Row *rows[SIDES]; /* EMPTY_ROW on a side that lacks it. */
    const Function *function;
    uint32_t line;
    char *name;
} Pair;

typedef struct {
    Statistics *sides[SIDES];
    GArray *pairs;
    bool by_total;
    guint left_out;
} Comparison;

/* The errors are NAN where they are unknown, so that no change exceeds them. */
typedef struct {
    int64_t weight;
    double weight_error, share, share_error;
} Change;

static const Row EMPTY_ROW;

static void clear_pair(void *pair) {
    g_free(((Pair *)pair)->name);
}

static void comparison_clear(Comparison *comparison) {
    g_array_unref(comparison->pairs);
    statistics_free(comparison->sides[BEFORE]);
    statistics_free(comparison->sides[AFTER]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Comparison, comparison_clear)

static Change change_of(const Comparison *comparison, const Tally *before, const Tally *after) {
    Change change = {.weight = after->weight - before->weight};
    for (int side = BEFORE; side < SIDES; side++) {
        const Statistics *statistics = comparison->sides[side];
        const Tally *tally = side == BEFORE ? before : after;
        double share = statistics_share(statistics, tally->weight);
        change.share += side == BEFORE ? -share : share;
        if (!has_sampling_error(statistics->profile))
            change.weight_error = change.share_error = NAN;
        change.weight_error = hypot(change.weight_error, weight_error(tally));
        change.share_error = hypot(change.share_error, sampling_error(share, statistics->all.count));
    }
    return change;
}

static const Tally *tally_of(const Pair *pair, int side, bool total) {
    return total ? &pair->rows[side]->total : &pair->rows[side]->self;
}

static Change pair_change(const Comparison *comparison, const Pair *pair, bool total) {
    return change_of(comparison, tally_of(pair, BEFORE, total), tally_of(pair, AFTER, total));
}

static bool weight_changed(Change change) {
    return fabs((double)change.weight) > change.weight_error;
}

static bool share_changed(Change change) {
    return fabs(change.share) > change.share_error;
}

static int64_t size_of_change(const Pair *pair, bool total) {
    return llabs(tally_of(pair, AFTER, total)->weight - tally_of(pair, BEFORE, total)->weight);
}

static int compare_changes(const void *one, const void *other, void *comparison) {
    bool total = ((const Comparison *)comparison)->by_total;
    int order = COMPARE(size_of_change(other, total), size_of_change(one, total));
    return order ? order : COMPARE(size_of_change(other, !total), size_of_change(one, !total));
}

/* Equal for rows that belong together. `matches` is NULL on the later side. */
static char *key_of(const Statistics *statistics, const Row *row, const uint32_t *matches) {
    uint32_t function = row->key.function;
    if (statistics_is_grouped(statistics) || function == NO_FUNCTION)
        return statistics_group_name(statistics_function(statistics, function), statistics->grouping);
    if (matches && matches[function] == NO_MATCH)
        return g_strdup_printf("gone %u %u", function, row->key.line);
    return g_strdup_printf("%u %u", matches ? matches[function] : function, row->key.line);
}

static void add_side(Comparison *comparison, int side, const uint32_t *matches, GHashTable *positions,
                     const char *filter) {
    const Statistics *statistics = comparison->sides[side];
    for (guint i = 0; i < statistics->rows->len; i++) {
        const Row *row = &g_array_index(statistics->rows, Row, i);
        if (!row->total.weight || (filter && !report_passes_filter(statistics, row, filter)))
            continue;
        char *key = key_of(statistics, row, matches);
        guint position = GPOINTER_TO_UINT(g_hash_table_lookup(positions, key));
        if (!position) {
            const Function *function = statistics_function(statistics, row->key.function);
            Pair pair = {{&EMPTY_ROW, &EMPTY_ROW},
                         function,
                         row->key.line,
                         statistics_group_name(function, statistics->grouping)};
            position = g_array_append_val(comparison->pairs, pair)->len;
        }
        g_hash_table_insert(positions, key, GUINT_TO_POINTER(position));
        g_array_index(comparison->pairs, Pair, position - 1).rows[side] = row;
    }
}

static Comparison compare(const Profile *before, const Profile *after, const TopOptions *options) {
    View view = options->view;
    view.by_thread = false; /* Two runs share no threads. */
    Grouping grouping = options->grouping == GROUP_FUNCTION && view.by_line ? GROUP_LINE : options->grouping;
    Comparison comparison = {
        .sides = {statistics_new(before, &view, grouping), statistics_new(after, &view, grouping)},
        .pairs = g_array_new(FALSE, FALSE, sizeof(Pair)),
        .by_total = options->sort == SORT_TOTAL,
    };
    g_array_set_clear_func(comparison.pairs, clear_pair);
    g_autofree uint32_t *matches = match_functions(before, after);
    g_autoptr(GHashTable) positions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    add_side(&comparison, AFTER, NULL, positions, options->filter);
    add_side(&comparison, BEFORE, matches, positions, options->filter);
    g_array_sort_with_data(comparison.pairs, compare_changes, &comparison);
    if (options->limit && comparison.pairs->len > (guint)options->limit) {
        comparison.left_out = comparison.pairs->len - options->limit;
        g_array_set_size(comparison.pairs, options->limit);
    }
    return comparison;
}

static Style style_of(Change change) {
    if (!weight_changed(change) && !isnan(change.weight_error))
        return STYLE_DIM;
    return change.weight > 0 ? STYLE_RED : STYLE_BLUE;
}

static void add_change(Table *table, const Profile *profile, Change change) {
    table_add(table, "%s%s %s", change.weight > 0 ? "+" : "", quantity_weight(profile, change.weight).text,
              weight_changed(change) ? "*" : " ");
    table_style(table, style_of(change));
}

static void add_pair(Table *table, const Comparison *comparison, const Pair *pair) {
    const Profile *profile = comparison->sides[AFTER]->profile;
    Quantity shares[SIDES];
    for (int side = BEFORE; side < SIDES; side++) {
        int64_t weight = tally_of(pair, side, comparison->by_total)->weight;
        table_add(table, "%s", pair->rows[side] == &EMPTY_ROW ? "-" : quantity_weight(profile, weight).text);
        shares[side] = quantity_share(statistics_share(comparison->sides[side], weight));
    }
    Change change = pair_change(comparison, pair, comparison->by_total);
    add_change(table, profile, change);
    add_change(table, profile, pair_change(comparison, pair, !comparison->by_total));
    table_add(table, "%s → %5s %s", shares[BEFORE].text, shares[AFTER].text,
              share_changed(change) ? "*" : " ");
    report_add_name(table, pair->function, pair->name);
    if (!statistics_is_grouped(comparison->sides[AFTER]))
        report_add_place(table, pair->function, pair->line);
}

static void print_verdict(const Comparison *comparison, const Terminal *terminal) {
    const Tally *before = &comparison->sides[BEFORE]->all, *after = &comparison->sides[AFTER]->all;
    const Profile *profile = comparison->sides[AFTER]->profile;
    Change change = change_of(comparison, before, after);
    g_autoptr(GString) text = g_string_new(change.weight > 0 ? "+" : "");
    g_string_append(text, quantity_weight(profile, change.weight).text);
    if (!isnan(change.weight_error))
        g_string_append_printf(text, " ± %s", quantity_weight(profile, llround(change.weight_error)).text);
    if (before->weight)
        g_string_append_printf(text, " (%+.1f%%)", 100.0 * (double)change.weight / (double)before->weight);
    if (fabs((double)change.weight) <= change.weight_error)
        g_string_append(text, ", within sampling error");
    terminal_line(terminal, STYLE_BOLD, "Change  %s", text->str);
}

void diff_print(const Profile *before, const Profile *after, const TopOptions *options,
                const Terminal *terminal) {
    g_auto(Comparison) comparison = compare(before, after, options);
    for (int side = BEFORE; side < SIDES; side++) {
        report_print_summary(comparison.sides[side], side == BEFORE ? "Before  " : "After   ", terminal);
        report_print_cautions(comparison.sides[side], terminal);
    }
    print_verdict(&comparison, terminal);
    if (comparison.pairs->len == 0)
        return;
    g_autoptr(Table) table = table_new();
    table_add_column(table, "Before", COLUMN_RIGHT);
    table_add_column(table, "After", COLUMN_RIGHT);
    table_add_column(table, comparison.by_total ? "Total  " : "Self  ", COLUMN_RIGHT);
    table_add_column(table, comparison.by_total ? "Self  " : "Total  ", COLUMN_RIGHT | COLUMN_OPTIONAL);
    table_add_column(table, "Share  ", COLUMN_RIGHT | COLUMN_OPTIONAL);
    report_add_name_columns(table, comparison.sides[AFTER]);
    for (guint i = 0; i < comparison.pairs->len; i++)
        add_pair(table, &comparison, &g_array_index(comparison.pairs, Pair, i));
    fputc('\n', terminal->stream);
    table_print(table, terminal);
    if (comparison.left_out)
        terminal_line(terminal, STYLE_DIM, "and %u more", comparison.left_out);
    if (has_sampling_error(before) && has_sampling_error(after))
        terminal_line(terminal, STYLE_DIM, "* exceeds sampling error (95%%)");
}

static json_t *real_or_null(double number) {
    return isnan(number) ? json_null() : json_real(number);
}

static json_t *change_json(const Comparison *comparison, const Tally *before, const Tally *after) {
    Change change = change_of(comparison, before, after);
    return json_pack("{sI sI sI sI sf sf sI so sb sf so sb}", "before", before->count, "after", after->count,
                     "before_weight", before->weight, "after_weight", after->weight, "before_share",
                     statistics_share(comparison->sides[BEFORE], before->weight), "after_share",
                     statistics_share(comparison->sides[AFTER], after->weight), "change", change.weight,
                     "error", real_or_null(change.weight_error), "significant", weight_changed(change),
                     "share_change", change.share, "share_error", real_or_null(change.share_error),
                     "share_significant", share_changed(change));
}

json_t *diff_json(const Profile *before, const Profile *after, const TopOptions *options) {
    g_auto(Comparison) comparison = compare(before, after, options);
    json_t *functions = json_array();
    for (guint i = 0; i < comparison.pairs->len; i++) {
        const Pair *pair = &g_array_index(comparison.pairs, Pair, i);
        json_t *object = report_function_json(comparison.sides[AFTER], pair->function, pair->line);
        for (int total = false; total <= true; total++)
            json_object_set_new(
                object, total ? "total" : "self",
                change_json(&comparison, tally_of(pair, BEFORE, total), tally_of(pair, AFTER, total)));
        json_array_append_new(functions, object);
    }
    return json_pack("{so so so so}", "before", report_json(comparison.sides[BEFORE]), "after",
                     report_json(comparison.sides[AFTER]), "all",
                     change_json(&comparison, &comparison.sides[BEFORE]->all, &comparison.sides[AFTER]->all),
                     "functions", functions);
}

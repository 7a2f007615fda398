/* Lays each function's sampled lines over its source. */
#include "client/views/lines.h"

#include "client/terminal/quantity.h"
#include "client/views/report.h"
#include "client/views/source.h"
#include "include/errors.h"

#include <string.h>

/* In a longer function, runs of lines without samples are cut down to those around the others. */
#define MAX_LINES_SHOWN_WHOLE 60
#define CONTEXT_LINES 2
#define HOT_SHARE 0.1

typedef struct {
    uint32_t number; /* 0 for samples whose line is unknown. */
    const Row *row;  /* NULL if it has no samples. */
    char *text;      /* NULL without source. */
} ListedLine;

typedef struct {
    const Function *function;
    const Row *row;
    const Row *sampled; /* Those of its lines, in order. */
    guint sampled_count;
    char *note;
    GArray *lines; /* ListedLine, in order. */
} Listing;

typedef struct {
    Statistics *functions, *lines;
    GArray *listings;
    guint left_out;
} Listings;

static void clear_line(void *line) {
    g_free(((ListedLine *)line)->text);
}

static void clear_listing(void *listing) {
    g_free(((Listing *)listing)->note);
    g_array_unref(((Listing *)listing)->lines);
}

static void listings_clear(Listings *listings) {
    g_array_unref(listings->listings);
    statistics_free(listings->functions);
    statistics_free(listings->lines);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listings, listings_clear)

static int compare_places(const void *one, const void *other) {
    const RowKey *first = &((const Row *)one)->key, *second = &((const Row *)other)->key;
    return first->function != second->function ? COMPARE(first->function, second->function)
                                               : COMPARE(first->line, second->line);
}

static bool is_wanted(const Function *function, const LinesOptions *options) {
    if (!*function->file || (options->function && !report_is_named(function, options->function)))
        return false;
    if (!options->file)
        return true;
    if (!g_str_has_suffix(function->file, options->file))
        return false;
    size_t before = strlen(function->file) - strlen(options->file);
    return before == 0 || function->file[before - 1] == '/';
}

static void add_line(Listing *listing, const Source *source, uint32_t number, const Row *row) {
    ListedLine line = {number, row, source_line(source, number)};
    if (row || line.text)
        g_array_append_val(listing->lines, line);
}

/* The indentation of a line of code; -1 for a blank line or none. */
static int indentation(const Source *source, uint32_t number) {
    g_autofree char *text = source_line(source, number);
    size_t spaces = text ? strspn(text, " ") : 0;
    return text && text[spaces] ? (int)spaces : -1;
}

/* A profile does not say where a function ends: that is where the indentation falls back to its first line's.
 */
static uint32_t find_end(const Source *source, uint32_t first, uint32_t last_sampled) {
    int outer = indentation(source, first);
    uint32_t end = last_sampled;
    for (uint32_t number = end + 1; end && outer >= 0 && number - last_sampled <= MAX_LINES_SHOWN_WHOLE;
         number++) {
        int depth = indentation(source, number);
        if (depth >= 0 && depth <= outer)
            break;
        end = depth >= 0 ? number : end;
    }
    return end;
}

static void fill_listing(Listing *listing, const Source *source) {
    const Row *rows = listing->sampled;
    guint count = listing->sampled_count;
    listing->note = g_strdup(source->note);
    if (!listing->note && rows[count - 1].key.line > source->starts->len)
        listing->note = g_strdup("The file is shorter than the code that ran: it must have changed.");

    uint32_t first = listing->function->first_line ? listing->function->first_line : rows[0].key.line;
    uint32_t end = MIN(find_end(source, first, rows[count - 1].key.line), source->starts->len);
    uint32_t context = end < first + MAX_LINES_SHOWN_WHOLE ? MAX_LINES_SHOWN_WHOLE : CONTEXT_LINES;
    uint64_t next = first; /* The first line not yet listed or passed over. */
    for (guint i = 0; i < count; i++) {
        uint64_t line = rows[i].key.line;
        if (next == first && first < line)
            add_line(listing, source, next++, NULL);
        for (next = MAX(next, line > context ? line - context : 0); next < line; next++)
            add_line(listing, source, next, NULL);
        add_line(listing, source, line, &rows[i]);
        uint64_t until = MIN(MIN(line + context, end) + 1, i + 1 < count ? rows[i + 1].key.line : UINT64_MAX);
        for (next = MAX(next, line + 1); line && next < until; next++)
            add_line(listing, source, next, NULL);
    }
}

/* The first of the function's rows, which are sorted by place. */
static const Row *find_rows(const GArray *rows, uint32_t function, guint *count) {
    guint low = 0;
    for (guint high = rows->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(rows, Row, middle).key.function < function)
            low = middle + 1;
        else
            high = middle;
    }
    for (*count = 0;
         low + *count < rows->len && g_array_index(rows, Row, low + *count).key.function == function;)
        ++*count;
    return *count ? &g_array_index(rows, Row, low) : NULL;
}

static int compare_files(const void *one, const void *other) {
    const Listing *first = *(const Listing *const *)one, *second = *(const Listing *const *)other;
    int order = strcmp(first->function->file, second->function->file);
    return order ? order : COMPARE(first->row->process, second->row->process);
}

/* Goes file by file, so that each is read once and one is held at a time. */
static void fill_listings(const Listings *listings) {
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    for (guint i = 0; i < listings->listings->len; i++)
        g_ptr_array_add(order, &g_array_index(listings->listings, Listing, i));
    g_ptr_array_sort(order, compare_files);
    g_autoptr(Source) source = NULL;
    for (guint i = 0; i < order->len; i++) {
        Listing *listing = order->pdata[i];
        if (i == 0 ||
            compare_files((const void *)&order->pdata[i - 1], (const void *)&order->pdata[i]) != 0) {
            g_clear_pointer(&source, source_free);
            source =
                source_read(listings->functions->profile, listing->row->process, listing->function->file);
        }
        fill_listing(listing, source);
    }
}

static void add_listing(Listings *listings, const Row *row) {
    Listing listing = {.function = statistics_function(listings->functions, row->key.function), .row = row};
    listing.sampled = find_rows(listings->lines->rows, row->key.function, &listing.sampled_count);
    if (!listing.sampled) /* Its calls were counted, but it was never sampled. */
        return;
    listing.lines = g_array_new(FALSE, FALSE, sizeof(ListedLine));
    g_array_set_clear_func(listing.lines, clear_line);
    g_array_append_val(listings->listings, listing);
}

static int compare_heat(const void *one, const void *other, void *weights) {
    uint32_t first = ((const Row *)one)->key.function, second = ((const Row *)other)->key.function;
    int order = COMPARE(second == NO_FUNCTION ? 0 : ((int64_t *)weights)[second],
                        first == NO_FUNCTION ? 0 : ((int64_t *)weights)[first]);
    return order ? order : report_compare_self(one, other);
}

/* If most samples are under own code, that leads, weighed with the libraries that it calls: it is where the
 * user can act. Otherwise self time decides. */
static void sort_functions(Statistics *functions) {
    g_autoptr(Statistics) own = statistics_new(functions->profile, &functions->view, GROUP_OWN_LINE);
    g_autofree int64_t *weights = g_new0(int64_t, functions->profile->functions->len);
    int64_t own_weight = 0;
    for (guint i = 0; i < own->rows->len; i++) {
        const Row *row = &g_array_index(own->rows, Row, i);
        if (row->key.function != NO_FUNCTION) {
            weights[row->key.function] += row->self.weight;
            own_weight += row->self.weight;
        }
    }
    if (own_weight > own->all.weight / 2)
        g_array_sort_with_data(functions->rows, compare_heat, weights);
    else
        g_array_sort(functions->rows, report_compare_self);
}

static bool listings_init(Listings *listings, const Profile *profile, const LinesOptions *options,
                          GError **error) {
    View view = options->view;
    view.by_thread = false;
    *listings =
        (Listings){statistics_new(profile, &view, GROUP_FUNCTION), statistics_new(profile, &view, GROUP_LINE),
                   g_array_new(FALSE, FALSE, sizeof(Listing)), 0};
    g_array_set_clear_func(listings->listings, clear_listing);
    sort_functions(listings->functions);
    g_array_sort(listings->lines->rows, compare_places);
    for (guint i = 0; i < listings->functions->rows->len; i++) {
        const Row *row = &g_array_index(listings->functions->rows, Row, i);
        if (!is_wanted(statistics_function(listings->functions, row->key.function), options))
            continue;
        if (options->limit && listings->listings->len >= (guint)options->limit)
            listings->left_out++;
        else
            add_listing(listings, row);
    }
    fill_listings(listings);
    if (listings->listings->len || (!options->function && !options->file))
        return true;
    return fail(error, ERROR_NOT_FOUND,
                "no function%s%s%s%s was sampled; `smolder top` lists those that were",
                options->function ? " named " : "", options->function ? options->function : "",
                options->file ? " in " : "", options->file ? options->file : "");
}

static void add_table_line(Table *table, const Statistics *statistics, const ListedLine *line) {
    const Tally *total = line->row ? &line->row->total : &(const Tally){0};
    double share = statistics_share(statistics, total->weight);
    if (line->number)
        table_add(table, "%u", line->number);
    else
        table_add(table, "%s", line->row ? "?" : "…");
    table_style(table, STYLE_DIM);
    table_add(table, "%s", total->weight ? quantity_weight(statistics->profile, total->weight).text : "");
    report_add_share(table, statistics, total->weight);
    table_style(table, share >= HOT_SHARE ? STYLE_RED : STYLE_PLAIN);
    if (has_sampling_error(statistics->profile)) {
        g_autofree char *error = g_strdup_printf("%.1f", 100 * sampling_error(share, statistics->all.count));
        table_add(table, "%s", total->weight ? error : "");
        table_style(table, STYLE_DIM);
    }
    report_add_parts(table, statistics, total);
    table_add(table, "%s", line->text ? line->text : "");
    table_style(table, share >= HOT_SHARE ? STYLE_BOLD : STYLE_PLAIN);
}

static void print_listing(const Statistics *statistics, const Listing *listing, const Terminal *terminal) {
    const Row *row = listing->row;
    fputc('\n', terminal->stream);
    terminal_line(terminal, STYLE_BOLD, "%s in %s: %s total, %s self", listing->function->name,
                  listing->function->file,
                  quantity_share(statistics_share(statistics, row->total.weight)).text,
                  quantity_share(statistics_share(statistics, row->self.weight)).text);
    if (listing->note)
        terminal_line(terminal, STYLE_YELLOW, "%s", listing->note);
    g_autoptr(Table) table = table_new();
    bool is_increment = statistics->profile->mode == MODE_MEMORY && statistics->view.memory == MEMORY_KEPT;
    table_add_column(table, "Line", COLUMN_RIGHT);
    table_add_column(table, is_increment ? "Increment" : report_weight_heading(statistics), COLUMN_RIGHT);
    table_add_column(table, "Share", COLUMN_RIGHT);
    if (has_sampling_error(statistics->profile))
        table_add_column(table, "±", COLUMN_RIGHT | COLUMN_OPTIONAL);
    report_add_part_columns(table, statistics);
    table_add_column(table, "Source", COLUMN_CUT_END | COLUMN_CODE);
    for (guint i = 0; i < listing->lines->len; i++) {
        const ListedLine *line = &g_array_index(listing->lines, ListedLine, i);
        if (i > 0 && line->text && line[-1].number && line->number > line[-1].number + 1)
            add_table_line(table, statistics, &(ListedLine){0});
        add_table_line(table, statistics, line);
    }
    table_print(table, terminal);
}

bool lines_print(const Profile *profile, const LinesOptions *options, const Terminal *terminal,
                 GError **error) {
    g_auto(Listings) listings;
    if (!listings_init(&listings, profile, options, error))
        return false;
    report_print_heading(listings.functions, terminal);
    for (guint i = 0; i < listings.listings->len; i++)
        print_listing(listings.functions, &g_array_index(listings.listings, Listing, i), terminal);
    if (listings.left_out)
        terminal_line(terminal, STYLE_DIM, "\nand %u more: choose with --function, --file or --limit",
                      listings.left_out);
    else if (listings.listings->len == 0 && listings.functions->all.count)
        terminal_line(terminal, STYLE_YELLOW, "The profile names no source files.");
    return true;
}

static json_t *line_json(const Statistics *statistics, const ListedLine *line) {
    const Row *row = line->row ? line->row : &(const Row){0};
    return json_pack("{sI ss* sI sI sI sI so}", "line", (json_int_t)line->number, "source", line->text,
                     "self", row->self.count, "total", row->total.count, "self_weight", row->self.weight,
                     "total_weight", row->total.weight, "total_split",
                     report_parts_json(statistics, &row->total));
}

json_t *lines_json(const Profile *profile, const LinesOptions *options, GError **error) {
    g_auto(Listings) listings;
    if (!listings_init(&listings, profile, options, error))
        return NULL;
    json_t *functions = json_array();
    for (guint i = 0; i < listings.listings->len; i++) {
        const Listing *listing = &g_array_index(listings.listings, Listing, i);
        json_t *lines = json_array();
        for (guint j = 0; j < listing->lines->len; j++)
            json_array_append_new(lines,
                                  line_json(listings.lines, &g_array_index(listing->lines, ListedLine, j)));
        const Function *function = listing->function;
        json_array_append_new(functions,
                              json_pack("{ss ss sI sI sI ss* so}", "name", function->name, "file",
                                        function->file, "line", (json_int_t)function->first_line, "total",
                                        listing->row->total.count, "total_weight", listing->row->total.weight,
                                        "note", listing->note, "lines", lines));
    }
    json_t *report = report_json(listings.functions);
    json_object_set_new(report, "functions", functions);
    return report;
}

/* Prints headings, and the cells that several tables share. */
#include "client/views/report.h"

#include "client/terminal/quantity.h"
#include "client/views/names.h"

#include <inttypes.h>
#include <string.h>

#define MAX_GAPS_LISTED 3

static const char *const PART_HEADINGS[PART_COUNT] = {
    "Python", "Native", "Kernel", "CPU wait", "GIL wait", "Blocked", "Kept", "Transient", "Released"};
static const char *const PART_PHRASES[PART_COUNT] = {
    "Python",  "native", "kernel",    "waiting for a CPU", "waiting for the GIL",
    "blocked", "Kept",   "transient", "released"};

static bool has_part(const Profile *profile, Part part) {
    if (profile->mode == MODE_MEMORY)
        return part >= PART_KEPT;
    return part <= (profile->mode == MODE_WALL ? PART_BLOCKED : PART_KERNEL);
}

static Part weighed_part(const Statistics *statistics) {
    return PART_KEPT + statistics->view.memory % MEMORY_EVERYTHING;
}

/* Only the daemon knows of the GIL and the collector, and it always names the process. */
static bool knows_of_gil(const Statistics *statistics) {
    const Profile *profile = statistics->profile;
    for (guint i = 0; profile->mode != MODE_MEMORY && i < profile->processes->len; i++)
        if (*profile_process(profile, i)->python)
            return true;
    return false;
}

static bool has_too_few_samples(const Statistics *statistics) {
    return has_sampling_error(statistics->profile) && statistics->all.count < ENOUGH_SAMPLES;
}

/* Such as "3.21 s on CPU in 318 samples". */
static char *describe_amount(const Statistics *statistics) {
    const Profile *profile = statistics->profile;
    int64_t count = statistics->all.count;
    Quantity weight = quantity_weight(profile, statistics->all.weight);
    if (!profile->has_values)
        return g_strdup_printf("%s %s", weight.text,
                               profile->unsampled ? "in all"
                               : count == 1       ? "sample"
                                                  : "samples");
    if (profile->mode == MODE_MEMORY)
        return g_strdup_printf("%s %s", weight.text, PART_NAMES[weighed_part(statistics)]);
    const char *what = profile->mode == MODE_CPU ? "on CPU" : "of wall time";
    if (profile->unsampled)
        return g_strdup_printf("%s %s", weight.text, what);
    return g_strdup_printf("%s %s in %" PRId64 " sample%s", weight.text, what, count, count == 1 ? "" : "s");
}

static char *describe_span(Span span) {
    Quantity since = quantity_moment(span.since_us), until = quantity_moment(span.until_us);
    size_t date_length = strcspn(since.text, " ") + 1;
    bool same_day = *since.text && strncmp(since.text, until.text, date_length) == 0;
    return g_strdup_printf("%s to %s", since.text, until.text + (same_day ? date_length : 0));
}

static void print_split(const Statistics *statistics, const Terminal *terminal) {
    const Profile *profile = statistics->profile;
    g_autoptr(GString) text = g_string_new(NULL);
    for (Part part = 0; part < PART_COUNT; part++) {
        int64_t weight = statistics->all.parts[part];
        Quantity amount =
            part >= PART_KEPT ? quantity_bytes(weight) : quantity_share(statistics_share(statistics, weight));
        if (has_part(profile, part))
            g_string_append_printf(text, "%s%s %s", text->len ? ", " : "", PART_PHRASES[part], amount.text);
    }
    if (knows_of_gil(statistics))
        g_string_append_printf(
            text, "; GIL held %s, collector %s",
            quantity_share(statistics_share(statistics, statistics->gil_weight)).text,
            quantity_share(statistics_share(statistics, statistics->collector_weight)).text);
    terminal_line(terminal, STYLE_PLAIN, "%s", text->str);
}

void report_print_cautions(const Statistics *statistics, const Terminal *terminal) {
    const Profile *profile = statistics->profile;
    for (guint i = 0; i < MIN(profile->gaps->len, MAX_GAPS_LISTED); i++) {
        g_autofree char *gap = describe_span(g_array_index(profile->gaps, Span, i));
        terminal_line(terminal, STYLE_YELLOW, "Nothing was recorded from %s.", gap);
    }
    if (profile->gaps->len > MAX_GAPS_LISTED)
        terminal_line(terminal, STYLE_YELLOW, "There are %u such gaps in all.", profile->gaps->len);
    if (statistics->view.gil && !knows_of_gil(statistics) && statistics->all.count == 0)
        terminal_line(terminal, STYLE_YELLOW, "This profile does not say which samples held the GIL.");
    else if (statistics->all.count == 0 && profile->mode == MODE_CPU && !statistics->view.gil)
        terminal_line(
            terminal, STYLE_YELLOW,
            "Nothing was seen on a CPU. `smolder record PID --mode wall` shows where a process waits.");
    else if (has_too_few_samples(statistics))
        terminal_line(terminal, STYLE_YELLOW,
                      "Too few samples to conclude: take a longer time or a higher frequency.");
    if (profile->calls->len)
        terminal_line(terminal, STYLE_YELLOW,
                      "Calls were counted, so times are inflated, most for small functions.");
}

void report_print_summary(const Statistics *statistics, const char *label, const Terminal *terminal) {
    const Profile *profile = statistics->profile;
    g_autofree char *amount = describe_amount(statistics);
    g_autofree char *span = profile->span.since_us ? describe_span(profile->span) : NULL;
    g_autofree char *start = g_strconcat(label, profile->title, *profile->title ? ": " : "", amount, NULL);
    g_autofree char *whole = span ? g_strconcat(start, ", ", span, NULL) : NULL;
    bool fits = whole && (!terminal->width || terminal_text_width(whole) <= terminal->width);
    terminal_line(terminal, *label ? STYLE_PLAIN : STYLE_BOLD, "%s", fits ? whole : start);
    if (span && !fits)
        terminal_line(terminal, STYLE_DIM, "%*s%s", (int)strlen(label), "", span);
}

void report_print_heading(const Statistics *statistics, const Terminal *terminal) {
    report_print_summary(statistics, "", terminal);
    if (statistics->rows->len)
        print_split(statistics, terminal);
    report_print_cautions(statistics, terminal);
}

json_t *report_json(const Statistics *statistics) {
    const Profile *profile = statistics->profile;
    const char *unit = !profile->has_values           ? "count"
                       : profile->mode == MODE_MEMORY ? "bytes"
                                                      : "nanoseconds";
    json_t *gaps = json_array();
    for (guint i = 0; i < profile->gaps->len; i++) {
        const Span *gap = &g_array_index(profile->gaps, Span, i);
        json_array_append_new(gaps,
                              json_pack("{sI sI}", "since_us", gap->since_us, "until_us", gap->until_us));
    }
    json_t *report =
        json_pack("{ss ss sI sI ss sI sI sI so sb so}", "title", profile->title, "mode",
                  MODE_NAMES[profile->mode], "samples", statistics->all.count, "weight",
                  statistics->all.weight, "unit", unit, "period_ns", profile->period_ns, "since_us",
                  profile->span.since_us, "until_us", profile->span.until_us, "gaps", gaps, "too_few_samples",
                  has_too_few_samples(statistics), "split", report_parts_json(statistics, &statistics->all));
    if (knows_of_gil(statistics)) {
        json_object_set_new(report, "gil_share",
                            json_real(statistics_share(statistics, statistics->gil_weight)));
        json_object_set_new(report, "collector_share",
                            json_real(statistics_share(statistics, statistics->collector_weight)));
    }
    if (profile->calls->len)
        json_object_set_new(report, "times_inflated", json_true());
    return report;
}

const char *report_weight_heading(const Statistics *statistics) {
    const Profile *profile = statistics->profile;
    if (!profile->has_values)
        return profile->unsampled ? "Count" : "Samples";
    return profile->mode == MODE_MEMORY ? PART_HEADINGS[weighed_part(statistics)] : "Time";
}

/* In the order in which they are worth the room: a wall profile is about waiting. */
static const Part PART_ORDER[PART_COUNT] = {PART_BLOCKED, PART_GIL_WAIT,  PART_CPU_WAIT,
                                            PART_PYTHON,  PART_NATIVE,    PART_KERNEL,
                                            PART_KEPT,    PART_TRANSIENT, PART_RELEASED};

static bool has_column(const Statistics *statistics, Part part) {
    return statistics->all.parts[part] && part != weighed_part(statistics);
}

void report_add_part_columns(Table *table, const Statistics *statistics) {
    for (int i = 0; i < PART_COUNT; i++)
        if (has_column(statistics, PART_ORDER[i]))
            table_add_column(table, PART_HEADINGS[PART_ORDER[i]], COLUMN_RIGHT | COLUMN_OPTIONAL);
}

void report_add_parts(Table *table, const Statistics *statistics, const Tally *tally) {
    for (int i = 0; i < PART_COUNT; i++) {
        Part part = PART_ORDER[i];
        if (!has_column(statistics, part))
            continue;
        if (!tally->parts[part])
            table_add(table, "%s", "");
        else if (part >= PART_KEPT)
            table_add(table, "%s", quantity_bytes(tally->parts[part]).text);
        else
            table_add(table, "%.0f%%", 100.0 * (double)tally->parts[part] / (double)tally->weight);
    }
}

json_t *report_parts_json(const Statistics *statistics, const Tally *tally) {
    json_t *parts = json_object();
    for (Part part = 0; part < PART_COUNT; part++)
        if (has_part(statistics->profile, part))
            json_object_set_new(parts, PART_NAMES[part], json_integer(tally->parts[part]));
    return parts;
}

void report_add_share(Table *table, const Statistics *statistics, int64_t weight) {
    table_add(table, "%s", weight ? quantity_share(statistics_share(statistics, weight)).text : "");
}

void report_add_name_columns(Table *table, const Statistics *statistics) {
    if (statistics_is_grouped(statistics)) {
        table_add_column(table, statistics->grouping == GROUP_FILE ? "File" : "Package", COLUMN_CUT_START);
        return;
    }
    table_add_column(table, "Function", COLUMN_CUT_END);
    table_add_column(table, "Where", COLUMN_CUT_START);
}

void report_add_name(Table *table, const Function *function, const char *name) {
    static const Style STYLES[ORIGIN_COUNT] = {[ORIGIN_OWN] = STYLE_BOLD,
                                               [ORIGIN_NATIVE] = STYLE_CYAN,
                                               [ORIGIN_KERNEL] = STYLE_MAGENTA,
                                               [ORIGIN_MARKER] = STYLE_DIM};
    table_add(table, "%s", name);
    table_style(table, STYLES[function_origin(function)]);
}

void report_add_place(Table *table, const Function *function, uint32_t line) {
    line = line ? line : function->first_line;
    if (line && !*function->object)
        table_add(table, "%s:%u", function_place(function), line);
    else
        table_add(table, "%s", function_place(function));
    table_style(table, STYLE_DIM);
}

bool report_is_named(const Function *function, const char *wanted) {
    if (!g_str_has_suffix(function->name, wanted))
        return false;
    size_t before = strlen(function->name) - strlen(wanted);
    return before == 0 || function->name[before - 1] == '.' || function->name[before - 1] == ':';
}

int report_compare_self(const void *one, const void *other) {
    const Row *first = one, *second = other;
    int order = COMPARE(second->self.weight, first->self.weight);
    order = order ? order : COMPARE(second->self.parts[PART_TRANSIENT], first->self.parts[PART_TRANSIENT]);
    return order ? order : COMPARE(second->total.weight, first->total.weight);
}

/* Only what beats the worst of the best so far is sorted: a few rows of a million take one pass. */
guint report_sort_and_cut(GArray *array, guint limit, GCompareDataFunc compare, void *data) {
    guint count = array->len, kept = 0;
    if (!limit || limit >= count) {
        g_array_sort_with_data(array, compare, data);
        return 0;
    }
    size_t size = g_array_get_element_size(array);
    const char *worst = NULL;
    for (guint i = 0; i < count; i++) {
        const char *element = array->data + i * size;
        if (!worst || compare(element, worst, data) < 0)
            memmove(array->data + kept++ * size, element, size);
        if (kept / 2 == limit || i + 1 == count) {
            g_qsort_with_data(array->data, (gint)kept, size, compare, data);
            kept = limit;
            worst = array->data + (limit - 1) * size;
        }
    }
    g_array_set_size(array, limit);
    return count - limit;
}

bool report_passes_filter(const Statistics *statistics, const Row *row, const char *filter) {
    const Function *function = statistics_function(statistics, row->key.function);
    g_autofree char *name = statistics_group_name(function, statistics->grouping);
    return strcasestr(name, filter) || strcasestr(function->file, filter) ||
           strcasestr(function->object, filter);
}

json_t *report_function_json(const Statistics *statistics, const Function *function, uint32_t line) {
    g_autofree char *name = statistics_group_name(function, statistics->grouping);
    line = statistics_is_grouped(statistics) ? 0 : line ? line : function->first_line;
    return json_pack("{ss ss ss sI ss ss}", "name", name, "file",
                     statistics->grouping == GROUP_PACKAGE ? "" : function->file, "object", function->object,
                     "line", (json_int_t)line, "kind", KIND_NAMES[function->kind], "origin",
                     ORIGIN_NAMES[function_origin(function)]);
}

/* Prints what `time` and `timeit` would say of a command's runs. */
#include "client/live/timings.h"

#include "client/live/child.h"
#include "client/terminal/quantity.h"
#include "client/terminal/table.h"

#include <math.h>

typedef struct {
    const char *label, *key;
    size_t offset;
    Quantity (*format)(int64_t);
} Measure;

static const Measure MEASURES[] = {
    {"real", "real_ns", offsetof(Usage, real_ns), quantity_duration},
    {"user", "user_ns", offsetof(Usage, user_ns), quantity_duration},
    {"system", "system_ns", offsetof(Usage, system_ns), quantity_duration},
    {"peak memory", "peak_bytes", offsetof(Usage, peak_bytes), quantity_bytes},
};

static int64_t value_of(const GArray *usages, guint run, const Measure *measure) {
    return G_STRUCT_MEMBER(int64_t, &g_array_index(usages, Usage, run), measure->offset);
}

static int compare_values(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void add_row(Table *table, const GArray *usages, const Measure *measure) {
    guint count = usages->len;
    g_autofree int64_t *values = g_new(int64_t, count);
    double mean = 0, squares = 0;
    for (guint run = 0; run < count; run++) {
        values[run] = value_of(usages, run, measure);
        mean += (double)values[run] / count;
    }
    for (guint run = 0; run < count; run++)
        squares += pow(values[run] - mean, 2);
    qsort(values, count, sizeof *values, compare_values);
    table_add(table, "%s", measure->label);
    table_add(table, "%s", measure->format(values[0]).text);
    table_add(table, "%s", measure->format((values[(count - 1) / 2] + values[count / 2]) / 2).text);
    table_add(table, "%s", measure->format(values[count - 1]).text);
    table_add(table, "%s", measure->format(llround(sqrt(squares / (count - 1)))).text);
}

void timings_print(const GArray *usages, const Terminal *terminal) {
    if (usages->len == 1) {
        g_autoptr(GString) line = g_string_new(NULL);
        for (size_t i = 0; i < G_N_ELEMENTS(MEASURES); i++)
            g_string_append_printf(line, "%s%s %s", i ? "   " : "", MEASURES[i].label,
                                   MEASURES[i].format(value_of(usages, 0, &MEASURES[i])).text);
        terminal_line(terminal, STYLE_BOLD, "%s", line->str);
        return;
    }
    g_autofree char *runs = g_strdup_printf("%u RUNS", usages->len);
    g_autoptr(Table) table = table_new();
    table_add_column(table, runs, COLUMN_LEFT);
    const char *const headings[] = {"MINIMUM", "MEDIAN", "MAXIMUM", "STD DEV"};
    for (size_t i = 0; i < G_N_ELEMENTS(headings); i++)
        table_add_column(table, headings[i], COLUMN_RIGHT);
    for (size_t i = 0; i < G_N_ELEMENTS(MEASURES); i++)
        add_row(table, usages, &MEASURES[i]);
    table_print(table, terminal);
}

json_t *timings_json(const GArray *usages) {
    json_t *runs = json_array();
    for (guint run = 0; run < usages->len; run++) {
        json_t *fields = json_object();
        for (size_t i = 0; i < G_N_ELEMENTS(MEASURES); i++)
            json_object_set_new(fields, MEASURES[i].key, json_integer(value_of(usages, run, &MEASURES[i])));
        json_array_append_new(runs, fields);
    }
    return runs;
}

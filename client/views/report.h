/* What the tables of `top`, `lines` and `diff` have in common. */
#pragma once

#include "client/terminal/table.h"
#include "client/views/statistics.h"

/* What was profiled and how much, where its weight went, and how far to trust it. */
void report_print_heading(const Statistics *statistics, const Terminal *terminal);
/* Its first line, and its last ones. */
void report_print_summary(const Statistics *statistics, const char *label, const Terminal *terminal);
void report_print_cautions(const Statistics *statistics, const Terminal *terminal);
/* The heading's facts as a new object. */
json_t *report_json(const Statistics *statistics);

const char *report_weight_heading(const Statistics *statistics);

/* A column for each part that has anything, other than the one that is the weight. */
void report_add_part_columns(Table *table, const Statistics *statistics);
void report_add_parts(Table *table, const Statistics *statistics, const Tally *tally);
json_t *report_parts_json(const Statistics *statistics, const Tally *tally);

/* A cell with a share of all, or empty for none. */
void report_add_share(Table *table, const Statistics *statistics, int64_t weight);
/* Function and place, or file or package. */
void report_add_name_columns(Table *table, const Statistics *statistics);
/* A cell with the function's name, in the colour of its origin. */
void report_add_name(Table *table, const Function *function, const char *name);
/* A cell with its place; a `line` of 0 stands for its first. */
void report_add_place(Table *table, const Function *function, uint32_t line);

/* A new object that names a row's function, file or package. */
json_t *report_function_json(const Statistics *statistics, const Function *function, uint32_t line);

/* Whether the row's name, file or library contains `filter`, in any case. */
bool report_passes_filter(const Statistics *statistics, const Row *row, const char *filter);
/* Whether `wanted` is the function's name, or its last part. */
bool report_is_named(const Function *function, const char *wanted);
/* Heaviest first, for g_array_sort on rows. */
int report_compare_self(const void *one, const void *other);
/* Keeps the first `limit` elements of a stable sort, or all if that is 0. Returns how many it left out. The
 * elements must own nothing. */
guint report_sort_and_cut(GArray *array, guint limit, GCompareDataFunc compare, void *data);

/* The rows of `top`, chosen and in order, for its table and its JSON. */
#pragma once

#include "client/views/top.h"

typedef struct {
    const char *key, *heading; /* In the JSON, and above the table (or NULL). */
    const Statistics *statistics;
    GArray *rows; /* Row */
    guint left_out;
} TopSection;

typedef struct {
    Statistics *statistics, *calls;
    TopSection sections[3];
    guint section_count;
} TopRows;

TopRows top_rows(const Profile *profile, const TopOptions *options);
void top_rows_clear(TopRows *rows);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TopRows, top_rows_clear)

/* The most that the program would speed up if the row cost nothing, by Amdahl's law; infinite if it is all.
 */
double top_gain(const Statistics *statistics, const Row *row);

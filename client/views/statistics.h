/* Adds a profile up by function, line, call, file or package. */
#pragma once

#include "client/views/view.h"

/* Where a sample's weight went. Each sample is in exactly one part. */
typedef enum {
    PART_PYTHON, /* The interpreter, with its built-in types and functions. */
    PART_NATIVE, /* Extensions and libraries. */
    PART_KERNEL,
    PART_CPU_WAIT,
    PART_GIL_WAIT,
    PART_BLOCKED,
    PART_KEPT,
    PART_TRANSIENT,
    PART_RELEASED,
    PART_COUNT,
} Part;
static const char *const PART_NAMES[PART_COUNT] = {"python",  "native", "kernel",    "cpu_wait", "gil_wait",
                                                   "blocked", "kept",   "transient", "released"};

/* Of a memory profile, `count` and `weight` hold what the view chose, and `parts` hold everything. */
typedef struct {
    int64_t count, weight;
    int64_t parts[PART_COUNT];
} Tally;

typedef enum {
    GROUP_FUNCTION,
    GROUP_LINE,
    GROUP_CALL, /* A function with one of its callers. */
    GROUP_FILE,
    GROUP_PACKAGE,
    GROUP_OWN_LINE, /* As GROUP_LINE, with all that is not own code charged to the line that called it. */
} Grouping;

#define NO_FUNCTION UINT32_MAX

typedef struct {
    uint32_t function; /* Or one of the group's; NO_FUNCTION for samples of which the view shows no frame. */
    uint32_t line;     /* For GROUP_LINE. */
    uint32_t caller;   /* For GROUP_CALL; else, and at the root, NO_CALLER. */
    uint32_t context;  /* For a view by thread, one of that thread's; else 0. */
} RowKey;

typedef struct {
    RowKey key;
    Tally self, total; /* Recursion counts once. */
    int64_t calls, primitive_calls;
    uint32_t process; /* One that was sampled here. */
} Row;

typedef struct {
    const Profile *profile; /* Borrowed. */
    View view;
    Grouping grouping;
    bool has_calls;
    Tally all;
    int64_t gil_weight, collector_weight;
    /* Row, in no order. Their `self` adds up to `all`. Unless the view has all frames, a Python function's
     * self includes the native and kernel code that it calls, and only stacks without Python give other rows.
     */
    GArray *rows;
    /* Row: in a mixed view, that native and kernel code. */
    GArray *native_rows;
} Statistics;

/* `profile` has every frame: do not apply the view first. */
Statistics *statistics_new(const Profile *profile, const View *view, Grouping grouping);
void statistics_free(Statistics *statistics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Statistics, statistics_free)

/* The row's function, or a marker for NO_FUNCTION. */
const Function *statistics_function(const Statistics *statistics, uint32_t function);
static inline bool statistics_is_grouped(const Statistics *statistics) {
    return statistics->grouping == GROUP_FILE || statistics->grouping == GROUP_PACKAGE;
}

/* The function's name, file or package. */
char *statistics_group_name(const Function *function, Grouping grouping);
/* A weight as a share of all, from 0 to 1. */
double statistics_share(const Statistics *statistics, int64_t weight);

/* False for memory, which is accounted rather than sampled, and where the number of samples is unknown. */
bool has_sampling_error(const Profile *profile);
/* How far the true share may lie from `share` of `samples`, with 95% confidence: half of Wilson's interval.
 */
double sampling_error(double share, int64_t samples);
/* The same for a tally's weight, taking its count as a Poisson variable. */
double weight_error(const Tally *tally);
/* Below this, shares are too rough to conclude from. */
#define ENOUGH_SAMPLES 100

/* What a flame graph shows: the widest stacks of one profile, or of two, with their headings. */
#pragma once

#include "client/views/view.h"
#include "include/errors.h"

#define MAX_SERIES 2
/* Stands for those of a frame's children that did not fit in the graph. */
#define NAME_NARROWER "[narrower frames]"

typedef struct {
    const char *name;
    bool shown; /* Counts towards the widths, until the reader chooses otherwise. */
    Span span;
    int64_t watched_us; /* The span without its gaps. */
} Series;

typedef struct {
    const Function *function;
    uint32_t line; /* The line being run, or 0. */
    const char *place;
    int paint; /* See palette.h. */
} GraphFrame;

typedef struct {
    int64_t weight, count;
} Amount;

static inline void amount_add(Amount *sum, Amount amount) {
    sum->weight += amount.weight;
    sum->count += amount.count;
}

typedef struct {
    uint32_t parent; /* Always a lower index. */
    uint32_t frame;
} GraphNode;

typedef struct {
    Profile *profile; /* Holds the functions, the mode and the unit. */
    char *title, *summary, *when;
    bool is_comparison; /* The series are before and after. Else a second one is memory that was freed. */
    bool root_at_bottom;
    bool names_files; /* The data has whole paths. Off for files, which get passed around. */
    int series_count;
    Series series[MAX_SERIES];
    GArray *frames;          /* GraphFrame, in the order in which siblings are drawn. */
    GArray *nodes;           /* GraphNode; the first is the root. */
    Amount *own[MAX_SERIES]; /* For each node, without its children. */
    GStringChunk *places;
} Graph;

/* The graph of `profile`, or if `before` is not NULL of the change from that to `profile`. Both have every
 * frame. It has at most `max_nodes` nodes, and then one NAME_NARROWER for each that lost children. */
Graph *graph_new(const Profile *before, const Profile *profile, const View *view, uint32_t max_nodes,
                 GError **error);
void graph_free(Graph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Graph, graph_free)

static inline const GraphNode *graph_node(const Graph *graph, uint32_t index) {
    return &g_array_index(graph->nodes, GraphNode, index);
}

static inline const GraphFrame *graph_frame(const Graph *graph, uint32_t index) {
    return &g_array_index(graph->frames, GraphFrame, index);
}

/* Makes a flame graph's stacks from profiles: applies the view, joins the series and keeps the widest. */
#include "client/flame/graph.h"

#include "client/flame/headings.h"
#include "client/flame/palette.h"
#include "client/index.h"
#include "client/views/matching.h"

#include <stdio.h>
#include <stdlib.h>

/* The frames that no profile has. */
static const Function ROOT = {.kind = KIND_MARKER, .name = "all", .file = "", .object = ""};
static const Function NARROWER = {.kind = KIND_MARKER, .name = NAME_NARROWER, .file = "", .object = ""};
#define ROOT_FUNCTION UINT32_MAX
#define NARROWER_FUNCTION (UINT32_MAX - 1)

/* Appends the stacks of `from`. With a `later` profile, a function that has moved becomes its match there. */
static void add_series(Profile *into, const Profile *from, const Profile *later) {
    g_autofree uint32_t *matches = later ? match_functions(from, later) : NULL;
    g_autofree uint32_t *functions = g_new(uint32_t, from->functions->len);
    for (guint i = 0; i < from->functions->len; i++) {
        bool matched = later && matches[i] != NO_MATCH;
        functions[i] = profile_add_function(into, matched ? profile_function(later, matches[i])
                                                          : profile_function(from, i));
    }
    g_autofree uint32_t *nodes = g_new0(uint32_t, from->nodes->len);
    for (guint i = 1; i < from->nodes->len; i++) {
        const Node *node = profile_node(from, i);
        Frame frame = {functions[node->frame.function], node->frame.line};
        nodes[i] = profile_add_node(into, nodes[node->parent], frame);
    }
    for (guint i = 0; i < from->samples->len; i++) {
        const ProfileSample *sample = profile_sample(from, i);
        profile_add_sample(into, &(ProfileSample){nodes[sample->node], 0, sample->count, sample->value});
    }
}

/* One profile with the samples of `first`, then those of `second`. */
static Profile *join(const Profile *first, const Profile *second, bool are_two_runs) {
    Profile *joined = profile_new(second->mode);
    joined->has_values = first->has_values && second->has_values;
    joined->unsampled = first->unsampled || second->unsampled;
    add_series(joined, first, are_two_runs ? second : NULL);
    add_series(joined, second, NULL);
    return joined;
}

static Series series_of(const Profile *profile, const char *name, bool shown) {
    return (Series){name, shown, profile->span, profile_watched_us(profile)};
}

/* Sets the graph's profile and series. Returns how many of the samples belong to the first series. */
static guint choose_series(Graph *graph, const Profile *before, const Profile *profile, const View *view) {
    View first_view = *view, second_view = *view;
    if (before) {
        first_view.merge = second_view.merge = true; /* PIDs differ from run to run. */
        graph->series[0] = series_of(before, "Before", true);
        graph->series[1] = series_of(profile, "After", true);
    } else if (profile->mode == MODE_MEMORY && view->memory != MEMORY_RELEASED) {
        graph->series[0] = series_of(profile, "Kept", view->memory != MEMORY_TRANSIENT);
        graph->series[1] = series_of(profile, "Freed again", view->memory != MEMORY_KEPT);
        first_view.memory = MEMORY_KEPT;
        second_view.memory = MEMORY_TRANSIENT;
    } else {
        graph->series[0] = series_of(profile, profile->mode == MODE_MEMORY ? "Released" : "Total", true);
        graph->series_count = 1;
        graph->profile = view_apply(profile, view);
        return graph->profile->samples->len;
    }
    g_autoptr(Profile) first = view_apply(before ? before : profile, &first_view);
    g_autoptr(Profile) second = view_apply(profile, &second_view);
    graph->series_count = 2;
    graph->profile = join(first, second, before != NULL);
    return first->samples->len;
}

/* For each node, its share of its series, or the sum of both shares: a small series keeps its detail. Shares
 * only decide what stays in the graph, so floats will do, at half the memory. */
static float *node_shares(const Profile *profile, guint first_count, GError **error) {
    int64_t totals[MAX_SERIES] = {0}, weight_sum = 0, count_sum = 0;
    for (guint i = 0; i < profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(profile, i);
        int64_t weight = profile_weight(profile, sample);
        if (weight < 0 || sample->count < 0 || __builtin_add_overflow(weight_sum, weight, &weight_sum) ||
            __builtin_add_overflow(count_sum, sample->count, &count_sum)) {
            (void)fail(error, ERROR_FAILED, "a flame graph cannot show values below 0 or a sum above 2^63");
            return NULL;
        }
        totals[i >= first_count] += weight;
    }
    float *shares = g_new0(float, profile->nodes->len);
    for (guint i = 0; i < profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(profile, i);
        shares[sample->node] +=
            (float)profile_weight(profile, sample) / (float)MAX(totals[i >= first_count], 1);
    }
    for (guint node = profile->nodes->len - 1; node > ROOT_NODE; node--)
        shares[profile_node(profile, node)->parent] += shares[node];
    return shares;
}

/* The bits of a positive float grow with its value, so the first of them pick a bucket on a log scale. */
#define BUCKET_SHIFT 20
#define BUCKET_COUNT (1 << (31 - BUCKET_SHIFT))
static uint32_t bucket_of(float share) {
    uint32_t bits;
    memcpy(&bits, &share, sizeof bits);
    return bits >> BUCKET_SHIFT;
}

/* What is wide enough to see without zooming always stays, however deep the stacks are. */
#define VISIBLE_SHARE (1.0f / 2048)

static uint32_t lowest_bucket_kept(const float *shares, guint count, uint32_t max_nodes) {
    guint sizes[BUCKET_COUNT] = {0};
    for (guint node = 0; node < count; node++)
        sizes[bucket_of(shares[node])]++;
    uint32_t lowest = BUCKET_COUNT;
    for (guint kept = 0; lowest > 1 && kept + sizes[lowest - 1] <= max_nodes;)
        kept += sizes[--lowest];
    return MIN(lowest, bucket_of(VISIBLE_SHARE));
}

typedef struct {
    Graph *graph;
    GArray *frames; /* Frame, numbered as the graph's nodes number them until they are sorted. */
    Index frame_index;
    uint32_t *last_frames; /* For each function, plus one: saves nearly every look-up. */
    uint32_t node_count;
} Builder;

static inline uint32_t number_frame(Builder *builder, Frame frame) {
    uint32_t none = 0,
             *last = frame.function < NARROWER_FUNCTION ? &builder->last_frames[frame.function] : &none;
    if (!*last || g_array_index(builder->frames, Frame, *last - 1).line != frame.line)
        *last = index_intern(&builder->frame_index, builder->frames, &frame, sizeof frame) + 1;
    return *last - 1;
}

static inline uint32_t add_node(Builder *builder, uint32_t parent, Frame frame) {
    g_array_index(builder->graph->nodes, GraphNode, builder->node_count) =
        (GraphNode){parent, number_frame(builder, frame)};
    return builder->node_count++;
}

/* Returns the graph's node for each of the profile's. */
static uint32_t *keep_widest(Builder *builder, const float *shares, uint32_t max_nodes) {
    const Profile *profile = builder->graph->profile;
    guint count = profile->nodes->len;
    uint32_t lowest = lowest_bucket_kept(shares, count, max_nodes);
    uint32_t *places = g_new(uint32_t, count);
    g_array_set_size(builder->graph->nodes, count); /* At most; what stays unused is never touched. */
    places[ROOT_NODE] = add_node(builder, ROOT_NODE, (Frame){.function = ROOT_FUNCTION});
    g_autoptr(GArray) narrower = g_array_new(FALSE, TRUE, sizeof(uint32_t)); /* For each of the graph's. */
    for (guint i = 1; i < count; i++) {
        const Node *node = profile_node(profile, i);
        uint32_t parent = places[node->parent];
        if (bucket_of(shares[i]) >= lowest) {
            places[i] = add_node(builder, parent, node->frame);
        } else if (shares[i] == 0 ||
                   (node->parent != ROOT_NODE && bucket_of(shares[node->parent]) < lowest)) {
            places[i] = parent;
        } else {
            uint32_t *marker = number_at(narrower, parent);
            if (!*marker)
                *marker = add_node(builder, parent, (Frame){.function = NARROWER_FUNCTION});
            places[i] = *marker;
        }
    }
    g_array_set_size(builder->graph->nodes, builder->node_count);
    return places;
}

static void add_amounts(Graph *graph, const uint32_t *places, guint first_count) {
    for (int series = 0; series < graph->series_count; series++)
        graph->own[series] = g_new0(Amount, graph->nodes->len);
    for (guint i = 0; i < graph->profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(graph->profile, i);
        amount_add(&graph->own[i >= first_count][places[sample->node]],
                   (Amount){profile_weight(graph->profile, sample), sample->count});
    }
}

static GraphFrame describe_frame(Graph *graph, Frame frame) {
    const Function *function = frame.function == ROOT_FUNCTION ? &ROOT
                               : frame.function == NARROWER_FUNCTION
                                   ? &NARROWER
                                   : profile_function(graph->profile, frame.function);
    const char *place = function_place(function);
    uint32_t line = frame.line ? frame.line : function->first_line;
    if (line && *place && function->kind == KIND_PYTHON) {
        g_autofree char *with_line = g_strdup_printf("%s:%u", place, line);
        place = g_string_chunk_insert(graph->places, with_line);
    }
    return (GraphFrame){function, frame.line, place, paint_index(function)};
}

/* By name, so that a frame is in the same place in every graph of a program. */
static int compare_frames(const void *left_index, const void *right_index, void *frames) {
    const GraphFrame *left = (GraphFrame *)frames + *(const uint32_t *)left_index;
    const GraphFrame *right = (GraphFrame *)frames + *(const uint32_t *)right_index;
    int order = strcmp(left->function->name, right->function->name);
    return order ? order : strverscmp(left->place, right->place);
}

static void add_sorted_frames(Graph *graph, const GArray *frames) {
    g_autofree GraphFrame *described = g_new(GraphFrame, frames->len);
    g_autofree uint32_t *order = g_new(uint32_t, frames->len);
    for (guint i = 0; i < frames->len; i++) {
        described[i] = describe_frame(graph, g_array_index(frames, Frame, i));
        order[i] = i;
    }
    qsort_r(order, frames->len, sizeof *order, compare_frames, described);
    g_autofree uint32_t *ranks = g_new(uint32_t, frames->len);
    for (guint rank = 0; rank < frames->len; rank++) {
        g_array_append_val(graph->frames, described[order[rank]]);
        ranks[order[rank]] = rank;
    }
    for (guint node = 0; node < graph->nodes->len; node++)
        g_array_index(graph->nodes, GraphNode, node).frame = ranks[graph_node(graph, node)->frame];
}

Graph *graph_new(const Profile *before, const Profile *profile, const View *view, uint32_t max_nodes,
                 GError **error) {
    g_autoptr(Graph) graph = g_new(Graph, 1);
    *graph = (Graph){.is_comparison = before != NULL,
                     .root_at_bottom = view->root_at_bottom,
                     .frames = g_array_new(FALSE, FALSE, sizeof(GraphFrame)),
                     .nodes = g_array_new(FALSE, FALSE, sizeof(GraphNode)),
                     .places = g_string_chunk_new(BUFSIZ)};
    guint first_count = choose_series(graph, before, profile, view);
    g_autofree float *shares = node_shares(graph->profile, first_count, error);
    if (!shares)
        return NULL;
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(Frame));
    Builder builder = {
        .graph = graph, .frames = frames, .last_frames = g_new0(uint32_t, graph->profile->functions->len)};
    g_autofree uint32_t *places = keep_widest(&builder, shares, max_nodes);
    index_clear(&builder.frame_index);
    g_free(builder.last_frames);
    add_amounts(graph, places, first_count);
    add_sorted_frames(graph, frames);
    graph_add_headings(graph, before, profile);
    return g_steal_pointer(&graph);
}

void graph_free(Graph *graph) {
    profile_free(graph->profile);
    g_free(graph->title);
    g_free(graph->summary);
    g_free(graph->when);
    g_array_unref(graph->frames);
    g_array_unref(graph->nodes);
    for (int series = 0; series < MAX_SERIES; series++)
        g_free(graph->own[series]);
    g_string_chunk_free(graph->places);
    g_free(graph);
}

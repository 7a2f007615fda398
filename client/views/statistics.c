/* Walks each sample's stack once, and adds it to the rows that it passes. */
#include "client/views/statistics.h"

#include "client/index.h"
#include "client/views/hiding.h"
#include "client/views/names.h"

#include <math.h>

#define Z_95 1.96

/* What the walk needs to know of a function, in one cache line. */
typedef struct {
    uint32_t group;       /* The function that stands for its group. */
    uint32_t last_row[2]; /* In each table, plus one: saves nearly every look-up. */
    bool python, own;
} FunctionFacts;

typedef struct {
    GArray *rows;
    GArray *last_samples; /* For each row, the last sample in its total, plus one. */
    Index index;
} RowTable;

enum {
    MAIN_TABLE,
    NATIVE_TABLE
};

typedef struct {
    const Statistics *statistics;
    FunctionFacts *functions;
    bool *shown;
    guint8 *parts;      /* For each node, the Part of a thread that runs there. */
    bool *under_python; /* For each node, whether its stack has a Python frame. */
    uint32_t *threads;  /* For each context, one that stands for its thread. */
    RowTable tables[2];
} Walk;

/* One sample, as it is added to rows. */
typedef struct {
    uint32_t number, thread, process;
    Part part;
    int64_t count, weight, part_weight;
} Share;

static FunctionFacts *describe_functions(const Profile *profile, Grouping grouping) {
    FunctionFacts *facts = g_new0(FunctionFacts, profile->functions->len);
    g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < profile->functions->len; i++) {
        const Function *function = profile_function(profile, i);
        facts[i].group = i;
        facts[i].python = stands_for_python(function);
        facts[i].own = grouping == GROUP_OWN_LINE && function_origin(function) == ORIGIN_OWN;
        if (grouping != GROUP_FILE && grouping != GROUP_PACKAGE)
            continue;
        char *name = statistics_group_name(function, grouping);
        gpointer first;
        if (g_hash_table_lookup_extended(groups, name, NULL, &first))
            facts[i].group = GPOINTER_TO_UINT(first);
        g_hash_table_insert(groups, name, GUINT_TO_POINTER(facts[i].group));
    }
    return facts;
}

char *statistics_group_name(const Function *function, Grouping grouping) {
    if (grouping == GROUP_FILE && *function->file)
        return g_strdup(function->file);
    return grouping == GROUP_FILE || grouping == GROUP_PACKAGE ? function_package(function)
                                                               : g_strdup(function->name);
}

static void describe_nodes(Walk *walk, const Profile *profile) {
    walk->parts = g_malloc0(profile->nodes->len);
    walk->under_python = g_new0(bool, profile->nodes->len);
    for (guint i = 1; i < profile->nodes->len; i++) {
        const Node *node = profile_node(profile, i);
        FunctionKind kind = profile_function(profile, node->frame.function)->kind;
        bool python = walk->functions[node->frame.function].python;
        walk->under_python[i] = python || walk->under_python[node->parent];
        /* The interpreter's functions work for whoever called them, be it Python or an extension. */
        bool starts_interpreter = kind == KIND_INTERPRETER && !walk->under_python[i];
        walk->parts[i] = python || starts_interpreter ? PART_PYTHON
                         : kind == KIND_KERNEL        ? PART_KERNEL
                         : kind == KIND_NATIVE        ? PART_NATIVE
                                                      : walk->parts[node->parent];
    }
}

static uint32_t *describe_threads(const Profile *profile) {
    uint32_t *threads = g_new(uint32_t, profile->contexts->len);
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(SampleContext));
    g_autofree uint32_t *first_contexts = g_new(uint32_t, profile->contexts->len);
    g_auto(Index) index = {0};
    for (guint i = 0; i < profile->contexts->len; i++) {
        const SampleContext *context = profile_context(profile, i);
        SampleContext key = {.process = context->process,
                             .thread_id = context->thread_id,
                             .thread_name = context->thread_name};
        guint known = keys->len, thread = index_intern(&index, keys, &key, sizeof key);
        if (thread == known)
            first_contexts[thread] = i;
        threads[i] = first_contexts[thread];
    }
    return threads;
}

static Part part_of(const Walk *walk, const ProfileSample *sample, const SampleContext *context) {
    if (walk->statistics->profile->mode == MODE_MEMORY)
        return PART_KEPT + view_memory_of(context);
    switch (context->state) {
    case STATE_RUNNING:
        return walk->parts[sample->node];
    case STATE_WAITING_FOR_CPU:
        return PART_CPU_WAIT;
    case STATE_WAITING_FOR_GIL:
        return PART_GIL_WAIT;
    default:
        return PART_BLOCKED;
    }
}

static bool row_has_key(const void *row, const void *key, G_GNUC_UNUSED size_t size) {
    return memcmp(&((const Row *)row)->key, key, sizeof(RowKey)) == 0;
}

static uint32_t find_row(Walk *walk, int which, const RowKey *key, uint32_t process) {
    RowTable *table = &walk->tables[which];
    uint32_t none = 0,
             *last = key->function == NO_FUNCTION ? &none : &walk->functions[key->function].last_row[which];
    if (*last && row_has_key(&g_array_index(table->rows, Row, *last - 1), key, 0))
        return *last - 1;
    uint32_t row = index_find(&table->index, table->rows, sizeof(Row),
                              (uint32_t)XXH3_64bits(key, sizeof *key), row_has_key, key);
    if (row == table->rows->len) {
        g_array_append_vals(table->rows, &(Row){.key = *key, .process = process}, 1);
        g_array_set_size(table->last_samples, table->rows->len);
    }
    *last = row + 1;
    return row;
}

static void add_to_tally(Tally *tally, const Share *share) {
    tally->count += share->count;
    tally->weight += share->weight;
    tally->parts[share->part] += share->part_weight;
}

static void add_to_row(Walk *walk, int which, const RowKey *key, const Share *share, bool is_self) {
    uint32_t number = find_row(walk, which, key, share->process);
    Row *row = &g_array_index(walk->tables[which].rows, Row, number);
    uint32_t *last_sample = &g_array_index(walk->tables[which].last_samples, uint32_t, number);
    if (is_self)
        add_to_tally(&row->self, share);
    if (*last_sample != share->number + 1)
        add_to_tally(&row->total, share);
    *last_sample = share->number + 1;
}

static uint32_t caller_of(const Walk *walk, const Node *node, bool python_only) {
    for (uint32_t at = node->parent; at != ROOT_NODE; at = node->parent) {
        node = profile_node(walk->statistics->profile, at);
        if (walk->shown[at] && (!python_only || walk->functions[node->frame.function].python))
            return node->frame.function;
    }
    return NO_CALLER;
}

static void add_stack(Walk *walk, uint32_t leaf, const Share *share) {
    const Statistics *statistics = walk->statistics;
    Grouping grouping = statistics->grouping;
    bool python_leads = statistics->view.frames != FRAMES_ALL && walk->under_python[leaf];
    bool is_leaf = true, charged = false;
    const Node *node;
    for (uint32_t at = leaf; at != ROOT_NODE; at = node->parent) {
        node = profile_node(statistics->profile, at);
        const FunctionFacts *function = &walk->functions[node->frame.function];
        if (!walk->shown[at] || (grouping == GROUP_OWN_LINE && !function->own))
            continue;
        bool is_main = function->python || !python_leads;
        RowKey key = {
            .function = function->group,
            .line = grouping == GROUP_LINE || grouping == GROUP_OWN_LINE ? node->frame.line : 0,
            .caller = grouping == GROUP_CALL ? caller_of(walk, node, python_leads && is_main) : NO_CALLER,
            .context = share->thread,
        };
        add_to_row(walk, is_main ? MAIN_TABLE : NATIVE_TABLE, &key, share, is_main ? !charged : is_leaf);
        charged |= is_main;
        is_leaf = false;
    }
    if (!charged)
        add_to_row(walk, MAIN_TABLE, &(RowKey){NO_FUNCTION, 0, NO_CALLER, share->thread}, share, true);
}

static void add_samples(Statistics *statistics, Walk *walk) {
    const Profile *profile = statistics->profile;
    View any_memory = statistics->view;
    any_memory.memory = MEMORY_EVERYTHING;
    for (guint i = 0; i < profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(profile, i);
        const SampleContext *context = profile_context(profile, sample->context);
        if (!view_includes(&any_memory, profile, context))
            continue;
        bool chosen = view_includes(&statistics->view, profile, context);
        Share share = {
            .number = i,
            .thread = walk->threads ? walk->threads[sample->context] : 0,
            .process = context->process,
            .part = part_of(walk, sample, context),
            .count = chosen ? sample->count : 0,
            .weight = chosen ? profile_weight(profile, sample) : 0,
            .part_weight = profile_weight(profile, sample),
        };
        add_to_tally(&statistics->all, &share);
        statistics->gil_weight += context->flags & SAMPLE_HOLDS_GIL ? share.weight : 0;
        statistics->collector_weight += context->flags & SAMPLE_COLLECTING ? share.weight : 0;
        add_stack(walk, sample->node, &share);
    }
}

static void add_calls(const Statistics *statistics, Walk *walk) {
    const GArray *calls = statistics->profile->calls;
    for (guint i = 0; i < calls->len; i++) {
        const CallCount *count = &g_array_index(calls, CallCount, i);
        const FunctionFacts *function = &walk->functions[count->function];
        if (!function->python && statistics->view.frames == FRAMES_PYTHON)
            continue;
        int which = function->python || statistics->view.frames == FRAMES_ALL ? MAIN_TABLE : NATIVE_TABLE;
        RowKey key = {function->group, 0, statistics->grouping == GROUP_CALL ? count->caller : NO_CALLER, 0};
        uint32_t number = find_row(walk, which, &key, 0);
        Row *row = &g_array_index(walk->tables[which].rows, Row, number);
        row->calls += count->calls;
        row->primitive_calls += count->primitive_calls;
    }
}

Statistics *statistics_new(const Profile *profile, const View *view, Grouping grouping) {
    Statistics *statistics = g_new(Statistics, 1);
    *statistics = (Statistics){
        .profile = profile,
        .view = *view,
        .grouping = grouping,
        .rows = g_array_new(FALSE, FALSE, sizeof(Row)),
        .native_rows = g_array_new(FALSE, FALSE, sizeof(Row)),
        /* Calls are counted neither by line nor by thread. */
        .has_calls =
            profile->calls->len && !view->by_thread && grouping != GROUP_LINE && grouping != GROUP_OWN_LINE,
    };
    Walk walk = {
        .statistics = statistics,
        .functions = describe_functions(profile, grouping),
        .shown = hiding_shown_nodes(profile, view->frames),
        .threads = view->by_thread ? describe_threads(profile) : NULL,
        .tables = {{.rows = statistics->rows}, {.rows = statistics->native_rows}},
    };
    describe_nodes(&walk, profile);
    for (size_t i = 0; i < G_N_ELEMENTS(walk.tables); i++)
        walk.tables[i].last_samples = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    add_samples(statistics, &walk);
    if (statistics->has_calls)
        add_calls(statistics, &walk);

    for (size_t i = 0; i < G_N_ELEMENTS(walk.tables); i++) {
        g_array_unref(walk.tables[i].last_samples);
        index_clear(&walk.tables[i].index);
    }
    g_free(walk.functions);
    g_free(walk.shown);
    g_free(walk.parts);
    g_free(walk.under_python);
    g_free(walk.threads);
    return statistics;
}

void statistics_free(Statistics *statistics) {
    g_array_unref(statistics->rows);
    g_array_unref(statistics->native_rows);
    g_free(statistics);
}

const Function *statistics_function(const Statistics *statistics, uint32_t function) {
    static const Function NONE = {KIND_MARKER, 0, NAME_NO_PYTHON, "", ""};
    return function == NO_FUNCTION ? &NONE : profile_function(statistics->profile, function);
}

double statistics_share(const Statistics *statistics, int64_t weight) {
    return statistics->all.weight ? (double)weight / (double)statistics->all.weight : 0;
}

bool has_sampling_error(const Profile *profile) {
    return profile->mode != MODE_MEMORY && !profile->unsampled;
}

double sampling_error(double share, int64_t samples) {
    double count = (double)samples, z_squared = Z_95 * Z_95;
    return Z_95 * sqrt(count * share * (1 - share) + z_squared / 4) / (count + z_squared);
}

double weight_error(const Tally *tally) {
    return tally->count ? Z_95 * (double)tally->weight / sqrt((double)tally->count) : 0;
}

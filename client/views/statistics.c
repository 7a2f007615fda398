/* Tours the samples depth first. A row's total is what the running sum gains while the row is on the path. */
#include "client/views/statistics.h"

#include "client/index.h"
#include "client/views/hiding.h"
#include "client/views/names.h"
#include "client/views/tour.h"

/* What the walk needs to know of a function, in one cache line. */
typedef struct {
    uint32_t group;       /* The function that stands for its group. */
    uint32_t last_row[2]; /* In each table, plus one: saves nearly every look-up. */
    bool python, own;
} FunctionFacts;

typedef struct {
    GArray *rows;
    GArray *times_on_path; /* uint32_t, for each row: more than one in recursion. */
    Index index;
} RowTable;

enum {
    MAIN_TABLE,
    NATIVE_TABLE
};

#define NO_ROW UINT32_MAX
#define STOPS_AHEAD 4
#define CACHE_LINE_BYTES 64

/* A node on the path from the root to the current sample. */
typedef struct {
    uint32_t node;
    int table;    /* Of `row`. */
    uint32_t row; /* NO_ROW if the node is hidden. */
    /* The innermost of each table, here or above. The native one is forgotten below a row of the main one. */
    uint32_t self_rows[2];
    uint32_t last_function, last_main_function;
} Step;

typedef struct {
    Statistics *statistics;
    FunctionFacts *functions;
    bool *shown;
    guint8 *parts;      /* For each node, the Part of a thread that runs there. */
    bool *under_python; /* For each node, whether its stack has a Python frame. */
    bool *on_path;
    RowTable tables[2];
    GArray *path; /* Step, from the root to `depth`. */
    guint depth;
    uint32_t *to_enter; /* Room for the nodes of any stack. */
    /* Of the current sample. */
    uint32_t thread, process;
    bool python_leads;
} Walk;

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

static uint32_t find_row(Walk *walk, int which, const RowKey *key) {
    RowTable *table = &walk->tables[which];
    uint32_t none = 0,
             *last = key->function == NO_FUNCTION ? &none : &walk->functions[key->function].last_row[which];
    if (*last && row_has_key(&g_array_index(table->rows, Row, *last - 1), key, 0))
        return *last - 1;
    uint32_t row = index_find(&table->index, table->rows, sizeof(Row),
                              (uint32_t)XXH3_64bits(key, sizeof *key), row_has_key, key);
    if (row == table->rows->len) {
        g_array_append_vals(table->rows, &(Row){.key = *key, .process = walk->process}, 1);
        g_array_set_size(table->times_on_path, table->rows->len);
    }
    *last = row + 1;
    return row;
}

static void add_tally(Tally *sum, const Tally *tally, int64_t sign) {
    sum->count += sign * tally->count;
    sum->weight += sign * tally->weight;
    for (Part part = 0; part < PART_COUNT; part++)
        sum->parts[part] += sign * tally->parts[part];
}

static Row *row_at(const Walk *walk, int table, uint32_t row) {
    return &g_array_index(walk->tables[table].rows, Row, row);
}

static Step *last_step(const Walk *walk) {
    return &g_array_index(walk->path, Step, walk->depth);
}

static void enter(Walk *walk, uint32_t number) {
    Grouping grouping = walk->statistics->grouping;
    Frame frame = profile_node(walk->statistics->profile, number)->frame;
    const FunctionFacts *function = &walk->functions[frame.function];
    if (++walk->depth == walk->path->len)
        g_array_set_size(walk->path, walk->depth + 1);
    Step *step = last_step(walk);
    *step = step[-1];
    step->node = number;
    step->row = NO_ROW;
    walk->on_path[number] = true;
    if (!walk->shown[number] || (grouping == GROUP_OWN_LINE && !function->own))
        return;

    bool is_main = function->python || !walk->python_leads;
    uint32_t caller = is_main ? step->last_main_function : step->last_function;
    RowKey key = {function->group, grouping == GROUP_LINE || grouping == GROUP_OWN_LINE ? frame.line : 0,
                  grouping == GROUP_CALL ? caller : NO_CALLER, walk->thread};
    step->table = is_main ? MAIN_TABLE : NATIVE_TABLE;
    step->row = find_row(walk, step->table, &key);
    step->self_rows[NATIVE_TABLE] = NO_ROW;
    step->self_rows[step->table] = step->row;
    step->last_function = frame.function;
    step->last_main_function = is_main ? frame.function : step->last_main_function;
    if (g_array_index(walk->tables[step->table].times_on_path, uint32_t, step->row)++ == 0)
        add_tally(&row_at(walk, step->table, step->row)->total, &walk->statistics->all, -1);
}

static void leave_until(Walk *walk, uint32_t node) {
    for (const Step *step; (step = last_step(walk))->node != node; walk->depth--) {
        walk->on_path[step->node] = false;
        if (step->row != NO_ROW &&
            --g_array_index(walk->tables[step->table].times_on_path, uint32_t, step->row) == 0)
            add_tally(&row_at(walk, step->table, step->row)->total, &walk->statistics->all, 1);
    }
}

static void move_to(Walk *walk, uint32_t node) {
    guint count = 0;
    for (; !walk->on_path[node]; node = profile_node(walk->statistics->profile, node)->parent)
        walk->to_enter[count++] = node;
    leave_until(walk, node);
    while (count > 0)
        enter(walk, walk->to_enter[--count]);
}

static void add_sample(Walk *walk, const ProfileSample *sample) {
    Statistics *statistics = walk->statistics;
    const SampleContext *context = profile_context(statistics->profile, sample->context);
    walk->process = context->process;
    move_to(walk, sample->node);

    Tally tally = {0};
    tally.parts[part_of(walk, sample, context)] = profile_weight(statistics->profile, sample);
    if (view_includes(&statistics->view, statistics->profile, context)) {
        tally.count = sample->count;
        tally.weight = profile_weight(statistics->profile, sample);
    }
    add_tally(&statistics->all, &tally, 1);
    statistics->gil_weight += context->flags & SAMPLE_HOLDS_GIL ? tally.weight : 0;
    statistics->collector_weight += context->flags & SAMPLE_COLLECTING ? tally.weight : 0;
    const uint32_t *self_rows = last_step(walk)->self_rows;
    for (int table = MAIN_TABLE; table <= NATIVE_TABLE; table++)
        if (self_rows[table] != NO_ROW)
            add_tally(&row_at(walk, table, self_rows[table])->self, &tally, 1);
    if (self_rows[MAIN_TABLE] == NO_ROW) {
        Row *rest = row_at(walk, MAIN_TABLE,
                           find_row(walk, MAIN_TABLE, &(RowKey){NO_FUNCTION, 0, NO_CALLER, walk->thread}));
        add_tally(&rest->self, &tally, 1);
        rest->total = rest->self;
    }
}

/* A node's row depends on the thread, and on whether the stack has Python: those make the laps. */
static GArray *plan_tour(const Walk *walk) {
    const Profile *profile = walk->statistics->profile;
    View view = walk->statistics->view;
    view.memory = MEMORY_EVERYTHING;
    g_autofree uint32_t *threads = view.by_thread ? describe_threads(profile) : NULL;
    GArray *stops = g_array_sized_new(FALSE, FALSE, sizeof(Stop), profile->samples->len);
    for (guint i = 0; i < profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(profile, i);
        bool python_leads = view.frames != FRAMES_ALL && walk->under_python[sample->node];
        Stop stop = {.sample = i, .lap = (threads ? threads[sample->context] : 0) << 1 | python_leads};
        if (view_includes(&view, profile, profile_context(profile, sample->context)))
            g_array_append_val(stops, stop);
    }
    tour_order(profile, stops);
    return stops;
}

/* The tour leaps about in the profile, and each of these reads needs the one before. So each is begun some
 * stops ahead of the next, or a large profile would spend most of its time waiting for memory. GCC drops a
 * call that only prefetches, unless it is inlined first. */
G_ALWAYS_INLINE static inline void prefetch_stops(const Walk *walk, const Stop *stop, guint left) {
    const Profile *profile = walk->statistics->profile;
    if (left <= 4 * STOPS_AHEAD)
        return;
    __builtin_prefetch(profile_sample(profile, stop[4 * STOPS_AHEAD].sample));
    uint32_t node = profile_sample(profile, stop[3 * STOPS_AHEAD].sample)->node;
    __builtin_prefetch(profile_node(profile, node));
    __builtin_prefetch(&walk->shown[node]);
    __builtin_prefetch(&walk->parts[node]);
    __builtin_prefetch(&walk->on_path[node]);
    node = profile_sample(profile, stop[2 * STOPS_AHEAD].sample)->node;
    __builtin_prefetch(&walk->functions[profile_node(profile, node)->frame.function]);
    node = profile_sample(profile, stop[STOPS_AHEAD].sample)->node;
    uint32_t row = node == ROOT_NODE
                       ? 0
                       : walk->functions[profile_node(profile, node)->frame.function].last_row[MAIN_TABLE];
    if (!row)
        return;
    __builtin_prefetch(&g_array_index(walk->tables[MAIN_TABLE].times_on_path, uint32_t, row - 1));
    for (size_t at = 0; at < sizeof(Row); at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)row_at(walk, MAIN_TABLE, row - 1) + at);
}

static void add_samples(Walk *walk) {
    g_autoptr(GArray) stops = plan_tour(walk);
    g_array_append_vals(walk->path,
                        &(Step){ROOT_NODE, MAIN_TABLE, NO_ROW, {NO_ROW, NO_ROW}, NO_CALLER, NO_CALLER}, 1);
    walk->on_path[ROOT_NODE] = true;
    for (guint i = 0; i < stops->len; i++) {
        const Stop *stop = &g_array_index(stops, Stop, i);
        prefetch_stops(walk, stop, stops->len - i);
        if (i > 0 && stop->lap != stop[-1].lap)
            leave_until(walk, ROOT_NODE);
        walk->thread = stop->lap >> 1;
        walk->python_leads = stop->lap & 1;
        add_sample(walk, profile_sample(walk->statistics->profile, stop->sample));
    }
    leave_until(walk, ROOT_NODE);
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
        Row *row = row_at(walk, which, find_row(walk, which, &key));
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
        .on_path = g_new0(bool, profile->nodes->len),
        .path = g_array_new(FALSE, FALSE, sizeof(Step)),
        .to_enter = g_new(uint32_t, profile->nodes->len),
        .tables = {{.rows = statistics->rows}, {.rows = statistics->native_rows}},
    };
    describe_nodes(&walk, profile);
    for (size_t i = 0; i < G_N_ELEMENTS(walk.tables); i++)
        walk.tables[i].times_on_path = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    add_samples(&walk);
    if (statistics->has_calls)
        add_calls(statistics, &walk);

    for (size_t i = 0; i < G_N_ELEMENTS(walk.tables); i++) {
        g_array_unref(walk.tables[i].times_on_path);
        index_clear(&walk.tables[i].index);
    }
    g_free(walk.functions);
    g_free(walk.shown);
    g_free(walk.parts);
    g_free(walk.under_python);
    g_free(walk.on_path);
    g_free(walk.to_enter);
    g_array_unref(walk.path);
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

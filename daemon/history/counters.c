/* CPU time by service since the daemon started. */
#include "daemon/history/counters.h"

/* A counter can never be dropped, so past these limits new services share one. */
#define MAX_COUNTERS_PER_USER 1024
#define MAX_COUNTERS 8192
#define OTHER_SERVICES "[other]"
/* Owns the one that all users share, which only those who see everything can see. */
#define NO_OWNER ((uid_t)-1)

struct Counter {
    char *service;
    uid_t uid;
    gid_t gid;
    bool restricted;
    Usage usage;
    uint64_t kind_ns[KIND_MARKER];
};

struct Counters {
    GHashTable *set;
    GHashTable *count_by_user;
};

static guint hash_counter(gconstpointer key) {
    const Counter *counter = key;
    return g_str_hash(counter->service) + counter->uid;
}

static gboolean equal_counters(gconstpointer one_key, gconstpointer other_key) {
    const Counter *one = one_key, *other = other_key;
    return one->uid == other->uid && one->gid == other->gid && one->restricted == other->restricted &&
           g_str_equal(one->service, other->service);
}

static void free_counter(gpointer counter) {
    g_free(((Counter *)counter)->service);
    g_free(counter);
}

Counters *counters_new(void) {
    Counters *counters = g_new(Counters, 1);
    counters->set = g_hash_table_new_full(hash_counter, equal_counters, free_counter, NULL);
    counters->count_by_user = g_hash_table_new(NULL, NULL);
    return counters;
}

void counters_free(Counters *counters) {
    g_hash_table_unref(counters->set);
    g_hash_table_unref(counters->count_by_user);
    g_free(counters);
}

Counter *counters_find(Counters *counters, const ProcessInfo *process) {
    Counter key = {process->service, process->uid, process->gid, process->restricted, {0}, {0}};
    gpointer user = GUINT_TO_POINTER(process->uid);
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counters->count_by_user, user));
    if (!g_hash_table_contains(counters->set, &key)) {
        if (g_hash_table_size(counters->set) >= MAX_COUNTERS)
            key = (Counter){.service = OTHER_SERVICES, .uid = NO_OWNER, .restricted = true};
        else if (count >= MAX_COUNTERS_PER_USER)
            key.service = OTHER_SERVICES;
        else
            g_hash_table_insert(counters->count_by_user, user, GUINT_TO_POINTER(count + 1));
    }
    Counter *counter = g_hash_table_lookup(counters->set, &key);
    if (!counter) {
        counter = g_memdup2(&key, sizeof key);
        counter->service = g_strdup(key.service);
        g_hash_table_add(counters->set, counter);
    }
    return counter;
}

void counter_add(Counter *counter, const Sample *sample, const Function *innermost) {
    FunctionKind kind = innermost->kind;
    if (kind == KIND_MARKER)
        kind = g_str_equal(innermost->name, NAME_UNREADABLE) ? KIND_PYTHON : KIND_NATIVE;
    counter->kind_ns[kind] += sample->value;
    usage_add_samples(&counter->usage, 1, sample->value, sample->flags);
}

static void add_to_field(json_t *object, const char *name, uint64_t amount) {
    json_int_t sum = json_integer_value(json_object_get(object, name)) + (json_int_t)amount;
    json_object_set_new(object, name, json_integer(sum));
}

json_t *counters_list(const Counters *counters, const Viewer *viewer) {
    static const char *const KIND_FIELDS[KIND_MARKER] = {"python_ns", "native_ns", "interpreter_ns",
                                                         "kernel_ns"};
    json_t *list = json_array();
    g_autoptr(json_t) by_service = json_object();
    GHashTableIter each;
    g_hash_table_iter_init(&each, counters->set);
    for (Counter *counter; g_hash_table_iter_next(&each, (gpointer *)&counter, NULL);) {
        if (!viewer_may_see(viewer, counter->uid, counter->gid, counter->restricted))
            continue;
        json_t *sums = json_object_get(by_service, counter->service);
        if (!sums) {
            sums = json_pack("{s:s}", "service", counter->service);
            json_object_set(by_service, counter->service, sums);
            json_array_append_new(list, sums);
        }
        add_to_field(sums, "samples", counter->usage.samples);
        for (FunctionKind kind = 0; kind < KIND_MARKER; kind++)
            add_to_field(sums, KIND_FIELDS[kind], counter->kind_ns[kind]);
        add_to_field(sums, "gil_ns", counter->usage.gil_ns);
        add_to_field(sums, "collecting_ns", counter->usage.collecting_ns);
    }
    return list;
}

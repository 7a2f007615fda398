/* Ranks functions by their recent CPU time, and keeps their counters. */
#include "client/fleet/hot_functions.h"

#include <math.h>

#define HALF_LIFE_US (5.0 * G_TIME_SPAN_MINUTE)
/* Keeps two functions of about equal heat from trading places at every scrape. */
#define INCUMBENT_BONUS 1.25

typedef struct {
    char *name;
    int64_t rest_ns;
    unsigned shown;
} Service;

typedef struct {
    Service *service;
    char *name, *file;
    int64_t total_ns;
    /* Not yet counted. A newcomer keeps it for one scrape: rate() would miss what a series begins with. */
    int64_t owed_ns;
    double heat;
    bool shown;
} Counter;

struct HotFunctions {
    unsigned per_service;
    GHashTable *services; /* Service, by name */
    GHashTable *known;    /* Counter, as a set */
    GPtrArray *counters;  /* Counter, which it owns; the hottest first */
    /* The highest counter that was forgotten. New ones begin here, in case one is that function again. */
    int64_t floor_ns;
    bool has_begun;
};

static void service_free(void *service) {
    g_free(((Service *)service)->name);
    g_free(service);
}

static void counter_free(void *data) {
    Counter *counter = data;
    g_free(counter->name);
    g_free(counter->file);
    g_free(counter);
}

static guint counter_hash(const void *data) {
    const Counter *counter = data;
    return (g_str_hash(counter->name) * 31 + g_str_hash(counter->file)) ^ g_direct_hash(counter->service);
}

static gboolean counter_equal(const void *first, const void *second) {
    const Counter *a = first, *b = second;
    return a->service == b->service && g_str_equal(a->name, b->name) && g_str_equal(a->file, b->file);
}

HotFunctions *hot_functions_new(unsigned per_service) {
    HotFunctions *hot = g_new(HotFunctions, 1);
    *hot = (HotFunctions){.per_service = per_service,
                          .services = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, service_free),
                          .known = g_hash_table_new(counter_hash, counter_equal),
                          .counters = g_ptr_array_new_with_free_func(counter_free)};
    return hot;
}

void hot_functions_free(HotFunctions *hot) {
    g_hash_table_unref(hot->known);
    g_ptr_array_unref(hot->counters);
    g_hash_table_unref(hot->services);
    g_free(hot);
}

static Service *find_service(HotFunctions *hot, const char *name) {
    if (g_hash_table_size(hot->services) >= MAX_FUNCTION_SERVICES &&
        !g_hash_table_contains(hot->services, name))
        name = NAME_OTHER;
    Service *service = g_hash_table_lookup(hot->services, name);
    if (!service) {
        service = g_memdup2(&(Service){.name = g_strdup(name)}, sizeof *service);
        g_hash_table_insert(hot->services, service->name, service);
    }
    return service;
}

static Counter *find_counter(HotFunctions *hot, Service *service, const char *name, const char *file) {
    char short_name[4 * MAX_FUNCTION_LABEL_CHARACTERS + 1], short_file[sizeof short_name];
    Counter key = {.service = service,
                   .name = g_utf8_strncpy(short_name, name, MAX_FUNCTION_LABEL_CHARACTERS),
                   .file = g_utf8_strncpy(short_file, *file ? file : "-", MAX_FUNCTION_LABEL_CHARACTERS)};
    Counter *counter = g_hash_table_lookup(hot->known, &key);
    if (!counter) {
        counter = g_memdup2(&key, sizeof key);
        counter->name = g_strdup(short_name);
        counter->file = g_strdup(short_file);
        g_hash_table_add(hot->known, counter);
        g_ptr_array_add(hot->counters, counter);
    }
    return counter;
}

/* As in `smolder top`, a Python function's time includes the native and kernel code that it calls. */
static uint32_t *charged_functions(const Profile *profile) {
    uint32_t *charged = g_new0(uint32_t, profile->nodes->len);
    for (guint i = 1; i < profile->nodes->len; i++) {
        const Node *node = profile_node(profile, i);
        bool inherits = profile_function(profile, node->frame.function)->kind != KIND_PYTHON &&
                        node->parent != ROOT_NODE &&
                        profile_function(profile, charged[node->parent])->kind == KIND_PYTHON;
        charged[i] = inherits ? charged[node->parent] : node->frame.function;
    }
    return charged;
}

static void charge(HotFunctions *hot, const Profile *profile) {
    g_autofree uint32_t *charged = charged_functions(profile);
    for (guint i = 0; i < profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(profile, i);
        uint32_t process = profile_context(profile, sample->context)->process;
        Service *service = find_service(hot, profile_process(profile, process)->service);
        if (sample->node == ROOT_NODE) {
            service->rest_ns += sample->value;
            continue;
        }
        const Function *function = profile_function(profile, charged[sample->node]);
        Counter *counter =
            find_counter(hot, service, function->name, *function->object ? function->object : function->file);
        counter->owed_ns += sample->value;
        counter->heat += (double)sample->value;
    }
}

static int compare_heat(const void *first, const void *second) {
    const Counter *a = *(Counter *const *)first, *b = *(Counter *const *)second;
    double a_heat = a->heat * (a->shown ? INCUMBENT_BONUS : 1),
           b_heat = b->heat * (b->shown ? INCUMBENT_BONUS : 1);
    return (a_heat < b_heat) - (a_heat > b_heat);
}

static void settle(HotFunctions *hot) {
    g_ptr_array_sort(hot->counters, compare_heat);
    for (guint i = 0; i < hot->counters->len; i++)
        ((Counter *)hot->counters->pdata[i])->service->shown = 0;
    unsigned series = 0;
    for (guint i = 0; i < hot->counters->len; i++) {
        Counter *counter = hot->counters->pdata[i];
        bool is_new = !counter->shown && hot->has_begun;
        counter->shown = series < MAX_FUNCTION_SERIES && counter->service->shown < hot->per_service;
        series += counter->shown;
        counter->service->shown += counter->shown;
        if (counter->shown && is_new) {
            counter->total_ns = counter->total_ns ? counter->total_ns : hot->floor_ns;
            continue;
        }
        *(counter->shown ? &counter->total_ns : &counter->service->rest_ns) += counter->owed_ns;
        counter->owed_ns = 0;
    }
    hot->has_begun = true;
}

static void forget_coldest(HotFunctions *hot) {
    for (guint i = hot->counters->len; i-- > 0 && hot->counters->len > MAX_REMEMBERED_FUNCTIONS;) {
        Counter *counter = hot->counters->pdata[i];
        if (counter->shown)
            continue;
        hot->floor_ns = MAX(hot->floor_ns, counter->total_ns);
        g_hash_table_remove(hot->known, counter);
        g_ptr_array_remove_index(hot->counters, i);
    }
}

void hot_functions_add(HotFunctions *hot, const Profile *profile) {
    double cooling = exp2((double)MIN(profile->span.since_us - profile->span.until_us, 0) / HALF_LIFE_US);
    for (guint i = 0; i < hot->counters->len; i++)
        ((Counter *)hot->counters->pdata[i])->heat *= cooling;
    charge(hot, profile);
    settle(hot);
    forget_coldest(hot);
}

void hot_functions_write(const HotFunctions *hot, Exposition *exposition) {
    exposition_family(exposition, "function_cpu_seconds_total",
                      "CPU time of the hottest functions with the native code that they call; " NAME_OTHER
                      " is the rest.");
    for (guint i = 0; i < hot->counters->len; i++) {
        const Counter *counter = hot->counters->pdata[i];
        if (counter->shown)
            exposition_sample(exposition, (double)counter->total_ns / 1e9, "service", counter->service->name,
                              "function", counter->name, "file", counter->file, NULL);
    }
    /* Every function has a file, so none has the labels of the rest. */
    GHashTableIter each;
    g_hash_table_iter_init(&each, hot->services);
    for (Service *service; g_hash_table_iter_next(&each, NULL, (void **)&service);)
        exposition_sample(exposition, (double)service->rest_ns / 1e9, "service", service->name, "function",
                          NAME_OTHER, NULL);
}

json_t *hot_functions_save(const HotFunctions *hot) {
    json_t *services = json_array(), *counters = json_array();
    GHashTableIter each;
    g_hash_table_iter_init(&each, hot->services);
    for (Service *service; g_hash_table_iter_next(&each, NULL, (void **)&service);)
        json_array_append_new(services, json_pack("[sI]", service->name, (json_int_t)service->rest_ns));
    for (guint i = 0; i < hot->counters->len; i++) {
        const Counter *counter = hot->counters->pdata[i];
        json_array_append_new(counters,
                              json_pack("[sssIIfb]", counter->service->name, counter->name, counter->file,
                                        (json_int_t)counter->total_ns, (json_int_t)counter->owed_ns,
                                        counter->heat, counter->shown));
    }
    return json_pack("[Ioo]", (json_int_t)hot->floor_ns, services, counters);
}

bool hot_functions_load(HotFunctions *hot, json_t *saved) {
    json_t *services, *counters;
    json_int_t total_ns, owed_ns;
    const char *service, *name, *file;
    if (json_unpack(saved, "[Ioo]", &total_ns, &services, &counters) != 0)
        return false;
    hot->floor_ns = total_ns;
    hot->has_begun = true;
    for (size_t i = 0; i < json_array_size(services); i++) {
        if (json_unpack(json_array_get(services, i), "[sI]", &service, &total_ns) != 0)
            return false;
        /* Not through find_service, whose cap would depend on the order. */
        Service *entry = g_memdup2(&(Service){.name = g_strdup(service), .rest_ns = total_ns}, sizeof *entry);
        g_hash_table_replace(hot->services, entry->name, entry);
    }
    for (size_t i = 0; i < json_array_size(counters); i++) {
        double heat;
        int shown;
        if (json_unpack(json_array_get(counters, i), "[sssIIFb]", &service, &name, &file, &total_ns, &owed_ns,
                        &heat, &shown) != 0)
            return false;
        Counter *counter = find_counter(hot, find_service(hot, service), name, file);
        counter->total_ns = total_ns;
        counter->owed_ns = owed_ns;
        counter->heat = heat;
        counter->shown = shown;
    }
    return true;
}

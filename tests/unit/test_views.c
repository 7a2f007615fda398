/* Properties of the profile model, its views and pprof, on seeded random profiles. */
#include "client/formats/pprof.h"
#include "client/formats/pprof_tables.h"
#include "client/views/names.h"
#include "client/views/report.h"
#include "client/views/statistics.h"
#include "include/cleanup.h"

#include <inttypes.h>

#define ROUNDS 60
#define pick(random, choices) (choices)[g_rand_int_range(random, 0, G_N_ELEMENTS(choices))]

static const char *const TEXTS[] = {
    "",           "f",         "<module>",     "a b;c",    "caf\xc3\xa9\xff\n",
    NAME_UNKNOWN, "_start",    "slot_tp_call", "[python]", "x/y.py",
    "python3",    "libc.so.6", NAME_NATIVE_GAP};

static uint32_t below(GRand *random, guint limit) {
    return g_rand_int_range(random, 0, (gint32)limit);
}

static void add_random_context(Profile *profile, GRand *random) {
    ProfileProcess process = {(int32_t)below(random, 3),     (int64_t)below(random, 3) - 1,
                              (int64_t)below(random, 3) - 1, g_rand_int(random),
                              pick(random, TEXTS),           pick(random, TEXTS),
                              pick(random, TEXTS),           pick(random, TEXTS),
                              pick(random, TEXTS),           pick(random, TEXTS)};
    profile_add_context(profile,
                        &(SampleContext){profile_add_process(profile, &process), (int32_t)below(random, 3),
                                         below(random, 16), below(random, STATE_COUNT), pick(random, TEXTS),
                                         pick(random, TEXTS)});
}

static Profile *random_profile(guint32 seed) {
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    Profile *profile = profile_new(below(random, MODE_COUNT));
    profile->title = "title";
    profile->period_ns = profile->mode == MODE_MEMORY ? 0 : below(random, 1000);
    profile->span = (Span){1800000000000001, 1800000000000002 + below(random, 1000)};
    g_array_append_vals(profile->gaps, &(Span){5, 6 + seed}, 1);
    for (int i = 0; i < 20; i++) {
        profile_add_function(profile,
                             &(Function){below(random, KIND_COUNT), below(random, 3), pick(random, TEXTS),
                                         pick(random, TEXTS), pick(random, TEXTS)});
        add_random_context(profile, random);
    }
    guint functions = profile->functions->len;
    for (int i = 0; i < 200; i++) {
        uint32_t node = below(random, profile->nodes->len);
        for (uint32_t more = below(random, 4); more > 0; more--)
            node = profile_add_node(profile, node, (Frame){below(random, functions), below(random, 3)});
        profile_add_sample(profile, &(ProfileSample){node, below(random, profile->contexts->len),
                                                     1 + below(random, 9), g_rand_int(random)});
    }
    for (uint32_t i = below(random, 3); i > 0; i--)
        g_array_append_vals(profile->calls,
                            &(CallCount){below(random, functions), i == 1 ? NO_CALLER : 0, 9LL << 32, i}, 1);
    return profile;
}

static void describe_function(GString *text, const Profile *profile, uint32_t number) {
    const Function *function = profile_function(profile, number);
    g_string_append_printf(text, "%d|%u|%s|%s|%s|", function->kind, function->first_line, function->name,
                           function->file, function->object);
}

static void describe_context(GString *text, const Profile *profile, uint32_t number) {
    const SampleContext *context = profile_context(profile, number);
    const ProfileProcess *process = profile_process(profile, context->process);
    g_string_append_printf(text, "%d|%d|%d|%s|%s|%d|%" PRId64 "|%" PRId64 "|%" PRId64 "|%s|%s|%s|%s|%s|%s|",
                           context->thread_id, context->flags, context->state, context->thread_name,
                           context->system_call, process->pid, process->uid, process->gid,
                           process->started_us, process->name, process->service, process->unit,
                           process->container, process->pod, process->python);
}

static void add_fact(GHashTable *facts, const GString *text, int64_t count, int64_t value) {
    if (!g_hash_table_contains(facts, text->str))
        g_hash_table_insert(facts, g_strdup(text->str), g_new0(int64_t, 2));
    int64_t *sums = g_hash_table_lookup(facts, text->str);
    sums[0] += count;
    sums[1] += value;
}

/* Adds the samples and calls, each under a description that does not depend on the profile's numbering. */
static void add_facts(GHashTable *facts, const Profile *profile, int sign) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(profile, i);
        describe_context(g_string_truncate(text, 0), profile, sample->context);
        for (uint32_t at = sample->node; at != ROOT_NODE; at = profile_node(profile, at)->parent) {
            describe_function(text, profile, profile_node(profile, at)->frame.function);
            g_string_append_printf(text, "%u;", profile_node(profile, at)->frame.line);
        }
        add_fact(facts, text, sign * sample->count, sign * sample->value);
    }
    for (guint i = 0; i < profile->calls->len; i++) {
        const CallCount *count = &g_array_index(profile->calls, CallCount, i);
        describe_function(g_string_truncate(text, 0), profile, count->function);
        if (count->caller != NO_CALLER)
            describe_function(text, profile, count->caller);
        add_fact(facts, text, sign * count->calls, sign * count->primitive_calls);
    }
}

static void assert_same_facts(const Profile *one, const Profile *other) {
    g_autoptr(GHashTable) facts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    add_facts(facts, one, 1);
    add_facts(facts, other, -1);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, facts);
    for (gpointer text, sums; g_hash_table_iter_next(&iterator, &text, &sums);)
        if (((int64_t *)sums)[0] || ((int64_t *)sums)[1])
            g_error("differs: %s", (char *)text);
}

static void test_pprof_keeps_everything(void) {
    for (guint32 seed = 0; seed < ROUNDS; seed++) {
        g_autoptr(Profile) profile = random_profile(seed);
        g_autoptr(GBytes) bytes = pprof_encode(profile, seed % 2 ? PPROF_GZIP : 0);
        g_autoptr(FILE) stream =
            fmemopen((void *)g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), "r");
        g_autoptr(GError) error = NULL;
        g_autoptr(Profile) again = format_read(stream, "file", false, &error);
        g_assert_no_error(error);
        assert_same_facts(again, profile);
        g_assert_cmpint(again->mode, ==, profile->mode);
        g_assert_cmpint(again->period_ns, ==, profile->period_ns);
        g_assert_cmpstr(again->title, ==, profile->title);
        g_assert_cmpmem(&again->span, sizeof(Span), &profile->span, sizeof(Span));
        g_assert_cmpmem(again->gaps->data, again->gaps->len * sizeof(Span), profile->gaps->data,
                        sizeof(Span));
    }
}

/* Parca demands that IDs count from 1 in table order; Pyroscope, a period type and valid UTF-8. */
static void test_pprof_suits_servers(void) {
    g_autoptr(Profile) profile = random_profile(1);
    g_autoptr(GBytes) bytes = pprof_encode(profile, 0);
    const guint8 *data = g_bytes_get_data(bytes, NULL);
    Wire message = {data, data + g_bytes_get_size(bytes)};
    uint64_t seen[FIELD_COUNT] = {0};
    for (WireField field; wire_field(&message, &field);) {
        seen[field.number]++;
        Numbers numbers;
        if (field.number >= PROFILE_MAPPING && field.number <= PROFILE_FUNCTION)
            g_assert_true(pprof_numbers(field.bytes, &numbers, NULL) &&
                          numbers.of[ENTRY_ID] == seen[field.number]);
        if (field.number == PROFILE_STRING) {
            g_assert_true(
                g_utf8_validate_len((const char *)field.bytes.at, field.bytes.end - field.bytes.at, NULL));
            g_assert_true((field.bytes.at == field.bytes.end) == (seen[PROFILE_STRING] == 1));
        }
    }
    g_assert_true(message.at == message.end && seen[PROFILE_PERIOD_TYPE] == 1 && seen[PROFILE_LOCATION] > 1);
}

static void test_nodes_are_unique(void) {
    g_autoptr(Profile) profile = random_profile(1);
    guint count = profile->nodes->len;
    for (guint i = 1; i < count; i++)
        g_assert_cmpuint(
            profile_add_node(profile, profile_node(profile, i)->parent, profile_node(profile, i)->frame), ==,
            i);
}

static void test_functions_are_unique(void) {
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    uint32_t lines[300];
    for (uint32_t round = 0; round < 3; round++) {
        for (uint32_t i = 0; i < G_N_ELEMENTS(lines); i++) {
            char name[] = {(char)('a' + i % 7), 0}, file[] = {(char)('a' + i % 5), 0};
            Function function = {.name = name, .file = file, .first_line = round == 2 ? lines[i] : i};
            g_assert_cmpuint(profile_add_function(profile, &function), ==, i);
            lines[i] = i + 35; /* Where another function of that name and file was. */
        }
        if (round == 1)
            profile_set_first_lines(profile, lines);
    }
}

static int64_t weight_of(const Profile *profile) {
    int64_t weight = 0;
    for (guint i = 0; i < profile->samples->len; i++)
        weight += profile_sample(profile, i)->value;
    return weight;
}

static void test_views_keep_totals(void) {
    for (guint32 seed = 0; seed < ROUNDS * 4; seed++) {
        g_autoptr(Profile) profile = random_profile(seed);
        View view = {.frames = seed & 3,
                     .by_line = seed & 4,
                     .by_thread = seed & 8,
                     .bare = seed & 16,
                     .memory = MEMORY_EVERYTHING};
        g_autoptr(Profile) shown = view_apply(profile, &view);
        g_assert_cmpint(weight_of(shown), ==, weight_of(profile));
        for (guint i = 0; i < shown->samples->len; i++)
            g_assert_cmpuint(profile_sample(shown, i)->node, !=, ROOT_NODE);

        g_autoptr(Statistics) statistics = statistics_new(profile, &view, seed % (GROUP_OWN_LINE + 1));
        int64_t self = 0;
        for (guint i = 0; i < statistics->rows->len; i++) {
            const Row *row = &g_array_index(statistics->rows, Row, i);
            self += row->self.weight;
            g_assert_cmpint(row->self.weight, <=, row->total.weight);
            g_assert_cmpint(row->total.weight, <=, statistics->all.weight);
        }
        g_assert_cmpint(self, ==, weight_of(profile));
    }
}

static bool stack_has(const Profile *profile, uint32_t node, uint32_t function) {
    while (node != ROOT_NODE && profile_node(profile, node)->frame.function != function)
        node = profile_node(profile, node)->parent;
    return node != ROOT_NODE;
}

static void test_totals_equal_a_plain_count(void) {
    for (guint32 seed = 0; seed < ROUNDS; seed++) {
        g_autoptr(Profile) profile = random_profile(seed);
        View view = {.frames = FRAMES_ALL, .memory = MEMORY_EVERYTHING};
        g_autoptr(Statistics) statistics = statistics_new(profile, &view, GROUP_FUNCTION);
        for (guint i = 0; i < statistics->rows->len; i++) {
            const Row *row = &g_array_index(statistics->rows, Row, i);
            int64_t total = 0;
            for (guint j = 0; j < profile->samples->len; j++) {
                const ProfileSample *sample = profile_sample(profile, j);
                if (row->key.function == NO_FUNCTION ? sample->node == ROOT_NODE
                                                     : stack_has(profile, sample->node, row->key.function))
                    total += sample->count;
            }
            g_assert_cmpint(row->total.count, ==, total);
        }
    }
}

/* The stated error covers the true share in about 95% of experiments. */
static void test_sampling_error(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int covered = 0;
    for (int experiment = 0; experiment < 2000; experiment++) {
        int hits = 0;
        for (int i = 0; i < 300; i++)
            hits += g_rand_double(random) < 0.3;
        covered += ABS(hits / 300.0 - 0.3) <= sampling_error(hits / 300.0, 300);
    }
    g_assert_cmpint(covered, >, 1860);
    g_assert_cmpint(covered, <, 1940);
}

static void test_origins(void) {
    const struct {
        const char *file;
        Origin origin;
        const char *place, *package;
    } cases[] = {
        {"/srv/shop/views.py", ORIGIN_OWN, "views.py", "/srv/shop"},
        {"/srv/shop/__init__.py", ORIGIN_OWN, "shop/__init__.py", "/srv/shop"},
        {"/usr/lib/python3/dist-packages/django/db/utils.py", ORIGIN_LIBRARY, "django/db/utils.py", "django"},
        {"/v/lib/python3.12/site-packages/six.py", ORIGIN_LIBRARY, "six.py", "six"},
        {"/opt/lib/python3.14t/json/decoder.py", ORIGIN_STANDARD_LIBRARY, "json/decoder.py", "json"},
        {"<frozen importlib._bootstrap>", ORIGIN_STANDARD_LIBRARY, "<frozen importlib._bootstrap>",
         "importlib"},
        {"<string>", ORIGIN_OWN, "<string>", "<string>"},
        {"<attrs generated init Point>", ORIGIN_LIBRARY, "<attrs generated init Point>", "attrs"},
        {"/home/lib/python-tools/a.py", ORIGIN_OWN, "a.py", "/home/lib/python-tools"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Function function = {KIND_PYTHON, 1, "f", cases[i].file, ""};
        g_autofree char *package = function_package(&function);
        g_assert_cmpint(function_origin(&function), ==, cases[i].origin);
        g_assert_cmpstr(function_place(&function), ==, cases[i].place);
        g_assert_cmpstr(package, ==, cases[i].package);
    }
}

static int compare_tens(const void *one, const void *other, G_GNUC_UNUSED void *unused) {
    return COMPARE(*(const int *)one / 10, *(const int *)other / 10);
}

static void test_cut_equals_stable_sort(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (guint count = 0; count < 300; count++) {
        g_autoptr(GArray) cut = g_array_new(FALSE, FALSE, sizeof(int));
        for (guint i = 0; i < count; i++)
            g_array_append_vals(cut, &(int){g_rand_int_range(random, 0, 200)}, 1);
        g_autoptr(GArray) whole = g_array_copy(cut);
        g_array_sort_with_data(whole, compare_tens, NULL);
        guint limit = g_rand_int_range(random, 0, 40), kept = limit ? MIN(limit, count) : count;
        g_assert_cmpuint(report_sort_and_cut(cut, limit, compare_tens, NULL), ==, count - kept);
        g_assert_cmpmem(cut->data, cut->len * sizeof(int), whole->data, kept * sizeof(int));
    }
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/profile/unique-nodes", test_nodes_are_unique);
    g_test_add_func("/profile/functions-are-unique", test_functions_are_unique);
    g_test_add_func("/pprof/round-trip", test_pprof_keeps_everything);
    g_test_add_func("/pprof/servers", test_pprof_suits_servers);
    g_test_add_func("/views/totals", test_views_keep_totals);
    g_test_add_func("/views/plain-count", test_totals_equal_a_plain_count);
    g_test_add_func("/views/sampling-error", test_sampling_error);
    g_test_add_func("/views/origins", test_origins);
    g_test_add_func("/views/cut-equals-stable-sort", test_cut_equals_stable_sort);
    return g_test_run();
}

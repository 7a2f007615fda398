/* History on a simulated host: what goes in comes out, whatever happens to the clocks and the store. */
#include "daemon/history/store.h"
#include "tests/history/simulation.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <sys/resource.h>

#define START_US INT64_C(1800000000000000) /* On the hour. */
#define SECOND G_TIME_SPAN_SECOND
#define MINUTE G_TIME_SPAN_MINUTE
#define HOUR G_TIME_SPAN_HOUR
#define DAY G_TIME_SPAN_DAY
#define ROOT ((Viewer){.sees_all = true})
#define USER(id) ((Viewer){.uid = (id), .gid = (id)})

typedef struct {
    char *directory, *store;
    Host *host;
} Fixture;

static void set_up(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    /* In memory, since thousands of windows are each synced. */
    fixture->directory = g_mkdtemp(g_strdup("/dev/shm/smolder-history-XXXXXX"));
    fixture->store = g_build_filename(fixture->directory, "history.db", NULL);
    fixture->host = host_new(fixture->directory, START_US);
    host_start_daemon(fixture->host);
}

static void tear_down(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    host_free(fixture->host);
    g_autoptr(GDir) files = g_dir_open(fixture->directory, 0, NULL);
    for (const char *name; (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(fixture->directory, name, NULL);
        g_assert_no_errno(g_unlink(path));
    }
    g_assert_no_errno(g_rmdir(fixture->directory));
    g_free(fixture->directory);
    g_free(fixture->store);
}

static void burn(Host *host, const ProcessInfo *process, const char *function, int count) {
    Frame frames[] = {{host_function(host, "main", "app.py"), 3},
                      {host_function(host, function, "app.py"), 7}};
    for (int i = 0; i < count; i++) {
        host_sample(
            host, (Sample){.process = process, .frames = frames, .depth = 2, .thread_id = process->key.pid});
        host_pass(host, 1000);
    }
}

/* Lets the time pass, and has the upkeep notice. */
static void idle(Host *host, int64_t time_us) {
    host_pass(host, time_us);
    history_close_window(host->history);
    host_settle(host);
}

static int64_t total_count(const Profile *profile) {
    int64_t count = 0;
    for (size_t i = 0; i < profile->samples->len; i++)
        count += profile_sample(profile, i)->count;
    return count;
}

static const char *error_code(const json_t *reply) {
    return reply_text(json_object_get(reply, "error"), "code");
}

#define DENIED (-1)
#define NOT_FOUND (-2)

static int64_t count_as(Host *host, Viewer viewer, Selector selector) {
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    g_autoptr(json_t) reply = host_ask(host, viewer, query_request("profile", &selector), profile);
    return g_str_equal(error_code(reply), "denied") ? DENIED
           : *error_code(reply)                     ? NOT_FOUND
                                                    : total_count(profile);
}
#define count_of(host, ...) count_as(host, ROOT, (Selector){__VA_ARGS__})

static json_t *ask(Host *host, const char *kind, Selector selector) {
    return host_ask(host, ROOT, query_request(kind, &selector), NULL);
}

static int64_t stored_number(const Fixture *fixture, const char *sql) {
    g_autoptr(Database) database = database_open(fixture->store, false);
    int64_t number = database_number(database, sql);
    g_assert_null(database->problem);
    return number;
}

static void change_store(const Fixture *fixture, const char *sql) {
    g_autoptr(Database) database = database_open(fixture->store, true);
    database_script(database, sql);
    g_assert_null(database->problem);
}

static json_t *store_status(Host *host) {
    host_settle(host);
    return writer_status(history_writer(host->history));
}

/* A model of a profile: a JSON object from "service flags frame:line;..." to [count, value]. */
static void model_add(json_t *model, const char *key, int64_t count, int64_t value) {
    const json_t *old = json_object_get(model, key);
    json_object_set_new(model, key,
                        json_pack("[II]", count + json_integer_value(json_array_get(old, 0)),
                                  value + json_integer_value(json_array_get(old, 1))));
}

static void model_add_profile(json_t *model, const Profile *profile) {
    for (size_t i = 0; i < profile->samples->len; i++) {
        const ProfileSample *sample = profile_sample(profile, i);
        const SampleContext *context = profile_context(profile, sample->context);
        g_autoptr(GString) key = g_string_new(NULL);
        g_string_printf(key, "%s %d ", profile_process(profile, context->process)->service, context->flags);
        for (uint32_t node = sample->node; node != ROOT_NODE; node = profile_node(profile, node)->parent) {
            Frame frame = profile_node(profile, node)->frame;
            g_string_append_printf(key, "%s:%u;", profile_function(profile, frame.function)->name,
                                   frame.line);
        }
        model_add(model, key->str, sample->count, sample->value);
    }
}

typedef struct {
    int64_t wall_us, value;
    pid_t pid;
    char *key;
} Taken;

static void clear_taken(gpointer taken) {
    g_free(((Taken *)taken)->key);
}

static void take_random_sample(Host *host, GRand *random, GArray *log) {
    const ProcessInfo *process = host->live->pdata[g_rand_int_range(random, 0, (gint32)host->live->len)];
    Frame frames[6];
    Sample sample = {.process = process, .frames = frames, .thread_name = "worker"};
    sample.depth = g_rand_int_range(random, 1, G_N_ELEMENTS(frames) + 1);
    sample.value = g_rand_boolean(random) ? SIMULATED_PERIOD_NS : g_rand_int_range(random, 1, 50000000);
    sample.thread_id = g_rand_int_range(random, 1, 4);
    sample.flags = g_rand_int_range(random, 0, FLAG_COMBINATIONS);
    GString *key = g_string_new(NULL);
    g_string_printf(key, "%s %d ", process->service, sample.flags);
    for (size_t i = sample.depth; i-- > 0;) {
        char name[] = {(char)g_rand_int_range(random, 'a', 'd'), 0};
        frames[i] = (Frame){host_function(host, name, "app.py"), g_rand_boolean(random) ? 0 : UINT32_MAX};
        g_string_append_printf(key, "%s:%u;", name, frames[i].line);
    }
    host_sample(host, sample);
    Taken taken = {host->now.wall_us, sample.value, process->key.pid, g_string_free(key, FALSE)};
    g_array_append_val(log, taken);
    host_pass(host, g_rand_int_range(random, 1, SECOND));
}

static json_t *model_of(const GArray *log, const Selector *selector, Span span) {
    json_t *model = json_object();
    for (size_t i = 0; i < log->len; i++) {
        const Taken *taken = &g_array_index(log, Taken, i);
        if (taken->wall_us >= span.since_us && taken->wall_us < span.until_us &&
            (!selector->pid || taken->pid == selector->pid) &&
            (!selector->service || g_str_has_prefix(taken->key, selector->service)))
            model_add(model, taken->key, 1, taken->value);
    }
    return model;
}

/* The reply must hold exactly the samples of the span that it claims, and that must include the asked one.
 * False if the store's thread rolled that span up between the requests that are compared. */
static bool try_query(Host *host, const GArray *log, Selector selector, bool by_thread) {
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    json_t *request = query_request("profile", &selector);
    json_object_update_new(request, json_pack("{s:b, s:b}", "by_thread", by_thread, "packed", !by_thread));
    json_decref(host_ask(host, ROOT, request, profile));
    Span span = {MIN(profile->span.since_us ? profile->span.since_us : INT64_MAX, selector.span.since_us),
                 MAX(profile->span.until_us, selector.span.until_us ? selector.span.until_us : INT64_MAX)};
    g_autoptr(json_t) expected = model_of(log, &selector, span), found = json_object();
    model_add_profile(found, profile);
    g_assert_true(json_equal(found, expected));

    g_autoptr(json_t) timeline = ask(host, "timeline", selector);
    g_autoptr(json_t) listing = selector.all ? ask(host, "processes", selector) : NULL;
    g_autoptr(json_t) again = ask(host, "profile", selector);
    if (reply_number(again, "since_us") != profile->span.since_us ||
        reply_number(again, "until_us") != profile->span.until_us)
        return false;

    int64_t cpu_ns = 0, timeline_ns = 0, listed_ns = 0;
    for (size_t i = 0; i < profile->samples->len; i++)
        cpu_ns += profile_sample(profile, i)->value;
    const json_t *steps = json_object_get(timeline, "cpu_ns");
    for (size_t i = 0; i < json_array_size(steps); i++)
        timeline_ns += json_integer_value(json_array_get(steps, i));
    g_assert_cmpint(timeline_ns, ==, cpu_ns);
    const json_t *processes = json_object_get(listing, "processes");
    for (size_t i = 0; i < json_array_size(processes); i++)
        listed_ns += reply_number(json_array_get(processes, i), "cpu_ns");
    if (selector.all)
        g_assert_cmpint(listed_ns, ==, cpu_ns);
    return true;
}

static void check_query(Host *host, const GArray *log, Selector selector, bool by_thread) {
    if (try_query(host, log, selector, by_thread))
        return;
    host_settle(host);
    g_assert_true(try_query(host, log, selector, by_thread));
}

/* Returns whether more windows are waiting. */
static bool read_page(Host *host, int64_t *cursor, bool merge, json_t *model) {
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    json_t *request = json_pack("{s:s, s:I, s:s, s:b}", "request", "window", "after", (json_int_t)*cursor,
                                "reader", "test", "merge", merge);
    g_autoptr(json_t) reply = host_ask(host, ROOT, request, profile);
    g_assert_cmpint(reply_number(reply, "cursor"), >=, *cursor);
    g_assert_true(json_is_false(json_object_get(reply, "expired")));
    *cursor = reply_number(reply, "cursor");
    model_add_profile(model, profile);
    return json_is_true(json_object_get(reply, "pending"));
}

static void do_random_thing(Host *host, GRand *random, pid_t *last_pid) {
    static const char *const SERVICES[] = {"api", "jobs", "mail"};
    int choice = g_rand_int_range(random, 0, 100);
    if (choice < 10 && host->live->len)
        host_exit(host, host->live->pdata[0]);
    else if (choice < 15)
        host_clear_functions(host);
    else if (choice < 17)
        host_reboot(host);
    else if (choice < 20) {
        host_stop_daemon(host);
        host_pass(host, g_rand_int_range(random, 1, 100 * SECOND));
        host_start_daemon(host);
    } else if (choice < 50)
        host_pass(host, g_rand_int_range(random, 1, 200) * (choice < 23 ? 5 * MINUTE : SECOND));
    while (!host->live->len || g_rand_int_range(random, 0, 8) == 0)
        host_spawn(host, ++*last_pid, SERVICES[g_rand_int_range(random, 0, 3)], 1000, NULL);
}

static void test_random_life(Fixture *fixture, gconstpointer seed) {
    Host *host = fixture->host;
    g_autoptr(GRand) random = g_rand_new_with_seed(GPOINTER_TO_UINT(seed));
    g_autoptr(GArray) log = g_array_new(FALSE, FALSE, sizeof(Taken));
    g_array_set_clear_func(log, clear_taken);
    g_autoptr(json_t) paged = json_object();
    int64_t cursor = 0;
    pid_t last_pid = 100;
    for (int round = 0; round < 400; round++) {
        do_random_thing(host, random, &last_pid);
        for (int left = g_rand_int_range(random, 1, 12); left; left--)
            take_random_sample(host, random, log);
        if (g_rand_boolean(random))
            host_settle(host);
        read_page(host, &cursor, g_rand_int_range(random, 0, 30) == 0, paged);
        if (round % 8)
            continue;
        const Taken *one = &g_array_index(log, Taken, g_rand_int_range(random, 0, (gint32)log->len));
        Span span = {one->wall_us,
                     one->wall_us + g_rand_int_range(random, 1, 100) * (round % 16 ? SECOND : HOUR)};
        check_query(host, log, (Selector){.all = true, .span = span}, g_rand_boolean(random));
        check_query(host, log, (Selector){.pid = one->pid, .span = span}, g_rand_boolean(random));
        check_query(host, log, (Selector){.service = "api", .span.since_us = span.since_us}, false);
    }
    for (idle(host, 0); read_page(host, &cursor, false, paged);)
        ;
    g_autoptr(json_t) everything = model_of(log, &(Selector){0}, (Span){0, INT64_MAX});
    g_assert_true(json_equal(paged, everything));
    idle(host, 2 * DAY);
    g_assert_cmpint(stored_number(fixture, "SELECT min(level) FROM blocks"), ==, 3);
    check_query(host, log, (Selector){.all = true, .span.since_us = 1}, true);
}

static void test_roll_up(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    for (int window = 0; window < 360; window++) {
        burn(host, process, "work", 10);
        host_pass(host, 10 * SECOND - 10000);
    }
    Span one_window = {START_US + 20 * SECOND, START_US + 30 * SECOND};
    idle(host, HOUR);
    g_assert_cmpint(stored_number(fixture, "SELECT count(*) FROM blocks"), ==, 1);
    g_assert_cmpint(count_of(host, .pid = 10, .span = one_window), ==, 10);

    idle(host, 2 * DAY);
    g_autoptr(json_t) reply = ask(host, "profile", (Selector){.pid = 10, .span = one_window});
    g_assert_cmpint(reply_number(reply, "since_us"), ==, START_US);
    g_assert_cmpint(reply_number(reply, "until_us"), ==, START_US + 5 * MINUTE);
    g_assert_cmpint(count_of(host, .pid = 10, .span = one_window), ==, 300);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 3600);
    g_assert_cmpint(stored_number(fixture, "SELECT count(*) FROM windows"), <, 20);
}

static void burn_distinct_stacks(Host *host, const ProcessInfo *process, GRand *random, int count) {
    uint32_t function = host_function(host, "work", "app.py");
    Frame frames[100];
    for (int i = 0; i < count; i++) {
        for (size_t depth = 0; depth < G_N_ELEMENTS(frames); depth++)
            frames[depth] = (Frame){function, g_rand_int_range(random, 1, 5000)};
        host_sample(host, (Sample){.process = process, .frames = frames, .depth = G_N_ELEMENTS(frames)});
        host_pass(host, 5000);
        if (i % 2000 == 0)
            host_settle(host);
    }
}

/* Five minutes that need several blocks. */
static void test_roll_up_of_full_blocks(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    burn_distinct_stacks(host, host_spawn(host, 10, "api", 1000, NULL), random, 50000);
    idle(host, 2 * DAY);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 50000);
    g_assert_cmpint(stored_number(fixture, "SELECT count(*) FROM blocks WHERE level = 3"), >, 1);
}

/* Has a roll-up come after the query's first part. Returns the count of samples, or OVERTAKEN. */
#define OVERTAKEN (-3)
static int64_t count_across_roll_up(Host *host, Selector selector) {
    g_autoptr(Query) query = host_start_query(host, ROOT, query_request("profile", &selector));
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    json_t *reply = host_step_query(query, profile);
    g_assert_false(query->finished);
    for (idle(host, 2 * DAY); !query->finished; reply = host_step_query(query, profile))
        json_decref(reply);
    g_autoptr(json_t) last = reply;
    g_assert_cmpstr(reply_text(last, "warning"), ==, "");
    return strstr(reply_text(json_object_get(last, "error"), "message"), "rolled up") ? OVERTAKEN
                                                                                      : total_count(profile);
}

/* The query's first part ends with a burst, which is not the last window of its five minutes. */
static void test_roll_up_during_a_query(Fixture *fixture, gconstpointer ends_within_five_minutes) {
    Host *host = fixture->host;
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int hour = 0; hour < 12; hour++) {
        burn_distinct_stacks(host, process, random, 4000);
        idle(host, 40 * SECOND);
        idle(host, 59 * MINUTE);
    }
    int64_t until_us = ends_within_five_minutes ? START_US + 11 * HOUR + 10 * SECOND : 0;
    Selector selector = {.pid = 10, .span = {START_US + 2 * HOUR - SECOND, until_us}};
    g_assert_cmpint(count_across_roll_up(host, selector), ==,
                    ends_within_five_minutes ? OVERTAKEN : 10 * 4000);
}

/* The first part ends inside five minutes, whose blocks the roll-up then joins. */
static void test_roll_up_across_two_parts(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    burn_distinct_stacks(host, process, random, 4000);
    idle(host, 2 * HOUR);
    Span span = {START_US + HOUR, 0};
    burn_distinct_stacks(host, process, random, 50000);
    idle(host, 2 * HOUR);
    g_assert_cmpint(count_across_roll_up(host, (Selector){.pid = 10, .span = span}), ==, OVERTAKEN);
    g_assert_cmpint(count_of(host, .pid = 10, .span = span), ==, 50000);
}

#define COUNT_SUMMARIES "SELECT count(*) FROM blocks WHERE origin < 0"

/* Takes the same 20 samples three times. */
static void spend_hour(Host *host, guint32 seed, GArray *log) {
    for (int part = 0; part < 3; part++) {
        g_autoptr(GRand) same = g_rand_new_with_seed(seed);
        for (int i = 0; i < 20; i++)
            take_random_sample(host, same, log);
        idle(host, 20 * MINUTE - (host->now.wall_us - START_US) % (20 * MINUTE));
    }
}

/* Hours of the same few stacks, in which the wall clock steps back once. */
static void test_summaries(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    g_autoptr(GArray) log = g_array_new(FALSE, FALSE, sizeof(Taken));
    g_array_set_clear_func(log, clear_taken);
    host_spawn(host, 10, "api", 1000, NULL);
    host_spawn(host, 11, "api", 1000, NULL);
    for (int hour = 0; hour < 60; hour++) {
        host->now.wall_us -= hour == 50 ? 5 * HOUR : 0;
        spend_hour(host, hour == 30, log);
    }
    g_assert_cmpint(stored_number(fixture, COUNT_SUMMARIES), >=, 2);
    for (int64_t since_us = START_US; since_us < START_US + 52 * HOUR; since_us += 4 * HOUR) {
        check_query(host, log, (Selector){.service = "api", .span.since_us = since_us}, false);
        check_query(host, log, (Selector){.pid = 11, .span = {since_us, since_us + 30 * HOUR}}, false);
    }

    /* A query over whole days reads nothing of what the summaries cover. */
    change_store(fixture,
                 "UPDATE blocks SET stacks = '' WHERE origin > 0 AND EXISTS (SELECT * FROM blocks AS summary"
                 " WHERE origin < 0 AND blocks.last_window BETWEEN first_window AND last_window)");
    g_assert_cmpint(count_of(host, .service = "api"), ==, log->len);
}

static void test_summaries_expire(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    host->settings.retention_us = 6 * HOUR;
    history_configure(host->history, &host->settings);
    g_autoptr(GArray) log = g_array_new(FALSE, FALSE, sizeof(Taken));
    g_array_set_clear_func(log, clear_taken);
    host_spawn(host, 10, "api", 1000, NULL);
    for (int hour = 1; hour <= 15; hour++) {
        spend_hour(host, 0, log);
        g_assert_cmpint(count_of(host, .service = "api"), ==, MIN(hour, 6) * 60);
        g_assert_true(hour != 5 || stored_number(fixture, COUNT_SUMMARIES) == 1);
        g_assert_cmpint(stored_number(fixture, COUNT_SUMMARIES
                                      " AND first_window <= (SELECT min(previous) FROM windows)"),
                        ==, 0);
    }
}

/* The second window has an exit and no samples. */
static void test_joined_windows(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    burn(host, process, "work", 5);
    idle(host, SECOND);
    host_exit(host, process);
    idle(host, MINUTE);
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    int64_t cursor = 0;
    for (bool continues = true; continues;) {
        json_t *request = json_pack("{s:s, s:I}", "request", "window", "after", (json_int_t)cursor);
        g_autoptr(json_t) reply = host_ask(host, ROOT, request, profile);
        cursor = reply_number(reply, "cursor");
        continues = json_is_true(json_object_get(reply, "continues"));
    }
    g_assert_cmpint(profile->span.until_us, ==, START_US + 10 * SECOND);
    g_assert_cmpint(total_count(profile), ==, 5);
    g_assert_cmpint(profile->period_ns, ==, SIMULATED_PERIOD_NS);
}

static void test_reused_pid(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    burn(host, host_spawn(host, 10, "api", 1000, NULL), "first", 1);
    /* The same PID, at the same time after the boot. */
    host_reboot(host);
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    burn(host, process, "second", 20);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 20);
    host_exit(host, process);
    int64_t between_us = host->now.wall_us + 500;
    host_pass(host, 1000);
    process = host_spawn(host, 10, "launcher", 1000, NULL);
    burn(host, process, "third", 300);

    ProcessKey key = process->key;
    host_exit(host, process);
    process = host_spawn(host, 10, "program", 1000, NULL);
    process->key = key;
    host->sink->process_seen(host->sink->self, process);
    burn(host, process, "after_exec", 4000);
    for (int round = 0; round < 2; round++, idle(host, HOUR)) {
        g_assert_cmpint(count_of(host, .pid = 10), ==, 4300);
        g_assert_cmpint(count_of(host, .pid = 10, .span.until_us = between_us), ==, 20);
        g_assert_cmpint(count_of(host, .pid = 10, .span.until_us = START_US + SECOND), ==, 1);
        g_assert_cmpint(count_of(host, .service = "api"), ==, 21);
        g_assert_cmpint(count_of(host, .pid = 11), ==, NOT_FOUND);
    }
}

static void test_children(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    burn(host, host_spawn(host, 20, "earlier", 1000, &(ProcessKey){5, 1}), "work", 4000);
    ProcessInfo *master = host_spawn(host, 10, "api", 1000, &(ProcessKey){5, 2});
    ProcessInfo *worker = host_spawn(host, 11, "api", 1001, &master->key);
    worker->ancestors[worker->ancestor_count++] = master->ancestors[0];
    host->sink->process_seen(host->sink->self, worker);
    burn(host, master, "work", 1);
    burn(host, worker, "work", 20);
    host_exit(host, worker);
    for (int round = 0; round < 2; round++, idle(host, HOUR)) {
        g_assert_cmpint(count_of(host, .pid = 10), ==, 1);
        g_assert_cmpint(count_of(host, .pid = 10, .children = true), ==, 21);
        g_assert_cmpint(count_of(host, .pid = 5, .children = true), ==, 21);
        g_assert_cmpint(count_as(host, USER(1001), (Selector){.pid = 10, .children = true}), ==, 20);
        g_assert_cmpint(count_as(host, USER(1002), (Selector){.pid = 10, .children = true}), ==, DENIED);
    }
}

static void test_access(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    burn(host, host_spawn(host, 10, "mine", 1000, NULL), "work", 1);
    burn(host, host_spawn(host, 11, "theirs", 1001, NULL), "secret", 20);
    ProcessInfo *protected = host_spawn(host, 12, "mine", 1000, NULL);
    burn(host, protected, "secret", 300);
    protected->restricted = true;
    host->sink->process_seen(host->sink->self, protected);
    for (int round = 0; round < 3; round++, idle(host, round * DAY)) {
        g_assert_cmpint(count_of(host, .all = true), ==, 321);
        g_assert_cmpint(count_as(host, USER(1000), (Selector){.all = true}), ==, 1);
        g_assert_cmpint(count_as(host, USER(1000), (Selector){.service = "theirs"}), ==, NOT_FOUND);
        g_assert_cmpint(count_as(host, USER(1000), (Selector){.pid = 11}), ==, DENIED);
        g_assert_cmpint(count_as(host, USER(1000), (Selector){.pid = 12}), ==, DENIED);
        g_assert_cmpint(count_as(host, (Viewer){.uid = 1000, .gid = 7}, (Selector){.pid = 10}), ==, DENIED);
        const char *requests[] = {"{\"request\":\"window\", \"merge\":true}",
                                  "{\"request\":\"processes\", \"since_us\":1}"};
        for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
            g_autoptr(json_t) reply = host_ask(host, USER(1000), json_loads(requests[i], 0, NULL), NULL);
            g_autofree char *text = json_dumps(reply, 0);
            g_assert_true(strstr(text, "mine") || round == 0);
            g_assert_true(!strstr(text, "secret") && !strstr(text, "theirs") && !strstr(text, "\"pid\": 12"));
        }
    }
}

static void test_gaps(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    burn(host, process, "work", 5);
    host_pass(host, MINUTE - 5000);
    host_stop_daemon(host);
    host_pass(host, HOUR);
    host_start_daemon(host);
    burn(host, process, "work", 5);
    g_autoptr(json_t) reply = ask(host, "profile", (Selector){.pid = 10, .span.since_us = START_US - DAY});
    g_autoptr(json_t) gaps = json_pack("[[II]]", START_US + MINUTE, START_US + MINUTE + HOUR);
    g_assert_true(json_equal(json_object_get(reply, "gaps"), gaps));
    g_assert_cmpint(reply_number(reply, "since_us"), ==, START_US);
    g_assert_cmpint(reply_number(reply, "until_us"), ==, host->now.wall_us);
    g_assert_cmpint(count_of(host, .all = true, .span = {START_US + 2 * MINUTE, START_US + 3 * MINUTE}), ==,
                    NOT_FOUND);
}

static void test_clock_steps(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    host->settings.retention_us = 7 * DAY;
    history_configure(host->history, &host->settings);
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    const int64_t steps_us[] = {3650 * DAY, -3650 * DAY, -HOUR, -7300 * DAY, 7300 * DAY + 2 * HOUR};
    for (size_t i = 0; i < G_N_ELEMENTS(steps_us); i++) {
        host->now.wall_us += steps_us[i];
        int64_t since_us = host->now.wall_us;
        burn(host, process, "work", 10);
        idle(host, 10 * MINUTE);
        g_assert_cmpint(count_of(host, .pid = 10, .span = {since_us, host->now.wall_us}), ==, 10);
        g_assert_cmpint(count_of(host, .pid = 10), ==, 10 * (i + 1));
    }
    host_stop_daemon(host);
    host->now.wall_us += 3650 * DAY;
    host_reboot(host);
    idle(host, 10 * MINUTE);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 50);
}

static void test_age_limit(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    host->settings.retention_us = 7 * DAY;
    history_configure(host->history, &host->settings);
    ProcessInfo *old = host_spawn(host, 10, "old", 1000, NULL);
    burn(host, old, "forgotten", 1);
    host_exit(host, old);
    idle(host, 3 * DAY);
    burn(host, host_spawn(host, 11, "new", 1000, NULL), "kept", 20);
    idle(host, 4 * DAY - HOUR);
    g_assert_cmpint(count_of(host, .all = true), ==, 21);
    idle(host, DAY);
    g_assert_cmpint(count_of(host, .all = true), ==, 20);
    g_assert_cmpint(count_of(host, .pid = 10), ==, NOT_FOUND);
    g_assert_cmpint(stored_number(fixture, "SELECT count(*) FROM functions WHERE name = 'forgotten'"), ==, 0);
    g_assert_cmpint(stored_number(fixture, "SELECT count(*) FROM origins"), ==, 1);
    g_autoptr(json_t) page =
        host_ask(host, ROOT, json_pack("{s:s, s:I}", "request", "window", "after", START_US / 1000), NULL);
    g_assert_true(json_is_true(json_object_get(page, "expired")));
}

/* A million distinct stacks, one in twenty with a name of their own. */
static void test_flood(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    host->settings.max_store_bytes = 4 << 20;
    history_configure(host->history, &host->settings);
    burn(host, host_spawn(host, 10, "quiet", 1000, NULL), "work", 20);
    ProcessInfo *flood = host_spawn(host, 11, "flood", 1000, NULL);
    Frame frames[2];
    for (uint32_t i = 0; i < 1000000; i++) {
        if (i % 20 == 0) {
            g_autofree char *name = g_strdup_printf("generated_%0100u", i);
            frames[0] = frames[1] = (Frame){host_function(host, name, "<string>"), 1};
        }
        frames[1].line = i;
        host_sample(host, (Sample){.process = flood, .frames = frames, .depth = 2});
        host_pass(host, 1000);
        if (i % 20 == 19 && function_table_is_full(host->functions))
            host_clear_functions(host);
        if (i % 50000 == 0)
            host_settle(host);
    }
    idle(host, 0);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 20);
    g_assert_cmpint(stored_number(fixture, "PRAGMA page_count") * 4096, <=, 4 << 20);
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    g_autoptr(json_t) reply = host_ask(host, ROOT, query_request("profile", &(Selector){.pid = 11}), profile);
    g_assert_nonnull(strstr(reply_text(reply, "warning"), "size limit"));
    g_assert_cmpint(total_count(profile), >, 10000);
    g_assert_cmpint(ABS(total_count(profile) - (profile->span.until_us - profile->span.since_us) / 1000), <=,
                    1);
}

static void test_too_many_names(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    ProcessInfo *flood = host_spawn(host, 10, "flood", 1000, NULL);
    for (int i = 0; i < 110000; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "f%d", i);
        burn(host, flood, name, 1);
    }
    burn(host, host_spawn(host, 11, "quiet", 1000, NULL), "work", 1);
    idle(host, 0);
    g_assert_cmpint(stored_number(fixture, "SELECT count(*) FROM functions WHERE name GLOB 'f*'"), <=,
                    100000);
    g_assert_cmpint(stored_number(fixture, "SELECT count(*) FROM functions WHERE name = 'work'"), ==, 1);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 110000);
}

static void test_thread_churn(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    Frame frame = {host_function(host, "work", "app.py"), 1};
    for (pid_t thread = 1; thread <= 100000; thread++) {
        host_sample(host, (Sample){.process = process, .frames = &frame, .depth = 1, .thread_id = thread});
        host_pass(host, 10000);
    }
    idle(host, HOUR);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 100000);
    g_assert_cmpint(stored_number(fixture, "SELECT sum(charged_bytes) FROM blocks"), <, 50000);
}

/* Until the next test. */
static void allow_warnings(void) {
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
}

static void test_damage(Fixture *fixture, gconstpointer sql) {
    allow_warnings();
    Host *host = fixture->host;
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    burn(host, process, "before", 1);
    host_stop_daemon(host);
    if (sql)
        change_store(fixture, sql);
    else
        g_assert_true(g_file_set_contents(fixture->store, "not a database at all", -1, NULL));
    host_pass(host, SECOND);
    host_start_daemon(host);
    burn(host, process, "after", 20);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 20);
    host_settle(host);
    idle(host, 0);
    g_autoptr(json_t) status = store_status(host);
    g_assert_cmpstr(reply_text(status, "state"), ==, "ok");
    g_assert_cmpuint(json_array_size(json_object_get(status, "set_aside")), ==, 1);
    g_assert_no_errno(
        g_access(json_string_value(json_array_get(json_object_get(status, "set_aside"), 0)), F_OK));
    host_reboot(host);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 20);
}

static void test_unwritable(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    allow_warnings();
    Host *host = fixture->host;
    ProcessInfo *process = host_spawn(host, 10, "api", 1000, NULL);
    burn(host, process, "before", 1);
    idle(host, MINUTE);
    struct rlimit usual;
    g_assert_no_errno(getrlimit(RLIMIT_FSIZE, &usual));
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)fflush(stdout);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max}));
    burn(host, process, "during", 20);
    idle(host, MINUTE);
    g_autoptr(json_t) failing = store_status(host);
    int64_t count = count_of(host, .pid = 10);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &usual));
    g_assert_cmpstr(reply_text(failing, "state"), ==, "failing");
    g_assert_cmpint(count, ==, 21);
    idle(host, MINUTE);
    g_autoptr(json_t) recovered = store_status(host);
    g_assert_cmpstr(reply_text(recovered, "state"), ==, "ok");
    host_reboot(host);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 21);
}

static void check_refused(Host *host, const char *reason) {
    g_autoptr(GError) error = NULL;
    g_assert_null(history_new_simulated(&host->settings, &host->now, host->functions, &error));
    g_assert_nonnull(strstr(error->message, reason));
}

static void test_refusals(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    check_refused(fixture->host, "another smolderd");
    host_stop_daemon(fixture->host);
    change_store(fixture, "PRAGMA user_version = 2");
    g_autofree char *before = NULL, *after = NULL, *log = g_strconcat(fixture->store, "-wal", NULL);
    gsize before_size, after_size;
    g_assert_true(g_file_get_contents(fixture->store, &before, &before_size, NULL));
    check_refused(fixture->host, "newer Smolder");
    g_assert_true(g_file_get_contents(fixture->store, &after, &after_size, NULL));
    g_assert_cmpmem(before, before_size, after, after_size);
    g_assert_false(g_file_test(log, G_FILE_TEST_EXISTS));
}

/* Four children of PID 5, from 10 up, each in blocks of another level. They have 1, 10, 100 and 1,000 samples
 * of each of two stacks. The daemon was down once. Never write this file again. */
static void test_version_1(Fixture *fixture, G_GNUC_UNUSED gconstpointer unused) {
    Host *host = fixture->host;
    host_stop_daemon(host);
    g_autofree char *bytes = NULL;
    gsize size;
    g_assert_true(g_file_get_contents("tests/history/version-1.db", &bytes, &size, NULL));
    g_assert_true(g_file_set_contents(fixture->store, bytes, (gssize)size, NULL));
    host_reboot(host);
    g_autoptr(json_t) expected =
        json_pack("{s:[ii], s:[ii]}", "api 0 main:3;", 1111, 3333000, "api 3 größe:7;main:3;", 1111, 1111555);
    for (int round = 0; round < 2; round++, idle(host, 2 * DAY)) {
        g_autoptr(Profile) profile = profile_new(MODE_CPU);
        json_decref(
            host_ask(host, USER(1000), query_request("profile", &(Selector){.service = "api"}), profile));
        g_autoptr(json_t) found = json_object();
        model_add_profile(found, profile);
        g_assert_true(json_equal(found, expected));
        g_assert_cmpuint(profile->gaps->len, ==, 2);
        g_assert_cmpint(count_of(host, .pid = 5, .children = true), ==, 2222);
        for (int pid = 10, count = 2; pid < 14; pid++, count *= 10)
            g_assert_cmpint(count_of(host, .pid = pid), ==, count);
    }
}

static void test_in_memory(void) {
    g_autoptr(Host) host = host_new(NULL, START_US);
    host_start_daemon(host);
    burn(host, host_spawn(host, 10, "api", 1000, NULL), "work", 20);
    idle(host, HOUR);
    g_autoptr(json_t) status = store_status(host);
    g_assert_cmpstr(reply_text(status, "state"), ==, "memory");
    g_assert_cmpint(reply_number(status, "unwritten_windows"), ==, 0);
    g_assert_cmpint(count_of(host, .pid = 10), ==, 20);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
#define ADD(path, test, data) g_test_add("/history/" path, Fixture, data, set_up, test, tear_down)
    ADD("random-life/1", test_random_life, GUINT_TO_POINTER(1));
    ADD("random-life/2", test_random_life, GUINT_TO_POINTER(g_test_thorough() ? g_test_rand_int() : 2));
    ADD("roll-up", test_roll_up, NULL);
    ADD("roll-up-of-full-blocks", test_roll_up_of_full_blocks, NULL);
    ADD("roll-up-during-a-query/whole", test_roll_up_during_a_query, NULL);
    ADD("roll-up-during-a-query/middle", test_roll_up_across_two_parts, NULL);
    ADD("roll-up-during-a-query/edge", test_roll_up_during_a_query, GINT_TO_POINTER(true));
    ADD("summaries", test_summaries, NULL);
    ADD("summaries-expire", test_summaries_expire, NULL);
    ADD("joined-windows", test_joined_windows, NULL);
    ADD("reused-pid", test_reused_pid, NULL);
    ADD("children", test_children, NULL);
    ADD("access", test_access, NULL);
    ADD("gaps", test_gaps, NULL);
    ADD("clock-steps", test_clock_steps, NULL);
    ADD("age-limit", test_age_limit, NULL);
    ADD("flood", test_flood, NULL);
    ADD("too-many-names", test_too_many_names, NULL);
    ADD("thread-churn", test_thread_churn, NULL);
    ADD("damage/file", test_damage, NULL);
    ADD("damage/block", test_damage,
        "UPDATE blocks SET stacks = CAST(substr(stacks, 1, length(stacks) - 4) || 'oops' AS BLOB)");
    ADD("damage/table", test_damage, "DROP TABLE processes");
    ADD("unwritable", test_unwritable, NULL);
    ADD("refusals", test_refusals, NULL);
    ADD("version-1", test_version_1, NULL);
    g_test_add_func("/history/in-memory", test_in_memory);
    return g_test_run();
}

/* Drives one of the daemon's recordings, and saves its profile. */
#include "client/live/recorder.h"

#include "client/formats/formats.h"
#include "client/live/user.h"
#include "client/output.h"
#include "client/query.h"

#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#define DEFAULT_ROWS 15

void recorder_clear(Recorder *recorder) {
    g_free(recorder->mode_name);
    g_strfreev(recorder->outputs);
    g_clear_pointer(&recorder->link, link_free);
    g_clear_pointer(&recorder->profile, profile_free);
    g_clear_error(&recorder->failure);
}

static const Format *format_of(const char *path, GError **error) {
    return format_choose(NULL, path, "folded", error);
}

static bool check_options(Recorder *recorder, GError **error) {
    recorder->mode = recorder->mode_name ? name_index(MODE_NAMES, MODE_COUNT, recorder->mode_name) : MODE_CPU;
    if (recorder->mode == MODE_COUNT)
        return fail(error, ERROR_USAGE, "--mode is cpu, wall or memory, not '%s'", recorder->mode_name);
    if (recorder->frequency_hz < 0 || recorder->frequency_hz > MAX_FREQUENCY_HZ)
        return fail(error, ERROR_USAGE, "--frequency is from 1 to %d Hz", MAX_FREQUENCY_HZ);
    if (recorder->top.limit < 0)
        return fail(error, ERROR_USAGE, "--limit cannot be negative");
    for (char **path = recorder->outputs; path && *path; path++)
        if (!format_of(*path, error))
            return false;
    return true;
}

bool recorder_parse(Recorder *recorder, Invocation *invocation, const GOptionEntry *entries, GError **error) {
    const GOptionEntry common[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME_ARRAY, &recorder->outputs,
         "Save as .html, .svg, .pb.gz, .folded, .speedscope.json or .pstats; may be repeated", "FILE"},
        {"mode", 0, 0, G_OPTION_ARG_STRING, &recorder->mode_name,
         "cpu (the default), wall for waiting too, or memory", "MODE"},
        {"frequency", 0, 0, G_OPTION_ARG_INT, &recorder->frequency_hz, "Samples a second (default 99)", "HZ"},
        {"limit", 'n', 0, G_OPTION_ARG_INT, &recorder->top.limit, "Rows in the table (default 15; 0 for all)",
         "N"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &recorder->json, "Print JSON in place of the table", NULL},
    };
    g_autoptr(GArray) all = g_array_new(TRUE, TRUE, sizeof(GOptionEntry));
    g_array_append_vals(all, common, G_N_ELEMENTS(common));
    for (; entries->long_name; entries++)
        g_array_append_vals(all, entries, 1);
    recorder->top.limit = DEFAULT_ROWS;
    return command_parse(invocation, (GOptionEntry *)all->data, error, view_option_group(&recorder->top.view),
                         NULL) &&
           check_options(recorder, error);
}

/* A mistyped folder must not cost the user a long run. */
static bool check_outputs(const Recorder *recorder, GError **error) {
    for (char **path = recorder->outputs; path && *path; path++) {
        /* Opening a pipe for a moment would end its reader. */
        if (g_file_test(*path, G_FILE_TEST_EXISTS) &&
            !g_file_test(*path, G_FILE_TEST_IS_REGULAR | G_FILE_TEST_IS_DIR))
            continue;
        g_autoptr(Output) trial = output_open(*path, error);
        if (!trial)
            return false;
    }
    return true;
}

static bool ask_lost_samples(const Recorder *recorder, int64_t *lost, GError **error) {
    g_autoptr(json_t) status =
        connection_ask(recorder->link->connection, query_request("status", NULL), error);
    const json_t *samples = json_object_get(status, "samples");
    *lost = json_integer_value(json_object_get(samples, "taken")) -
            json_integer_value(json_object_get(samples, "kept"));
    return status != NULL;
}

bool recorder_start(Recorder *recorder, const char *socket_path, pid_t pid, bool descendants,
                    GError **error) {
    recorder->profile = profile_new(recorder->mode);
    recorder->started_us = g_get_real_time();
    recorder->link = link_new(socket_path, pid ? pid : getpid(), error);
    if (!recorder->link || !user_assume(error) || !check_outputs(recorder, error))
        return false;
    if (!ask_lost_samples(recorder, &recorder->lost_before, error))
        return link_explain(recorder->link, error);
    json_t *request = query_request("record", &(Selector){.pid = pid});
    json_object_update_new(request,
                           json_pack("{s:b, s:s, s:i}", "descendants", descendants, "mode",
                                     MODE_NAMES[recorder->mode], "frequency_hz", recorder->frequency_hz));
    g_autoptr(json_t) reply = connection_ask(recorder->link->connection, request, error);
    return reply || link_explain(recorder->link, error);
}

static void forget_ids(json_t *reply, int64_t started_us) {
    size_t i;
    json_t *entry;
    json_array_foreach(json_object_get(reply, "processes"), i, entry) json_object_update_new(
        entry, json_pack("{s:i, s:I}", "pid", 0, "started_us", (json_int_t)started_us));
    json_array_foreach(json_object_get(reply, "contexts"), i, entry)
        json_array_set_new(entry, 1, json_integer(0));
}

/* Is true if more is to come. */
static bool receive(Recorder *recorder) {
    g_autoptr(json_t) reply = connection_receive(recorder->link->connection, &recorder->failure);
    if (!reply)
        return link_explain(recorder->link, &recorder->failure);
    if (recorder->merge_processes)
        forget_ids(reply, recorder->started_us);
    return query_add_reply(recorder->profile, reply, &recorder->failure) &&
           json_is_true(json_object_get(reply, "more"));
}

bool recorder_wait(Recorder *recorder, int first, int second, int timeout_ms) {
    int daemon = recorder->failure ? -1 : connection_descriptor(recorder->link->connection);
    struct pollfd watched[] = {{daemon, POLLIN, 0}, {first, POLLIN, 0}, {second, POLLIN, 0}};
    (void)poll(watched, G_N_ELEMENTS(watched), timeout_ms);
    if (watched[0].revents && !receive(recorder) && !recorder->failure)
        (void)fail(&recorder->failure, ERROR_FAILED, "the daemon ended it");
    return watched[1].revents || watched[2].revents;
}

static void warn_of_unreadable_processes(const Recorder *recorder) {
    json_t *request = query_request("processes", &(Selector){.span.since_us = recorder->started_us});
    g_autoptr(json_t) reply = connection_ask(recorder->link->connection, request, NULL);
    g_autoptr(GHashTable) said = g_hash_table_new(g_str_hash, g_str_equal);
    size_t i;
    json_t *listed;
    json_array_foreach(json_object_get(reply, "processes"), i, listed) {
        const char *name, *problem;
        if (json_unpack(listed, "{s:s, s:s}", "name", &name, "problem", &problem) < 0 || !*problem)
            continue;
        for (guint p = 1; p < recorder->profile->processes->len; p++)
            if (g_str_equal(profile_process(recorder->profile, p)->name, name) &&
                g_hash_table_add(said, (char *)problem))
                fprintf(stderr, "smolder: the Python frames of %s cannot be read: %s\n",
                        profile_process(recorder->profile, p)->name,
                        profile_add_string(recorder->profile, problem));
    }
}

/* A thread's first samples can come before it has its Python name. It is one thread, under its last name. */
static void settle_thread_names(Profile *profile) {
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
    for (guint i = profile->samples->len; i-- > 0;) {
        ProfileSample *sample = &g_array_index(profile->samples, ProfileSample, i);
        SampleContext context = *profile_context(profile, sample->context);
        gpointer thread = GSIZE_TO_POINTER((uint64_t)context.process << 32 | (uint32_t)context.thread_id);
        const char *last = g_hash_table_lookup(names, thread);
        if (!last) {
            g_hash_table_insert(names, thread, (gpointer)context.thread_name);
        } else if (context.thread_id && last != context.thread_name) {
            context.thread_name = last;
            sample->context = profile_add_context(profile, &context);
        }
    }
}

void recorder_stop(Recorder *recorder) {
    if (!recorder->failure &&
        connection_send(recorder->link->connection, query_request("stop", NULL), &recorder->failure))
        while (receive(recorder))
            ;
    settle_thread_names(recorder->profile);
    int64_t lost;
    if (!recorder->failure && ask_lost_samples(recorder, &lost, NULL)) {
        if (lost > recorder->lost_before)
            fprintf(stderr, "smolder: the daemon lost %" PRId64 " samples meanwhile: lower --frequency\n",
                    lost - recorder->lost_before);
        warn_of_unreadable_processes(recorder);
    }
    g_clear_pointer(&recorder->link, link_free);
}

bool recorder_save(Recorder *recorder, GError **error) {
    g_autoptr(GError) first = g_steal_pointer(&recorder->failure);
    g_prefix_error(&first, "the recording was cut short: ");
    for (char **path = recorder->outputs; path && *path; path++)
        if (format_save(format_of(*path, NULL), recorder->profile, &recorder->top.view, *path,
                        first ? NULL : &first) &&
            !recorder->json && !g_str_equal(*path, "-")) {
            Terminal terminal = terminal_of(stderr);
            terminal_line(&terminal, STYLE_PLAIN, "Wrote %s", profile_add_string(recorder->profile, *path));
        }
    if (!first)
        return true;
    g_propagate_error(error, g_steal_pointer(&first));
    return false;
}

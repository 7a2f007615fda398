/* Asks the daemon for profiles, and reads its replies into the profile model. */
#include "client/query.h"

#include "include/errors.h"
#include "include/text.h"
#include "include/varint.h"

#define MAX_CHAIN 256
#define MIN_NODE_CHARACTERS 4 /* Three varints, in base64. */

json_t *query_request(const char *kind, const Selector *selector) {
    json_t *request = json_pack("{s:s, s:b}", "request", kind, "packed", true);
    if (!selector)
        return request;
    if (selector->pid)
        json_object_set_new(request, "pid", json_integer(selector->pid));
    const char *names[][2] = {
        {"service", selector->service}, {"unit", selector->unit}, {"container", selector->container}};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        /* The daemon knows names in their printable form. */
        g_autofree char *name = names[i][1] ? text_printable(names[i][1], strlen(names[i][1])) : NULL;
        if (name)
            json_object_set_new(request, names[i][0], json_string(name));
    }
    json_object_update_new(request,
                           json_pack("{s:b, s:b, s:I, s:I}", "all", selector->all, "children",
                                     selector->children, "since_us", (json_int_t)selector->span.since_us,
                                     "until_us", (json_int_t)selector->span.until_us));
    return request;
}

/* Each of these maps the reply's indexes to the profile's. */
typedef struct {
    Profile *profile;
    GArray *functions, *processes, *contexts, *nodes;
} Reader;

static uint32_t mapped(const GArray *map, size_t index) {
    return g_array_index(map, uint32_t, index);
}

static void map_next(GArray *map, uint32_t index) {
    g_array_append_val(map, index);
}

static bool read_function(Reader *reader, json_t *fields) {
    Function function;
    const char *kind;
    json_int_t first_line;
    if (json_unpack(fields, "[ssssI]", &kind, &function.name, &function.file, &function.object, &first_line))
        return false;
    function.kind = name_index(KIND_NAMES, KIND_COUNT, kind);
    function.first_line = first_line;
    if (function.kind == KIND_COUNT)
        return false;
    map_next(reader->functions, profile_add_function(reader->profile, &function));
    return true;
}

static bool read_process(Reader *reader, json_t *fields) {
    ProfileProcess process;
    json_int_t uid, gid, started_us;
    if (json_unpack(fields, "{s:i, s:I, s:I, s:I, s:s, s:s, s:s, s:s, s:s, s:s}", "pid", &process.pid, "uid",
                    &uid, "gid", &gid, "started_us", &started_us, "name", &process.name, "service",
                    &process.service, "unit", &process.unit, "container", &process.container, "pod",
                    &process.pod, "python", &process.python))
        return false;
    process.uid = uid;
    process.gid = gid;
    process.started_us = started_us;
    map_next(reader->processes, profile_add_process(reader->profile, &process));
    return true;
}

static bool read_context(Reader *reader, json_t *fields) {
    SampleContext context;
    const char *state;
    int process, flags;
    if (json_unpack(fields, "[iisiss]", &process, &context.thread_id, &context.thread_name, &flags, &state,
                    &context.system_call) ||
        (guint)process >= reader->processes->len)
        return false;
    context.process = mapped(reader->processes, process);
    context.flags = flags;
    context.state = name_index(STATE_NAMES, STATE_COUNT, state);
    if (context.state == STATE_COUNT)
        return false;
    map_next(reader->contexts, profile_add_context(reader->profile, &context));
    return true;
}

static bool read_each(Reader *reader, const json_t *array, bool (*read)(Reader *, json_t *)) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!read(reader, json_array_get(array, i)))
            return false;
    return json_is_array(array);
}

/* Reads a node and those that each hang from the one before, as most do. */
static void read_nodes(Reader *reader, ByteCursor *numbers) {
    Profile *profile = reader->profile;
    ByteCursor next = *numbers; /* A copy stays in registers. */
    guint known = reader->nodes->len, count = 0;
    uint64_t back = varint_read_below(&next, known + 1);
    Frame frames[MAX_CHAIN];
    for (;;) {
        uint64_t function = varint_read_below(&next, reader->functions->len);
        uint32_t line = varint_read(&next);
        if (next.failed || back == 0) {
            byte_cursor_fail(numbers);
            return;
        }
        function = mapped(reader->functions, function);
        /* Which native frames a view hides can depend on their lines. */
        bool merged = profile->merges_lines && profile_function(profile, function)->kind == KIND_PYTHON;
        frames[count++] = (Frame){.function = function, .line = merged ? 0 : line};
        if (count == MAX_CHAIN || !byte_cursor_left(&next) || *next.at != 1)
            break;
        next.at++;
    }
    *numbers = next;
    g_array_set_size(reader->nodes, known + count);
    profile_add_nodes(profile, mapped(reader->nodes, known - back), frames, count,
                      &g_array_index(reader->nodes, uint32_t, known));
}

static void read_sample(Reader *reader, ByteCursor *numbers) {
    uint64_t node = varint_read_below(numbers, reader->nodes->len);
    uint64_t context = varint_read_below(numbers, reader->contexts->len);
    int64_t count = (int64_t)varint_read_below(numbers, INT64_MAX);
    int64_t value = (int64_t)varint_read_below(numbers, INT64_MAX);
    if (!numbers->failed)
        profile_add_sample(
            reader->profile,
            &(ProfileSample){mapped(reader->nodes, node), mapped(reader->contexts, context), count, value});
}

static bool read_numbers(Reader *reader, const json_t *field, void (*read)(Reader *, ByteCursor *)) {
    g_autoptr(GString) bytes = g_string_sized_new(json_string_length(field) + 3);
    if (json_is_string(field)) {
        int state = 0;
        guint saved = 0;
        bytes->len = g_base64_decode_step(json_string_value(field), json_string_length(field),
                                          (guchar *)bytes->str, &state, &saved);
    }
    for (size_t i = 0; i < json_array_size(field); i++)
        varint_append(bytes, json_integer_value(json_array_get(field, i)));
    ByteCursor numbers = byte_cursor(bytes->str, bytes->len);
    while (byte_cursor_left(&numbers))
        read(reader, &numbers);
    return field && !numbers.failed;
}

static void read_heading(Profile *profile, const json_t *reply) {
    profile->has_values = true;
    if (reply_number(reply, "period_ns")) /* A reply without samples knows none. */
        profile->period_ns = reply_number(reply, "period_ns");
    if (json_object_get(reply, "title"))
        profile->title = profile_add_string(profile, json_string_value(json_object_get(reply, "title")));
    json_int_t since_us, until_us;
    if (!json_unpack((json_t *)reply, "{s:I, s:I}", "since_us", &since_us, "until_us", &until_us) &&
        since_us) {
        profile->span.since_us = profile->span.since_us ? MIN(profile->span.since_us, since_us) : since_us;
        profile->span.until_us = MAX(profile->span.until_us, until_us);
    }
    const json_t *gaps = json_object_get(reply, "gaps");
    for (size_t i = 0; i < json_array_size(gaps); i++)
        if (!json_unpack(json_array_get(gaps, i), "[II]", &since_us, &until_us))
            g_array_append_vals(profile->gaps, &(Span){since_us, until_us}, 1);
}

bool query_add_reply(Profile *profile, const json_t *reply, GError **error) {
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) processes = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) contexts = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) nodes = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    Reader reader = {profile, functions, processes, contexts, nodes};
    map_next(nodes, ROOT_NODE);
    read_heading(profile, reply);
    profile_expect_nodes(profile, json_string_length(json_object_get(reply, "nodes")) / MIN_NODE_CHARACTERS);
    return (read_each(&reader, json_object_get(reply, "functions"), read_function) &&
            read_each(&reader, json_object_get(reply, "processes"), read_process) &&
            read_each(&reader, json_object_get(reply, "contexts"), read_context) &&
            read_numbers(&reader, json_object_get(reply, "nodes"), read_nodes) &&
            read_numbers(&reader, json_object_get(reply, "samples"), read_sample)) ||
           fail(error, ERROR_FAILED, "the daemon's reply is not a profile that this release can read");
}

json_t *query_ask(Connection *connection, json_t *request, Profile *profile, GError **error) {
    if (!connection_send(connection, request, error))
        return NULL;
    for (;;) {
        g_autoptr(json_t) reply = connection_receive(connection, error);
        if (!reply || !query_add_reply(profile, reply, error))
            return NULL;
        if (!json_is_true(json_object_get(reply, "more")))
            return g_steal_pointer(&reply);
    }
}

json_t *query_window(Connection *connection, const char *reader, int64_t cursor, int64_t since_us, bool merge,
                     Profile *profile, GError **error) {
    json_t *request = query_request("window", NULL);
    json_object_update_new(request,
                           json_pack("{s:s*, s:I, s:I, s:b}", "reader", reader, "after", (json_int_t)cursor,
                                     "since_us", (json_int_t)since_us, "merge", merge));
    return query_ask(connection, request, profile, error);
}

bool query_close_window(Connection *connection, int64_t *time_us, GError **error) {
    g_autoptr(json_t) reply = connection_ask(connection, query_request("close_window", NULL), error);
    *time_us = json_integer_value(json_object_get(reply, "time_us"));
    return reply != NULL;
}

void query_print_warning(const json_t *reply) {
    const char *warning = json_string_value(json_object_get(reply, "warning"));
    g_autofree char *text = warning ? text_printable(warning, strlen(warning)) : NULL;
    if (text)
        fprintf(stderr, "smolder: %s\n", text);
}

Profile *query_profile(Connection *connection, const Selector *selector, bool by_thread, bool ignore_lines,
                       GError **error) {
    json_t *request = query_request("profile", selector);
    json_object_set_new(request, "by_thread", json_boolean(by_thread));
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    profile->merges_lines = ignore_lines;
    g_autoptr(json_t) last = query_ask(connection, request, profile, error);
    if (!last)
        return NULL;
    query_print_warning(last);
    return g_steal_pointer(&profile);
}

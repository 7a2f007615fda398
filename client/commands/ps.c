/* smolder ps: the Python processes that the daemon sees, and what they use. */
#include "client/commands.h"
#include "client/query.h"
#include "client/terminal/quantity.h"
#include "client/terminal/table.h"
#include "client/times.h"

#include <pwd.h>

#define SHORT_CONTAINER_ID 12

static int busiest_first(gconstpointer one_element, gconstpointer other_element) {
    const json_t *one = *(json_t *const *)one_element, *other = *(json_t *const *)other_element;
    int64_t order = reply_number(other, "cpu_ns") - reply_number(one, "cpu_ns");
    order = order ? order : reply_number(one, "pid") - reply_number(other, "pid");
    return (order > 0) - (order < 0);
}

static void sort_processes(json_t *processes) {
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(processes); i++)
        g_ptr_array_add(sorted, json_incref(json_array_get(processes, i)));
    g_ptr_array_sort(sorted, busiest_first);
    for (size_t i = 0; i < sorted->len; i++)
        json_array_set_new(processes, i, sorted->pdata[i]);
}

static bool any_has(const json_t *processes, const char *field) {
    for (size_t i = 0; i < json_array_size(processes); i++)
        if (*reply_text(json_array_get(processes, i), field))
            return true;
    return false;
}

static void add_share(Table *table, int64_t part, int64_t whole) {
    table_add(table, "%s", whole > 0 ? quantity_share((double)part / (double)whole).text : "-");
}

/* `users` keeps the names by uid: a look-up reads a file, or asks a server. */
static const char *user_name(GHashTable *users, uid_t uid) {
    char *name = g_hash_table_lookup(users, GUINT_TO_POINTER(uid));
    if (!name) {
        const struct passwd *user = getpwuid(uid);
        name = user ? g_strdup(user->pw_name) : g_strdup_printf("%u", uid);
        g_hash_table_insert(users, GUINT_TO_POINTER(uid), name);
    }
    return name;
}

static void add_row(Table *table, GHashTable *users, const json_t *process, bool has_span,
                    bool has_containers) {
    int64_t cpu_ns = reply_number(process, "cpu_ns"), ended_us = reply_number(process, "ended_us");
    table_add(table, "%" PRId64, reply_number(process, "pid"));
    table_add(table, "%s", user_name(users, reply_number(process, "uid")));
    if (has_span)
        table_add(table, "%s", quantity_duration(cpu_ns).text);
    add_share(table, cpu_ns / 1000, reply_number(process, "elapsed_us"));
    /* Nothing is known of the GIL and the collector in an interpreter that cannot be read. */
    int64_t readable_ns = *reply_text(process, "problem") ? 0 : cpu_ns;
    add_share(table, reply_number(process, "gil_ns"), readable_ns);
    add_share(table, reply_number(process, "collecting_ns"), readable_ns);
    table_add(table, "%s", *reply_text(process, "python") ? reply_text(process, "python") : "?");
    table_add(table, "%s", reply_text(process, "service"));
    table_add(table, "%s", reply_text(process, "name"));
    if (has_containers)
        table_add(table, "%.*s", SHORT_CONTAINER_ID, reply_text(process, "container"));
    if (has_span)
        table_add(table, "%s",
                  json_is_true(json_object_get(process, "live")) ? "running"
                  : ended_us                                     ? quantity_moment(ended_us).text
                                                                 : "unknown");
    table_add(table, "%s", quantity_moment(reply_number(process, "started_us")).text);
}

static void print_table(const Terminal *terminal, const json_t *processes, bool has_span) {
    bool has_containers = any_has(processes, "container");
    g_autoptr(Table) table = table_new();
    table_add_column(table, "PID", COLUMN_RIGHT);
    table_add_column(table, "USER", COLUMN_CUT_END);
    if (has_span)
        table_add_column(table, "TIME", COLUMN_RIGHT);
    table_add_column(table, "CPU", COLUMN_RIGHT);
    table_add_column(table, "GIL", COLUMN_RIGHT | COLUMN_OPTIONAL);
    table_add_column(table, "GC", COLUMN_RIGHT | COLUMN_OPTIONAL);
    table_add_column(table, "PYTHON", COLUMN_LEFT);
    table_add_column(table, "SERVICE", COLUMN_CUT_END);
    table_add_column(table, "PROGRAM", COLUMN_CUT_START);
    if (has_containers)
        table_add_column(table, "CONTAINER", COLUMN_OPTIONAL);
    if (has_span)
        table_add_column(table, "ENDED", COLUMN_OPTIONAL);
    table_add_column(table, "STARTED", COLUMN_OPTIONAL);
    g_autoptr(GHashTable) users = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (size_t i = 0; i < json_array_size(processes); i++)
        add_row(table, users, json_array_get(processes, i), has_span, has_containers);
    table_print(table, terminal);
}

static void print_processes(const json_t *reply, bool has_span) {
    Terminal out = terminal_of(stdout), notes = terminal_of(stderr);
    const json_t *processes = json_object_get(reply, "processes"), *gaps = json_object_get(reply, "gaps");
    print_table(&out, processes, has_span);
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        if (*reply_text(process, "problem"))
            terminal_line(&out, STYLE_YELLOW, "%" PRId64 " has no Python frames: %s",
                          reply_number(process, "pid"), reply_text(process, "problem"));
    }
    (void)fflush(stdout);
    if (has_span)
        terminal_line(&notes, STYLE_DIM, "From %s to %s.",
                      quantity_moment(reply_number(reply, "since_us")).text,
                      quantity_moment(reply_number(reply, "until_us")).text);
    json_int_t since_us, until_us;
    for (size_t i = 0; json_unpack(json_array_get(gaps, i), "[II]", &since_us, &until_us) == 0; i++)
        terminal_line(&notes, STYLE_YELLOW, "The daemon was down from %s to %s.",
                      quantity_moment(since_us).text, quantity_moment(until_us).text);
    if (reply_number(reply, "omitted"))
        terminal_line(&notes, STYLE_YELLOW, "%" PRId64 " less busy processes are left out.",
                      reply_number(reply, "omitted"));
    if (!json_array_size(processes))
        terminal_line(&notes, STYLE_DIM, "No Python process that you may see %s.",
                      has_span ? "ran then" : "is running; --since lists exited ones");
}

static bool run(Invocation *invocation, GError **error) {
    g_autofree char *since = NULL, *until = NULL;
    gboolean as_json = FALSE;
    const GOptionEntry entries[] = {
        {"since", 0, 0, G_OPTION_ARG_STRING, &since,
         "List exited processes too, from this time: 90s, 2h, 03:00 or ISO 8601", "TIME"},
        {"until", 0, 0, G_OPTION_ARG_STRING, &until, "Up to this time", "TIME"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print JSON", NULL},
        G_OPTION_ENTRY_NULL,
    };
    Selector selector = {0};
    if (!command_parse(invocation, entries, error, NULL) ||
        !parse_range(since, until, g_get_real_time(), &selector.span.since_us, &selector.span.until_us,
                     error))
        return false;
    g_autoptr(Connection) connection = connection_new(invocation->socket_path, error);
    g_autoptr(json_t) reply =
        connection ? connection_ask(connection, query_request("processes", &selector), error) : NULL;
    if (!reply)
        return false;
    query_print_warning(reply);
    sort_processes(json_object_get(reply, "processes"));
    if (as_json)
        print_json(g_steal_pointer(&reply));
    else
        print_processes(reply, selector.span.since_us || selector.span.until_us);
    return true;
}

const Command ps_command = {
    .name = "ps",
    .arguments = "",
    .summary = "List the Python processes, with their CPU use",
    .examples = "  smolder ps\n  smolder ps --since 03:00 --until 03:30",
    .run = run,
};

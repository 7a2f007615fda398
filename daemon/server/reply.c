/* Builds the lines that the daemon sends. */
#include "daemon/server/reply.h"

#include "include/errors.h"

/* Profiles have too many elements to hold as jansson's values, so they are written as they come. */
typedef struct {
    GString *text;
    uint32_t count;
} List;

struct ProfileReply {
    List functions, processes, contexts;
    GString *nodes, *samples; /* Varints. */
    uint32_t node_count;
    uint32_t path[MAX_STACK_FRAMES + 1]; /* The nodes of the last stack, from the root. */
};

static int append_text(const char *text, size_t length, void *line) {
    g_string_append_len(line, text, (gssize)length);
    return 0;
}

static void append_json(GString *line, json_t *value) {
    json_dump_callback(value, append_text, line, JSON_COMPACT);
    json_decref(value);
}

GString *reply_line(json_t *object) {
    GString *line = g_string_new(NULL);
    append_json(line, object);
    return g_string_append_c(line, '\n');
}

GString *reply_error_line(const GError *error) {
    bool has_name = error->domain == SMOLDER_ERROR && error->code < (int)G_N_ELEMENTS(ERROR_NAMES);
    g_autofree char *message = g_utf8_make_valid(error->message, -1);
    return reply_line(json_pack("{s:{s:s, s:s}}", "error", "code",
                                ERROR_NAMES[has_name ? error->code : ERROR_FAILED], "message", message));
}

static json_t *describe_process(const ProcessInfo *process, int64_t started_us) {
    return json_pack("{s:i, s:I, s:I, s:I, s:s, s:s, s:s, s:s, s:s, s:s}", "pid", process->key.pid, "uid",
                     (json_int_t)process->uid, "gid", (json_int_t)process->gid, "started_us",
                     (json_int_t)started_us, "name", process->name, "service", process->service, "unit",
                     process->unit, "container", process->container, "pod", process->pod, "python",
                     process->python);
}

json_t *reply_process(const ProcessRecord *record, bool live, const Usage *usage, int64_t elapsed_us) {
    const ProcessInfo *info = &record->info;
    json_t *process = describe_process(info, record->started_us);
    json_object_update_new(process, json_pack("{s:i, s:b, s:I, s:s, s:I, s:I, s:I, s:I, s:I}", "parent",
                                              info->ancestor_count ? info->ancestors[0].pid : 0, "live", live,
                                              "ended_us", (json_int_t)record->ended_us, "problem",
                                              info->problem, "samples", (json_int_t)usage->samples, "cpu_ns",
                                              (json_int_t)usage->cpu_ns, "gil_ns", (json_int_t)usage->gil_ns,
                                              "collecting_ns", (json_int_t)usage->collecting_ns, "elapsed_us",
                                              (json_int_t)elapsed_us));
    return process;
}

ProfileReply *profile_reply_new(void) {
    ProfileReply *reply = g_new0(ProfileReply, 1);
    reply->functions.text = g_string_new(NULL);
    reply->processes.text = g_string_new(NULL);
    reply->contexts.text = g_string_new(NULL);
    reply->nodes = g_string_new(NULL);
    reply->samples = g_string_new(NULL);
    return reply;
}

void profile_reply_free(ProfileReply *reply) {
    g_string_free(reply->functions.text, TRUE);
    g_string_free(reply->processes.text, TRUE);
    g_string_free(reply->contexts.text, TRUE);
    g_string_free(reply->nodes, TRUE);
    g_string_free(reply->samples, TRUE);
    g_free(reply);
}

static uint32_t start_element(List *list) {
    if (list->count)
        g_string_append_c(list->text, ',');
    return list->count++;
}

static uint32_t add_to_list(List *list, json_t *element) {
    uint32_t index = start_element(list);
    append_json(list->text, element);
    return index;
}

/* Appends valid UTF-8 as a JSON string, and a comma. */
static void append_string(GString *line, const char *text) {
    g_string_append_c(line, '"');
    while (*text) {
        const char *plain = text;
        while ((guchar)*text >= ' ' && *text != '"' && *text != '\\')
            text++;
        g_string_append_len(line, plain, text - plain);
        if (*text)
            g_string_append_printf(line, "\\u%04x", *text++);
    }
    g_string_append_c(line, '"');
    g_string_append_c(line, ',');
}

/* There are thousands, and jansson would take as long for them as the store does. */
uint32_t profile_reply_add_function(ProfileReply *reply, const Function *function) {
    uint32_t index = start_element(&reply->functions);
    GString *line = g_string_append_c(reply->functions.text, '[');
    const char *texts[] = {KIND_NAMES[function->kind], function->name, function->file, function->object};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        append_string(line, texts[i]);
    char end[sizeof "4294967295]"];
    g_string_append_len(line, end, snprintf(end, sizeof end, "%u]", function->first_line));
    return index;
}

uint32_t profile_reply_add_process(ProfileReply *reply, const ProcessInfo *process, int64_t started_us) {
    return add_to_list(&reply->processes, describe_process(process, started_us));
}

uint32_t profile_reply_add_context(ProfileReply *reply, uint32_t process, const Sample *thread) {
    return add_to_list(&reply->contexts,
                       json_pack("[iisiss]", process, thread->thread_id,
                                 thread->thread_name ? thread->thread_name : "", thread->flags,
                                 STATE_NAMES[thread->state], thread->system_call ? thread->system_call : ""));
}

uint32_t profile_reply_add_stack(ProfileReply *reply, const Frame *frames, size_t depth, size_t shared) {
    uint8_t *at = varint_reserve(reply->nodes, 3 * (depth - shared));
    for (size_t i = shared; i < depth; i++) {
        reply->path[i + 1] = ++reply->node_count;
        at = varint_write(at, reply->path[i + 1] - reply->path[i]);
        at = varint_write(varint_write(at, frames[i].function), frames[i].line);
    }
    varint_commit(reply->nodes, at);
    return reply->path[depth];
}

void profile_reply_add_sample(ProfileReply *reply, uint32_t node, uint32_t context, uint64_t count,
                              uint64_t value) {
    uint8_t *at = varint_write(varint_write(varint_reserve(reply->samples, 4), node), context);
    varint_commit(reply->samples, varint_write(varint_write(at, count), value));
}

size_t profile_reply_bytes(const ProfileReply *reply) {
    return reply->functions.text->len + reply->processes.text->len + reply->contexts.text->len +
           reply->nodes->len + reply->samples->len;
}

static void append_list(GString *line, const char *name, const List *list) {
    g_string_append_printf(line, ",\"%s\":[", name);
    g_string_append_len(line, list->text->str, (gssize)list->text->len);
    g_string_append_c(line, ']');
}

static void append_numbers(GString *line, const char *name, const GString *varints, bool packed) {
    g_string_append_printf(line, ",\"%s\":%c", name, packed ? '"' : '[');
    if (packed) {
        size_t length = line->len;
        char *text = g_string_set_size(line, length + (varints->len / 3 + 2) * 4)->str;
        int state = 0, saved = 0;
        length += g_base64_encode_step((const guchar *)varints->str, varints->len, FALSE, text + length,
                                       &state, &saved);
        g_string_truncate(line, length + g_base64_encode_close(FALSE, text + length, &state, &saved));
    }
    for (ByteCursor numbers = byte_cursor(varints->str, varints->len);
         !packed && byte_cursor_left(&numbers);) {
        char digits[24];
        uint64_t number = varint_read(&numbers);
        g_string_append_len(
            line, digits,
            snprintf(digits, sizeof digits, "%" PRIu64 "%s", number, byte_cursor_left(&numbers) ? "," : ""));
    }
    g_string_append_c(line, packed ? '"' : ']');
}

GString *profile_reply_line(const ProfileReply *reply, json_t *heading, bool packed) {
    GString *line = g_string_sized_new(profile_reply_bytes(reply) / 3 * 4 + BUFSIZ);
    append_json(line, heading);
    g_string_truncate(line, line->len - 1); /* Opens the object again. */
    append_list(line, "functions", &reply->functions);
    append_list(line, "processes", &reply->processes);
    append_list(line, "contexts", &reply->contexts);
    append_numbers(line, "nodes", reply->nodes, packed);
    append_numbers(line, "samples", reply->samples, packed);
    return g_string_append(line, "}\n");
}

/* Encodes a profile as pprof. IDs count from 1 in table order, as Parca demands. */
#include "client/formats/pprof.h"

#include "client/formats/pprof_schema.h"
#include "client/formats/stacks.h"
#include "client/formats/wire.h"
#include "client/views/names.h"

#include <inttypes.h>

typedef struct {
    const Profile *profile;
    bool labelled;
    bool has_value[VALUE_COUNT];
    Stacks stacks;
    GString *out, *message, *inner; /* One for each level of nesting. */
    GString *string_table;
    GHashTable *strings, *mappings; /* Text -> its number. */
} Writer;

static uint64_t add_string(Writer *writer, const char *text) {
    gpointer number;
    if (g_hash_table_lookup_extended(writer->strings, text, NULL, &number))
        return GPOINTER_TO_UINT(number);
    guint count = g_hash_table_size(writer->strings);
    g_hash_table_insert(writer->strings, g_strdup(text), GUINT_TO_POINTER(count));
    wire_put_bytes(writer->string_table, PROFILE_STRING, text, strlen(text));
    return count;
}

static const char *value_name(const Writer *writer, ValueType type) {
    return type == VALUE_WEIGHT ? MODE_NAMES[writer->profile->mode] : VALUE_NAMES[type];
}

static void put_type(Writer *writer, unsigned field, ValueType type) {
    const char *unit = type < VALUE_TRANSIENT                 ? "count"
                       : writer->profile->mode == MODE_MEMORY ? "bytes"
                                                              : "nanoseconds";
    wire_put_number(writer->message, TYPE_NAME, add_string(writer, value_name(writer, type)));
    wire_put_number(writer->message, TYPE_UNIT, add_string(writer, unit));
    wire_put_message(writer->out, field, writer->message);
}

static void put_label(Writer *writer, GString *labels, LabelKey key, unsigned field, uint64_t value) {
    wire_put_number(writer->inner, LABEL_KEY, add_string(writer, KEY_NAMES[key]));
    wire_put_number(writer->inner, field, value);
    wire_put_message(labels, SAMPLE_LABEL, writer->inner);
}

static GString *encode_labels(Writer *writer, const SampleContext *context) {
    const ProfileProcess *process = profile_process(writer->profile, context->process);
    const int64_t numbers[] = {process->pid, process->uid, process->gid, process->started_us,
                               context->thread_id};
    const char *texts[KEY_COUNT] = {
        [KEY_PROCESS] = process->name,
        [KEY_SERVICE] = process->service,
        [KEY_UNIT] = process->unit,
        [KEY_CONTAINER] = process->container,
        [KEY_POD] = process->pod,
        [KEY_PYTHON] = process->python,
        [KEY_THREAD_NAME] = context->thread_name,
        [KEY_STATE] = context->state != STATE_RUNNING || writer->profile->mode == MODE_WALL
                          ? STATE_NAMES[context->state]
                          : "",
        [KEY_SYSTEM_CALL] = context->system_call,
    };
    for (int key = KEY_FIRST_FLAG; key < KEY_COUNT; key++)
        texts[key] = context->flags & 1 << (key - KEY_FIRST_FLAG) ? "true" : "";
    GString *labels = g_string_new(NULL);
    for (int key = 0; key < KEY_PROCESS; key++)
        if (numbers[key] != (key == KEY_UID || key == KEY_GID ? -1 : 0))
            put_label(writer, labels, key, LABEL_NUMBER, numbers[key]);
    for (int key = KEY_PROCESS; key < KEY_COUNT; key++)
        if (*texts[key])
            put_label(writer, labels, key, LABEL_TEXT, add_string(writer, texts[key]));
    return labels;
}

/* `path` is leaf first; `labels` may be NULL. */
static void put_sample(Writer *writer, const uint32_t *path, guint depth, const int64_t *values,
                       const GString *labels) {
    for (guint i = 0; i < depth; i++)
        varint_append(writer->inner, path[i] + 1);
    wire_put_message(writer->message, SAMPLE_LOCATION, writer->inner);
    for (int type = 0; type < VALUE_COUNT; type++)
        if (writer->has_value[type])
            varint_append(writer->inner, values[type]);
    wire_put_message(writer->message, SAMPLE_VALUE, writer->inner);
    if (labels)
        g_string_append_len(writer->message, labels->str, (gssize)labels->len);
    wire_put_message(writer->out, PROFILE_SAMPLE, writer->message);
}

static void put_samples(Writer *writer) {
    static const ValueType MEMORY_TYPES[] = {VALUE_WEIGHT, VALUE_TRANSIENT, VALUE_RELEASED};
    const Profile *profile = writer->profile;
    g_autofree GString **labels = g_new0(GString *, profile->contexts->len);
    for (guint i = 0; i < writer->stacks.samples->len; i++) {
        const ProfileSample *sample = &g_array_index(writer->stacks.samples, ProfileSample, i);
        const SampleContext *context = profile_context(profile, sample->context);
        if (writer->labelled && sample->context && !labels[sample->context])
            labels[sample->context] = encode_labels(writer, context);
        int64_t values[VALUE_COUNT] = {[VALUE_SAMPLES] = sample->count};
        values[profile->mode == MODE_MEMORY ? MEMORY_TYPES[view_memory_of(context)] : VALUE_WEIGHT] =
            sample->value;
        guint depth;
        const uint32_t *path = stacks_path(&writer->stacks, sample->node, &depth);
        put_sample(writer, path, depth, values, labels[sample->context]);
    }
    for (guint i = 0; i < profile->contexts->len; i++)
        if (labels[i])
            g_string_free(labels[i], TRUE);
}

static void put_calls(Writer *writer) {
    for (guint i = 0; i < writer->profile->calls->len; i++) {
        const CallCount *count = &g_array_index(writer->profile->calls, CallCount, i);
        uint32_t path[2] = {stacks_add_frame(&writer->stacks, (Frame){count->function, 0})};
        if (count->caller != NO_CALLER)
            path[1] = stacks_add_frame(&writer->stacks, (Frame){count->caller, 0});
        int64_t values[VALUE_COUNT] = {
            [VALUE_CALLS] = count->calls, [VALUE_PRIMITIVE_CALLS] = count->primitive_calls};
        put_sample(writer, path, count->caller == NO_CALLER ? 1 : 2, values, NULL);
    }
}

static uint32_t put_mapping(Writer *writer, const Function *function) {
    const char *object = function->object;
    bool reads_as_native = function->kind == KIND_NATIVE && *object && !strpbrk(object, "[/") &&
                           guess_kind(function) == KIND_NATIVE;
    g_autofree char *name = reads_as_native
                                ? g_strdup(object)
                                : g_strdup_printf(KIND_PREFIX_FORMAT "%s%s", KIND_NAMES[function->kind],
                                                  *object ? "/" : "", object);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(writer->mappings, name));
    if (id)
        return id;
    id = g_hash_table_size(writer->mappings) + 1;
    wire_put_number(writer->message, ENTRY_ID, id);
    wire_put_number(writer->message, MAPPING_FILE, add_string(writer, name));
    /* Readers then look for no binary to take names from. */
    for (int field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_LINES; field++)
        wire_put_number(writer->message, field, true);
    wire_put_message(writer->out, PROFILE_MAPPING, writer->message);
    g_hash_table_insert(writer->mappings, g_steal_pointer(&name), GUINT_TO_POINTER(id));
    return id;
}

/* There is no system name: given one, pprof would strip what looks like C++ templates from `<module>`. */
static void put_function(Writer *writer, const Function *function, uint32_t id) {
    wire_put_number(writer->message, ENTRY_ID, id);
    wire_put_number(writer->message, FUNCTION_NAME, add_string(writer, function->name));
    wire_put_number(writer->message, FUNCTION_FILE, add_string(writer, function->file));
    wire_put_number(writer->message, FUNCTION_FIRST_LINE, function->first_line);
    wire_put_message(writer->out, PROFILE_FUNCTION, writer->message);
}

static void put_locations(Writer *writer) {
    g_autofree uint32_t *function_ids = g_new0(uint32_t, writer->profile->functions->len);
    g_autofree uint32_t *mapping_ids = g_new0(uint32_t, writer->profile->functions->len);
    uint32_t function_count = 0;
    for (guint i = 0; i < writer->stacks.frames->len; i++) {
        Frame frame = g_array_index(writer->stacks.frames, Frame, i);
        if (!function_ids[frame.function]) {
            const Function *function = profile_function(writer->profile, frame.function);
            function_ids[frame.function] = ++function_count;
            mapping_ids[frame.function] = put_mapping(writer, function);
            put_function(writer, function, function_count);
        }
        wire_put_number(writer->inner, LINE_FUNCTION, function_ids[frame.function]);
        wire_put_number(writer->inner, LINE_NUMBER, frame.line);
        wire_put_number(writer->message, ENTRY_ID, i + 1);
        wire_put_number(writer->message, LOCATION_MAPPING, mapping_ids[frame.function]);
        wire_put_message(writer->message, LOCATION_LINE, writer->inner);
        wire_put_message(writer->out, PROFILE_LOCATION, writer->message);
    }
}

/* Takes over `text`. */
static void put_comment(Writer *writer, char *text) {
    wire_put_number(writer->out, PROFILE_COMMENT, add_string(writer, text));
    g_free(text);
}

static void put_comments(Writer *writer) {
    const Profile *profile = writer->profile;
    if (profile->title && *profile->title)
        put_comment(writer, g_strconcat(COMMENT_TITLE, profile->title, NULL));
    if (profile->unsampled)
        put_comment(writer, g_strdup(COMMENT_UNSAMPLED));
    for (guint i = 0; i < profile->gaps->len; i++) {
        const Span *gap = &g_array_index(profile->gaps, Span, i);
        put_comment(writer,
                    g_strdup_printf(COMMENT_GAP "%" PRId64 " %" PRId64, gap->since_us, gap->until_us));
    }
}

static void put_headings(Writer *writer) {
    const Profile *profile = writer->profile;
    for (int type = 0; type < VALUE_COUNT; type++)
        if (writer->has_value[type])
            put_type(writer, PROFILE_SAMPLE_TYPE, type);
    ValueType weight = profile->has_values ? VALUE_WEIGHT : VALUE_SAMPLES;
    wire_put_number(writer->out, PROFILE_DEFAULT_TYPE, add_string(writer, value_name(writer, weight)));
    put_type(writer, PROFILE_PERIOD_TYPE, VALUE_WEIGHT);
    wire_put_number(writer->out, PROFILE_PERIOD, profile->period_ns);
    wire_put_number(writer->out, PROFILE_TIME, (uint64_t)profile->span.since_us * 1000);
    wire_put_number(writer->out, PROFILE_DURATION,
                    (uint64_t)(profile->span.until_us - profile->span.since_us) * 1000);
}

static GBytes *gzip(const GString *plain) {
    z_stream zip = {.next_in = (Bytef *)plain->str, .avail_in = plain->len};
    /* Higher levels take several times as long on stacks, for a tenth less. With these arguments and room for
     * the worst case, zlib fails only for lack of memory. */
    if (deflateInit2(&zip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        g_error("out of memory");
    zip.avail_out = deflateBound(&zip, plain->len);
    guint8 *zipped = zip.next_out = g_malloc(zip.avail_out);
    (void)deflate(&zip, Z_FINISH);
    (void)deflateEnd(&zip);
    return g_bytes_new_take(g_realloc(zipped, zip.total_out), zip.total_out);
}

static uint32_t same_context(G_GNUC_UNUSED const Profile *profile, uint32_t context) {
    return context;
}

GBytes *pprof_encode(const Profile *profile, PprofFlags flags) {
    bool labelled = !(flags & PPROF_NO_LABELS), calls = labelled && profile->calls->len > 0;
    bool memory = profile->has_values && profile->mode == MODE_MEMORY;
    Writer writer = {
        .profile = profile,
        .labelled = labelled,
        .has_value = {true, calls, calls, memory, memory, profile->has_values},
        .stacks = stacks_of(profile, labelled || memory ? same_context : NULL),
        .out = g_string_new(NULL),
        .message = g_string_new(NULL),
        .inner = g_string_new(NULL),
        .string_table = g_string_new(NULL),
        .strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .mappings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    add_string(&writer, "");
    put_headings(&writer);
    put_samples(&writer);
    if (labelled) {
        put_calls(&writer);
        put_comments(&writer);
    }
    put_locations(&writer);
    g_autoptr(GString) out =
        g_string_append_len(writer.out, writer.string_table->str, (gssize)writer.string_table->len);

    stacks_clear(&writer.stacks);
    g_string_free(writer.message, TRUE);
    g_string_free(writer.inner, TRUE);
    g_string_free(writer.string_table, TRUE);
    g_hash_table_unref(writer.strings);
    g_hash_table_unref(writer.mappings);
    return flags & PPROF_GZIP ? gzip(out) : g_string_free_to_bytes(g_steal_pointer(&out));
}

bool pprof_write(FILE *stream, const Profile *whole, const View *view, G_GNUC_UNUSED GError **error) {
    View saved = {
        .frames = view->frames ? view->frames : FRAMES_ALL,
        .memory = view->memory ? view->memory : MEMORY_EVERYTHING,
        .by_line = true,
        .gil = view->gil,
        .bare = true,
    };
    g_autoptr(Profile) profile = view_apply(whole, &saved);
    g_autoptr(GBytes) bytes = pprof_encode(profile, PPROF_GZIP);
    (void)fwrite(g_bytes_get_data(bytes, NULL), 1, g_bytes_get_size(bytes), stream);
    return true;
}

/* Reads pprof's samples and headings, from any tool. */
#include "client/formats/pprof.h"

#include "client/formats/pprof_tables.h"
#include "client/index.h"

#define MAX_SAMPLE_TYPES 256
/* Inlining lets a few bytes stand for many frames. This keeps the work in step with the file's size. */
#define MAX_FRAMES_A_BYTE 16
#define NO_COLUMN (-1)

/* The encoded labels of a sample, which many samples repeat. */
typedef struct {
    Wire bytes;
    uint32_t context;
} LabelSet;

typedef struct {
    Profile *profile;
    PprofTables tables;
    int columns[VALUE_COUNT]; /* Where a sample has each value. */
    int64_t unit_scale;       /* From the weight's unit to ours. */
    GArray *label_sets;
    Index label_index;
    Frame *stack; /* Leaf first. */
    Frame *reversed;
    uint32_t *nodes;
    int64_t total, frames_left;
} Reader;

static void reader_clear(Reader *reader) {
    profile_free(reader->profile);
    pprof_tables_clear(&reader->tables);
    g_array_unref(reader->label_sets);
    index_clear(&reader->label_index);
    g_free(reader->stack);
    g_free(reader->reversed);
    g_free(reader->nodes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, reader_clear)

static int position_among(const char *const *names, int count, const char *name) {
    while (count-- > 0 && !g_str_equal(names[count], name))
        continue;
    return count;
}

static int64_t nanoseconds_in(const char *unit) {
    static const char *const UNITS[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
    static const int64_t NANOSECONDS[] = {0, 1, 1000, 1000000, 1000000000};
    return NANOSECONDS[position_among(UNITS, G_N_ELEMENTS(UNITS), unit) + 1];
}

static bool read_type(const Reader *reader, Wire message, const char **name, const char **unit,
                      GError **error) {
    Numbers numbers;
    return pprof_numbers(message, &numbers, error) &&
           (*name = pprof_string(&reader->tables, numbers.of[TYPE_NAME], error)) &&
           (*unit = pprof_string(&reader->tables, numbers.of[TYPE_UNIT], error));
}

/* The weight is the default type, else the last, as in pprof itself. */
static bool choose_columns(Reader *reader, GError **error) {
    Profile *profile = reader->profile;
    int count = (int)reader->tables.sample_types->len;
    if (count == 0 || count > MAX_SAMPLE_TYPES)
        return fail(error, ERROR_FAILED, "a pprof profile must have 1 to %d sample types, not %d",
                    MAX_SAMPLE_TYPES, count);
    const char *names[MAX_SAMPLE_TYPES], *units[MAX_SAMPLE_TYPES];
    for (int i = 0; i < count; i++)
        if (!read_type(reader, g_array_index(reader->tables.sample_types, Wire, i), &names[i], &units[i],
                       error))
            return false;
    const char *preferred =
        pprof_string(&reader->tables, reader->tables.numbers.of[PROFILE_DEFAULT_TYPE], error);
    if (!preferred)
        return false;
    int weight = position_among(names, count, preferred);
    weight = weight == NO_COLUMN ? count - 1 : weight;
    for (int type = 0; type < VALUE_WEIGHT; type++)
        reader->columns[type] = position_among(names, count, VALUE_NAMES[type]);

    bool bytes = g_str_equal(units[weight], "bytes");
    reader->unit_scale = bytes ? 1 : nanoseconds_in(units[weight]);
    profile->has_values = reader->unit_scale != 0;
    profile->mode = bytes                                                  ? MODE_MEMORY
                    : !profile->has_values || strstr(names[weight], "cpu") ? MODE_CPU
                                                                           : MODE_WALL;
    profile->unsampled = profile->has_values ? reader->columns[VALUE_SAMPLES] == NO_COLUMN
                                             : reader->columns[VALUE_SAMPLES] != weight;
    reader->columns[VALUE_WEIGHT] = NO_COLUMN;
    reader->columns[profile->has_values ? VALUE_WEIGHT : VALUE_SAMPLES] = weight;
    return true;
}

static void read_comment(Profile *profile, const char *comment) {
    if (g_str_has_prefix(comment, COMMENT_TITLE))
        profile->title = profile_add_string(profile, comment + strlen(COMMENT_TITLE));
    profile->unsampled |= g_str_equal(comment, COMMENT_UNSAMPLED);
    if (g_str_has_prefix(comment, COMMENT_GAP)) {
        char *rest;
        Span gap = {.since_us = g_ascii_strtoll(comment + strlen(COMMENT_GAP), &rest, 10)};
        gap.until_us = g_ascii_strtoll(rest, NULL, 10);
        if (gap.since_us >= 0 && gap.until_us >= gap.since_us && gap.until_us <= INT64_MAX / 1000)
            g_array_append_val(profile->gaps, gap);
    }
}

static bool read_headings(Reader *reader, GError **error) {
    const PprofTables *tables = &reader->tables;
    Profile *profile = reader->profile;
    const char *name, *unit;
    if (!choose_columns(reader, error) || !read_type(reader, tables->period_type, &name, &unit, error))
        return false;
    uint64_t period = tables->numbers.of[PROFILE_PERIOD], start_ns = tables->numbers.of[PROFILE_TIME];
    uint64_t duration_ns = tables->numbers.of[PROFILE_DURATION];
    if (__builtin_mul_overflow(period, nanoseconds_in(unit), &profile->period_ns))
        profile->period_ns = 0;
    if (start_ns <= INT64_MAX && duration_ns <= INT64_MAX - start_ns)
        profile->span = (Span){(int64_t)start_ns / 1000, (int64_t)(start_ns + duration_ns) / 1000};
    for (guint i = 0; i < tables->comments->len; i++) {
        Wire numbers = g_array_index(tables->comments, Wire, i);
        for (uint64_t number; wire_varint(&numbers, &number);) {
            const char *comment = pprof_string(tables, number, error);
            if (!comment)
                return false;
            read_comment(profile, comment);
        }
    }
    return true;
}

static bool read_context(Reader *reader, Wire labels, uint32_t *context, GError **error) {
    int64_t numbers[KEY_COUNT] = {[KEY_UID] = -1, [KEY_GID] = -1};
    const char *texts[KEY_COUNT] = {[KEY_STATE] = ""};
    SampleFlags flags = 0;
    for (WireField field; wire_field(&labels, &field);) {
        if (field.number != SAMPLE_LABEL)
            continue;
        Numbers label;
        const char *name, *text;
        if (!pprof_numbers(field.bytes, &label, error) ||
            !(name = pprof_string(&reader->tables, label.of[LABEL_KEY], error)) ||
            !(text = pprof_string(&reader->tables, label.of[LABEL_TEXT], error)))
            return false;
        int key = position_among(KEY_NAMES, KEY_COUNT, name);
        if (key >= KEY_FIRST_FLAG && g_str_equal(text, "true"))
            flags |= 1 << (key - KEY_FIRST_FLAG);
        if (key >= 0 && *text)
            texts[key] = text;
        else if (key >= 0)
            numbers[key] = (int64_t)label.of[LABEL_NUMBER];
    }
    ProfileProcess process = {
        (int32_t)numbers[KEY_PID], numbers[KEY_UID],     numbers[KEY_GID],
        numbers[KEY_STARTED],      texts[KEY_PROCESS],   texts[KEY_SERVICE],
        texts[KEY_UNIT],           texts[KEY_CONTAINER], texts[KEY_POD],
        texts[KEY_PYTHON],
    };
    int state = position_among(STATE_NAMES, STATE_COUNT, texts[KEY_STATE]);
    *context = profile_add_context(
        reader->profile,
        &(SampleContext){profile_add_process(reader->profile, &process), (int32_t)numbers[KEY_THREAD_ID],
                         flags, MAX(state, STATE_RUNNING), texts[KEY_THREAD_NAME], texts[KEY_SYSTEM_CALL]});
    return reader->profile->contexts->len <= MAX_ENTRIES ||
           fail(error, ERROR_LIMIT, "it has more than the limit of %d distinct sets of labels", MAX_ENTRIES);
}

static bool same_labels(const void *element, const void *key, G_GNUC_UNUSED size_t size) {
    const Wire *one = element, *other = key;
    return one->end - one->at == other->end - other->at &&
           memcmp(one->at, other->at, one->end - one->at) == 0;
}

static bool find_context(Reader *reader, Wire labels, uint32_t *context, GError **error) {
    LabelSet set = {.bytes = labels};
    uint32_t position =
        index_find(&reader->label_index, reader->label_sets, sizeof set,
                   (uint32_t)XXH3_64bits(labels.at, labels.end - labels.at), same_labels, &labels);
    if (position == reader->label_sets->len) {
        if (!read_context(reader, labels, &set.context, error))
            return false;
        g_array_append_val(reader->label_sets, set);
    }
    *context = g_array_index(reader->label_sets, LabelSet, position).context;
    return true;
}

/* One sample as the file has it. */
typedef struct {
    guint depth, value_count;
    int64_t values[VALUE_COUNT];
    Wire labels; /* From the first to the end of the last. */
} FileSample;

static bool read_locations(Reader *reader, Wire ids, FileSample *sample, GError **error) {
    for (uint64_t id; wire_varint(&ids, &id);) {
        const TableEntry *location = pprof_entry(&reader->tables.locations, id, error);
        if (!location)
            return false;
        if (sample->depth + location->frame_count > MAX_DEPTH)
            return fail(error, ERROR_LIMIT, "a stack is deeper than the limit of %d frames", MAX_DEPTH);
        for (uint32_t i = 0; i < location->frame_count; i++)
            reader->stack[sample->depth++] =
                g_array_index(reader->tables.frames, Frame, location->first_frame + i);
    }
    return pprof_check_end(ids, error);
}

static bool read_values(const Reader *reader, Wire values, FileSample *sample, GError **error) {
    for (uint64_t value; wire_varint(&values, &value); sample->value_count++)
        for (int type = 0; type < VALUE_COUNT; type++)
            if (reader->columns[type] == (int)sample->value_count)
                sample->values[type] = (int64_t)value;
    return pprof_check_end(values, error);
}

static bool decode_sample(Reader *reader, Wire message, FileSample *sample, GError **error) {
    const guint8 *field_start = message.at;
    for (WireField field; wire_field(&message, &field); field_start = message.at) {
        if (field.number == SAMPLE_LOCATION && !read_locations(reader, field.bytes, sample, error))
            return false;
        if (field.number == SAMPLE_VALUE && !read_values(reader, field.bytes, sample, error))
            return false;
        if (field.number == SAMPLE_LABEL)
            sample->labels = (Wire){sample->labels.at ? sample->labels.at : field_start, message.at};
    }
    if (!pprof_check_end(message, error))
        return false;
    if ((reader->frames_left -= sample->depth) < 0)
        return fail(error, ERROR_LIMIT, "its stacks hold more than the limit of %d frames a byte",
                    MAX_FRAMES_A_BYTE);
    guint expected = reader->tables.sample_types->len;
    return sample->value_count == expected ||
           fail(error, ERROR_FAILED, "a sample has %u values for %u sample types", sample->value_count,
                expected);
}

static bool add_calls(Reader *reader, const FileSample *sample, GError **error) {
    CallCount count = {reader->stack[0].function, sample->depth > 1 ? reader->stack[1].function : NO_CALLER,
                       sample->values[VALUE_CALLS], sample->values[VALUE_PRIMITIVE_CALLS]};
    if (reader->profile->calls->len >= MAX_SAMPLES)
        return fail(error, ERROR_LIMIT, "it has more than the limit of %d call counts", MAX_SAMPLES);
    g_array_append_val(reader->profile->calls, count);
    return input_add_to_total(&reader->total, count.calls, error) &&
           input_add_to_total(&reader->total, count.primitive_calls, error);
}

static bool read_sample(Reader *reader, Wire message, GError **error) {
    FileSample found = {0};
    if (!decode_sample(reader, message, &found, error))
        return false;
    if (found.values[VALUE_CALLS] && found.depth && !add_calls(reader, &found, error))
        return false;
    ProfileSample sample = {.count = found.values[VALUE_SAMPLES]};
    for (int type = reader->profile->mode == MODE_MEMORY ? VALUE_TRANSIENT : VALUE_WEIGHT;
         type <= VALUE_WEIGHT; type++)
        if (!input_add_to_total(&sample.value, found.values[type], error))
            return false;
    if (__builtin_mul_overflow(sample.value, reader->unit_scale, &sample.value))
        sample.value = INT64_MAX; /* To be refused below. */
    if (!sample.count && !sample.value)
        return true;
    if (reader->columns[VALUE_SAMPLES] == NO_COLUMN)
        sample.count = 1;
    for (guint i = 0; i < found.depth; i++)
        reader->reversed[i] = reader->stack[found.depth - 1 - i];
    profile_add_nodes(reader->profile, ROOT_NODE, reader->reversed, found.depth, reader->nodes);
    sample.node = found.depth ? reader->nodes[found.depth - 1] : ROOT_NODE;
    return (!found.labels.at || find_context(reader, found.labels, &sample.context, error)) &&
           input_add_sample(reader->profile, &sample, &reader->total, error);
}

Profile *pprof_read(Input *input, GError **error) {
    /* What does not even begin with one of pprof's fields is refused before the rest is read. */
    Wire message = {input->bytes->data, input->bytes->data + input->bytes->len};
    unsigned first_field = *message.at >> 3;
    if (((first_field == 0 || first_field > FIELD_COUNT) && !pprof_check_end(message, error)) ||
        !input_read_all(input, error))
        return NULL;
    g_auto(Reader) reader = {
        .profile = profile_new(MODE_CPU),
        .label_sets = g_array_new(FALSE, FALSE, sizeof(LabelSet)),
        .stack = g_new(Frame, MAX_DEPTH),
        .reversed = g_new(Frame, MAX_DEPTH),
        .nodes = g_new(uint32_t, MAX_DEPTH),
        .frames_left = (int64_t)input->bytes->len * MAX_FRAMES_A_BYTE,
    };
    message = (Wire){input->bytes->data, input->bytes->data + input->bytes->len};
    if (!pprof_tables_read(&reader.tables, reader.profile, message, error) || !read_headings(&reader, error))
        return NULL;
    for (WireField field; wire_field(&message, &field);)
        if (field.number == PROFILE_SAMPLE && !read_sample(&reader, field.bytes, error))
            return NULL;
    return g_steal_pointer(&reader.profile);
}

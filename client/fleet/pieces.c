/* Sorts a window's samples into series, and divides each series until its pieces fit. */
#include "client/fleet/pieces.h"

#include "client/formats/pprof.h"
#include "client/formats/wire.h"
#include "client/index.h"

#define PROFILE_NAME "process_cpu"
#define MAX_LABEL_NAME_BYTES 128

/* Field numbers of Pyroscope's push.v1.PushRequest. */
enum {
    REQUEST_SERIES = 1,
    SERIES_LABEL = 1,
    SERIES_SAMPLE = 2,
    PAIR_NAME = 1,
    PAIR_VALUE = 2,
    SAMPLE_PROFILE = 1
};

typedef enum {
    LABEL_SERVICE,
    LABEL_CONTAINER,
    LABEL_POD,
    LABEL_PYTHON,
    LABEL_COUNT,
} SeriesLabel;
static const char *const LABEL_NAMES[LABEL_COUNT] = {"service_name", "container", "pod", "python_version"};

/* Interned, so that two series compare as bytes. */
typedef struct {
    const char *values[LABEL_COUNT];
} Series;

typedef struct {
    uint32_t series, node;
    int64_t count, value;
} Stack;

typedef struct {
    const Profile *window;
    const PieceSettings *settings;
    GArray *series, *pieces;
    int64_t next_time_us;
} Cutter;

void piece_clear(Piece *piece) {
    g_free(piece->service);
    g_bytes_unref(piece->request);
}

static bool add_own_label(GHashTable *labels, const char *option, GError **error) {
    size_t length = strspn(option, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
    if (option[length] != '=' || length == 0 || length > MAX_LABEL_NAME_BYTES || g_ascii_isdigit(*option))
        return fail(error, ERROR_USAGE, "--label takes NAME=VALUE with a name such as region_2, not '%s'",
                    option);
    g_autofree char *name = g_strndup(option, length);
    const char *value = option + length + 1;
    if (g_str_has_prefix(name, "__") || name_index(LABEL_NAMES, LABEL_COUNT, name) != LABEL_COUNT)
        return fail(error, ERROR_USAGE, "the label %s is Smolder's or Pyroscope's to set", name);
    if (!*value || strlen(value) > MAX_LABEL_VALUE_BYTES || !g_utf8_validate(value, -1, NULL))
        return fail(error, ERROR_USAGE, "the label %s needs 1 to %d bytes of UTF-8", name,
                    MAX_LABEL_VALUE_BYTES);
    if (g_hash_table_size(labels) == MAX_OWN_LABELS)
        return fail(error, ERROR_USAGE, "at most %d labels can be given", MAX_OWN_LABELS);
    return g_hash_table_insert(labels, g_strdup(name), g_strdup(value)) ||
           fail(error, ERROR_USAGE, "the label %s is given twice", name);
}

GHashTable *pieces_labels(char **options, GError **error) {
    g_autoptr(GHashTable) labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (char **option = options; option && *option; option++)
        if (!add_own_label(labels, *option, error))
            return NULL;
    if (!g_hash_table_contains(labels, "host"))
        g_hash_table_insert(labels, g_strdup("host"), g_utf8_make_valid(g_get_host_name(), -1));
    g_hash_table_insert(labels, g_strdup("__name__"), g_strdup(PROFILE_NAME));
    return g_steal_pointer(&labels);
}

static void put_label(void *name, void *value, void *series) {
    g_autoptr(GString) pair = g_string_new(NULL);
    wire_put_bytes(pair, PAIR_NAME, name, strlen(name));
    wire_put_bytes(pair, PAIR_VALUE, value, strlen(value));
    wire_put_message(series, SERIES_LABEL, pair);
}

static GBytes *encode_request(const Series *series, GHashTable *common, GBytes *profile) {
    g_autoptr(GString) message = g_string_new(NULL);
    g_hash_table_foreach(common, put_label, message);
    for (size_t i = 0; i < LABEL_COUNT; i++)
        if (*series->values[i])
            put_label((char *)LABEL_NAMES[i], (char *)series->values[i], message);
    g_autoptr(GString) sample = g_string_new(NULL);
    wire_put_bytes(sample, SAMPLE_PROFILE, g_bytes_get_data(profile, NULL), g_bytes_get_size(profile));
    wire_put_message(message, SERIES_SAMPLE, sample);
    GString *request = g_string_new(NULL);
    wire_put_message(request, REQUEST_SERIES, message);
    return g_string_free_to_bytes(request);
}

/* Pyroscope would cut off a deep stack's inner end, where the time was spent. Lose the middle instead. */
static uint32_t copy_stack(Profile *piece, const Profile *window, uint32_t node, GArray *frames,
                           uint32_t *functions) {
    profile_stack(window, node, frames);
    Frame kept[MAX_PIECE_DEPTH];
    uint32_t depth = 0, copies[MAX_PIECE_DEPTH];
    for (guint i = 0; i < frames->len; i++) {
        Frame frame = g_array_index(frames, Frame, i);
        if (frames->len > MAX_PIECE_DEPTH && i == MAX_PIECE_DEPTH / 2 - 1) {
            frame = (Frame){.function = profile_add_marker(piece, NAME_TRUNCATED)};
            i += frames->len - MAX_PIECE_DEPTH;
        } else {
            uint32_t *known = &functions[frame.function]; /* Plus one. */
            *known =
                *known ? *known : profile_add_function(piece, profile_function(window, frame.function)) + 1;
            frame.function = *known - 1;
        }
        kept[depth++] = frame;
    }
    profile_add_nodes(piece, ROOT_NODE, kept, depth, copies);
    return depth ? copies[depth - 1] : ROOT_NODE;
}

static GBytes *encode_profile(const Cutter *cutter, const Stack *stacks, size_t count) {
    const Profile *window = cutter->window;
    g_autoptr(Profile) piece = profile_new(window->mode);
    piece->period_ns = window->period_ns;
    piece->span.since_us = cutter->next_time_us;
    piece->span.until_us = cutter->next_time_us + window->span.until_us - window->span.since_us;
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(Frame));
    g_autofree uint32_t *functions = g_new0(uint32_t, window->functions->len);
    for (size_t i = 0; i < count; i++) {
        uint32_t node = copy_stack(piece, window, stacks[i].node, frames, functions);
        profile_add_sample(piece, &(ProfileSample){node, 0, stacks[i].count, stacks[i].value});
    }
    return pprof_encode(piece, PPROF_NO_LABELS | PPROF_GZIP);
}

/* A gzip stream ends in the size of its contents. */
static size_t unpacked_size(GBytes *gzipped) {
    size_t size;
    const char *bytes = g_bytes_get_data(gzipped, &size);
    uint32_t trailer;
    memcpy(&trailer, bytes + size - sizeof trailer, sizeof trailer);
    return GUINT32_FROM_LE(trailer);
}

/* The stacks are of one series. A single stack goes out whatever its size, for the server to judge. */
static void cut(Cutter *cutter, const Stack *stacks, size_t count) {
    const PieceSettings *settings = cutter->settings;
    size_t parts = (count - 1) / settings->max_stacks + 1;
    g_autoptr(GBytes) profile = parts == 1 ? encode_profile(cutter, stacks, count) : NULL;
    if (profile)
        parts = MIN((unpacked_size(profile) - 1) / settings->max_bytes + 1, count);
    if (parts > 1) {
        for (size_t i = 0; i < parts; i++)
            cut(cutter, stacks + count * i / parts, count * (i + 1) / parts - count * i / parts);
        return;
    }
    const Series *series = &g_array_index(cutter->series, Series, stacks->series);
    Piece piece = {.service = g_strdup(series->values[LABEL_SERVICE]),
                   .time_us = cutter->next_time_us++,
                   .request = encode_request(series, settings->labels, profile)};
    for (size_t i = 0; i < count; i++)
        piece.samples += stacks[i].count;
    g_array_append_val(cutter->pieces, piece);
}

static Series series_of(const ProfileProcess *process, GStringChunk *text) {
    Series series = {{*process->service ? process->service : NAME_UNKNOWN, process->container, process->pod,
                      process->python}};
    for (size_t i = 0; i < LABEL_COUNT; i++) {
        const char *end;
        (void)g_utf8_validate(series.values[i], (gssize)strnlen(series.values[i], MAX_LABEL_VALUE_BYTES),
                              &end);
        g_autofree char *fitting = g_strndup(series.values[i], end - series.values[i]);
        series.values[i] = g_string_chunk_insert_const(text, fitting);
    }
    return series;
}

static int compare_stacks(const void *first, const void *second) {
    const Stack *a = first, *b = second;
    return a->series != b->series ? (a->series > b->series) - (a->series < b->series)
                                  : (a->node > b->node) - (a->node < b->node);
}

/* Sorted by series, with each node once in each. */
static GArray *collect_stacks(const Profile *window, GArray *series, GStringChunk *text) {
    g_auto(Index) index = {0};
    g_autofree uint32_t *series_by_process = g_new(uint32_t, window->processes->len);
    for (guint i = 0; i < window->processes->len; i++) {
        Series key = series_of(profile_process(window, i), text);
        series_by_process[i] = index_intern(&index, series, &key, sizeof key);
    }
    GArray *stacks = g_array_sized_new(FALSE, FALSE, sizeof(Stack), window->samples->len);
    for (guint i = 0; i < window->samples->len; i++) {
        const ProfileSample *sample = profile_sample(window, i);
        Stack stack = {series_by_process[profile_context(window, sample->context)->process], sample->node,
                       sample->count, sample->value};
        g_array_append_val(stacks, stack);
    }
    g_array_sort(stacks, compare_stacks);
    Stack *all = (Stack *)stacks->data;
    guint kept = 0;
    for (guint i = 0; i < stacks->len; i++) {
        if (kept == 0 || compare_stacks(&all[kept - 1], &all[i]) != 0) {
            all[kept++] = all[i];
            continue;
        }
        all[kept - 1].count += all[i].count;
        all[kept - 1].value += all[i].value;
    }
    return g_array_set_size(stacks, kept);
}

/* Pyroscope keeps one profile for each series and time. Windows start on round times, so a shift that depends
 * on the contents keeps apart two hosts of one name, and two windows around a step of the clock. */
static int64_t first_time_us(const Profile *window) {
    int64_t room_us = CLAMP((window->span.until_us - window->span.since_us) / 2, 1, G_USEC_PER_SEC / 2);
    uint64_t hash = XXH3_64bits(window->samples->data, window->samples->len * sizeof(ProfileSample));
    return window->span.since_us + (int64_t)(hash % room_us);
}

GArray *pieces_of_window(const Profile *window, const PieceSettings *settings) {
    g_autoptr(GStringChunk) text = g_string_chunk_new(MAX_LABEL_VALUE_BYTES);
    g_autoptr(GArray) series = g_array_new(FALSE, FALSE, sizeof(Series));
    g_autoptr(GArray) stacks = collect_stacks(window, series, text);
    Cutter cutter = {window, settings, series, g_array_new(FALSE, FALSE, sizeof(Piece)),
                     first_time_us(window)};
    g_array_set_clear_func(cutter.pieces, (GDestroyNotify)piece_clear);
    const Stack *all = (Stack *)stacks->data;
    for (guint start = 0, end = 0; start < stacks->len; start = end) {
        while (end < stacks->len && all[end].series == all[start].series)
            end++;
        cut(&cutter, all + start, end - start);
    }
    return cutter.pieces;
}

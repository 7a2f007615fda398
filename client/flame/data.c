/* Writes a flame graph as JSON. It streams, as a tree of jansson values would take 50 times the memory. */
#include "client/flame/data.h"

#include "client/flame/palette.h"
#include "client/views/statistics.h"

#include <string.h>

/* Writes `before`, then printable text as a JSON string. */
static void write_string(FILE *stream, const char *before, const char *text) {
    fputs_unlocked(before, stream);
    putc_unlocked('"', stream);
    while (*text) {
        size_t plain = strcspn(text, "\"\\<>&");
        fwrite_unlocked(text, 1, plain, stream);
        text += plain;
        if (*text)
            fprintf(stream, "\\u%04x", *text++);
    }
    putc_unlocked('"', stream);
}

#define MAX_NUMBER_BYTES sizeof "18446744073709551615" /* With the character before it. */

/* Several times as fast as sprintf, of which there would be millions. Returns the end. */
static inline char *put_number(char *at, char before, uint64_t number) {
    *at++ = before;
    if (number < 10) {
        *at++ = (char)('0' + number);
        return at;
    }
    char *end = at + 2;
    for (uint64_t rest = number / 100; rest; rest /= 10)
        end++;
    for (char *digit = end; digit > at; number /= 10)
        *--digit = (char)('0' + number % 10);
    return end;
}

static void write_number(FILE *stream, char before, uint64_t number) {
    char text[MAX_NUMBER_BYTES];
    fwrite_unlocked(text, 1, put_number(text, before, number) - text, stream);
}

static const char *boolean(bool value) {
    return value ? "true" : "false";
}

static void write_seconds(FILE *stream, const char *key, int64_t us) {
    fprintf(stream, ",\"%s\":%" G_GINT64_FORMAT "e-6", key, us);
}

static void write_paints(FILE *stream, const char *key, Paint (*paint_of)(int), int first, int last) {
    fprintf(stream, ",\"%s\":", key);
    for (int index = first; index <= last; index++) {
        Paint paint = paint_of(index);
        fprintf(stream, "%c{\"name\":\"%s\",\"light\":\"%s\",\"dark\":\"%s\"}", index == first ? '[' : ',',
                paint.name, paint.light, paint.dark);
    }
    fputc(']', stream);
}

static const char *role_of(const Function *function) {
    if (function->kind == KIND_PYTHON)
        return "python";
    return function->kind != KIND_MARKER || g_str_equal(function->name, NAME_NATIVE_GAP) ? "native" : "note";
}

static void write_frames(const Graph *graph, FILE *stream) {
    fputs(",\"frames\":", stream);
    for (guint i = 0; i < graph->frames->len; i++) {
        const GraphFrame *frame = graph_frame(graph, i);
        write_string(stream, i ? ",[" : "[[", frame->function->name);
        write_string(stream, ",", frame->place);
        write_number(stream, ',', frame->paint);
        write_string(stream, ",", role_of(frame->function));
        if (graph->names_files) {
            write_string(stream, ",", frame->function->file);
            write_number(stream, ',', frame->function->first_line);
        }
        putc_unlocked(']', stream);
    }
    fputc(']', stream);
}

#define BATCH_BYTES (64 << 10)
#define WRITE_COLUMN(key, value)                                                \
    do {                                                                        \
        fputs(key, stream);                                                     \
        char batch[BATCH_BYTES + MAX_NUMBER_BYTES], *at = batch;                \
        for (guint node = 0, count = graph->nodes->len; node < count; node++) { \
            at = put_number(at, node ? ',' : '[', value);                       \
            if (at >= batch + BATCH_BYTES || node + 1 == count) {               \
                fwrite_unlocked(batch, 1, at - batch, stream);                  \
                at = batch;                                                     \
            }                                                                   \
        }                                                                       \
        fputc(']', stream);                                                     \
    } while (0)

static void write_series(const Graph *graph, FILE *stream) {
    fputs(",\"series\":", stream);
    for (int i = 0; i < graph->series_count; i++) {
        const Series *series = &graph->series[i];
        write_string(stream, i ? ",{\"name\":" : "[{\"name\":", series->name);
        fprintf(stream, ",\"shown\":%s", boolean(series->shown));
        write_seconds(stream, "since", series->span.since_us);
        write_seconds(stream, "until", series->span.until_us);
        write_seconds(stream, "seconds", series->watched_us);
        WRITE_COLUMN(",\"weights\":", graph->own[i][node].weight);
        if (graph->profile->has_values)
            WRITE_COLUMN(",\"counts\":", graph->own[i][node].count);
        fputc('}', stream);
    }
    fputc(']', stream);
}

void graph_write_data(const Graph *graph, FILE *stream) {
    const Profile *profile = graph->profile;
    write_string(stream, "{\"title\":", graph->title);
    write_string(stream, ",\"summary\":", graph->summary);
    write_string(stream, ",\"when\":", graph->when);
    write_string(stream, ",\"unit\":",
                 !profile->has_values           ? "count"
                 : profile->mode == MODE_MEMORY ? "bytes"
                                                : "nanoseconds");
    write_string(stream, ",\"root\":", graph->root_at_bottom ? "bottom" : "top");
    fprintf(stream, ",\"isComparison\":%s,\"isSampled\":%s", boolean(graph->is_comparison),
            boolean(has_sampling_error(profile)));
    write_paints(stream, "paints", paint_of_frame, 0, PAINT_COUNT - 1);
    write_paints(stream, "changePaints", paint_of_change, -CHANGE_STEPS, CHANGE_STEPS);
    write_frames(graph, stream);
    WRITE_COLUMN(",\"parentDistances\":", node - graph_node(graph, node)->parent);
    WRITE_COLUMN(",\"nodeFrames\":", graph_node(graph, node)->frame);
    write_series(graph, stream);
    fputc('}', stream);
}

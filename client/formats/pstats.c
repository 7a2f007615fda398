/* Writes a marshalled dict: (file, line, name) -> (primitive calls, calls, self, total, callers). */
#include "client/formats/pstats.h"

#include "client/views/names.h"
#include "client/views/statistics.h"

#include <string.h>

enum {
    MARSHAL_TUPLE = '(',
    MARSHAL_DICT = '{',
    MARSHAL_DICT_END = '0',
    MARSHAL_FLOAT = 'g',
    MARSHAL_INT = 'i',
    MARSHAL_LONG = 'l',
    MARSHAL_TEXT = 'u',
    MARSHAL_DIGIT_BITS = 15,
};

static void put_bytes(FILE *stream, uint64_t value, int count) {
    for (int i = 0; i < count; i++)
        fputc_unlocked((int)(value >> 8 * i & 0xff), stream);
}

static void put_header(FILE *stream, int type, uint32_t value) {
    fputc_unlocked(type, stream);
    put_bytes(stream, value, sizeof value);
}

static void put_count(FILE *stream, uint64_t count) {
    if (count <= G_MAXINT32) {
        put_header(stream, MARSHAL_INT, count);
        return;
    }
    put_header(stream, MARSHAL_LONG, (g_bit_storage(count) + MARSHAL_DIGIT_BITS - 1) / MARSHAL_DIGIT_BITS);
    for (; count; count >>= MARSHAL_DIGIT_BITS)
        put_bytes(stream, count % (1 << MARSHAL_DIGIT_BITS), 2);
}

static void put_text(FILE *stream, const char *text) {
    put_header(stream, MARSHAL_TEXT, strlen(text));
    fputs_unlocked(text, stream);
}

static void put_seconds(FILE *stream, const Profile *profile, int64_t weight) {
    double seconds = (double)weight / (profile->has_values ? 1e9 : 1);
    uint64_t bits;
    memcpy(&bits, &seconds, sizeof bits);
    fputc_unlocked(MARSHAL_FLOAT, stream);
    put_bytes(stream, bits, sizeof bits);
}

static void put_key(FILE *stream, const Function *function) {
    put_header(stream, MARSHAL_TUPLE, 3);
    bool is_python = function->kind == KIND_PYTHON;
    put_text(stream, is_python ? function->file : "~"); /* As cProfile marks built-in functions. */
    put_count(stream, is_python ? function->first_line : 0);
    g_autoptr(GString) label = g_string_new(is_python ? function->name : NULL);
    if (!is_python)
        append_frame_label(label, function, 0);
    put_text(stream, label->str);
}

/* Without exact counts, samples stand in for calls, as in CPython's own sampler. A caller's entry has its two
 * counts the other way round. */
static void put_numbers(FILE *stream, const Statistics *statistics, const Row *row) {
    bool is_call = statistics->grouping == GROUP_CALL;
    int64_t calls = statistics->has_calls ? row->calls : row->total.count;
    int64_t primitive_calls = statistics->has_calls ? row->primitive_calls : calls;
    put_header(stream, MARSHAL_TUPLE, is_call ? 4 : 5);
    put_count(stream, is_call ? calls : primitive_calls);
    put_count(stream, is_call ? primitive_calls : calls);
    put_seconds(stream, statistics->profile, row->self.weight);
    put_seconds(stream, statistics->profile, row->total.weight);
}

static int compare_functions(const void *one, const void *other) {
    return COMPARE(((const Row *)one)->key.function, ((const Row *)other)->key.function);
}

bool pstats_write(FILE *stream, const Profile *whole, const View *view, GError **error) {
    if (whole->mode == MODE_MEMORY)
        return fail(error, ERROR_FAILED, "pstats holds times, not bytes: save a memory profile as pprof");
    View shown = {.frames = view->frames ? view->frames : FRAMES_PYTHON, .gil = view->gil, .bare = true};
    g_autoptr(Profile) profile = view_apply(whole, &shown);
    g_autoptr(Statistics) functions = statistics_new(profile, &(View){.frames = FRAMES_ALL}, GROUP_FUNCTION);
    g_autoptr(Statistics) calls = statistics_new(profile, &(View){.frames = FRAMES_ALL}, GROUP_CALL);
    if (functions->rows->len == 0)
        return fail(error, ERROR_FAILED, "there are no samples, and pstats refuses an empty file");
    g_array_sort(functions->rows, compare_functions);
    g_array_sort(calls->rows, compare_functions);

    fputc(MARSHAL_DICT, stream);
    for (guint i = 0, next_call = 0; i < functions->rows->len; i++) {
        const Row *row = &g_array_index(functions->rows, Row, i);
        put_key(stream, statistics_function(functions, row->key.function));
        put_numbers(stream, functions, row);
        fputc(MARSHAL_DICT, stream);
        for (; next_call < calls->rows->len; next_call++) {
            const Row *call = &g_array_index(calls->rows, Row, next_call);
            if (call->key.function != row->key.function)
                break;
            if (call->key.caller != NO_CALLER) {
                put_key(stream, profile_function(profile, call->key.caller));
                put_numbers(stream, calls, call);
            }
        }
        fputc(MARSHAL_DICT_END, stream);
    }
    fputc(MARSHAL_DICT_END, stream);
    return true;
}

/* Weaving Python frames into a C stack. Stacks are written root first, one character a frame. */
#include "daemon/stacks/weave.h"

#include <string.h>

#define CALL_BYTES 64
#define MAX_DEPTH 32

/* In `native`, E is an eval call. In `python`, a digit before a frame anchors it in the call at that
 * position. A leading ~ says that the stack's outer end is missing. The markers come out as # and ?. */
static char *woven(const char *native, const char *python, bool has_anchors) {
    Strands strands = {.has_anchors = has_anchors, .truncated_marker = '#', .native_gap_marker = '?'};
    strands.native_whole = *native != '~';
    strands.python_whole = *python != '~';
    native += !strands.native_whole;
    NativeCall calls[MAX_DEPTH];
    Frame frames[MAX_DEPTH];
    strands.native = calls;
    strands.native_count = strlen(native);
    for (size_t i = 0; i < strands.native_count; i++) {
        frames[i] = (Frame){native[strands.native_count - 1 - i], 0};
        calls[i] = (NativeCall){.stack_low = i * CALL_BYTES,
                                .stack_high = (i + 1) * CALL_BYTES,
                                .frames = &frames[i],
                                .frame_count = 1,
                                .is_eval = frames[i].function == 'E'};
    }
    PythonFrame sampled[MAX_DEPTH] = {0};
    strands.python = sampled;
    for (const char *at = python + strlen(python); at-- > python + !strands.python_whole;) {
        if (!g_ascii_isdigit(*at)) {
            sampled[strands.python_count++] = (PythonFrame){.frame = {*at, 0}, .hidden = *at == '_'};
            continue;
        }
        sampled[strands.python_count - 1].anchored = true;
        sampled[strands.python_count - 1].anchor = (strands.native_count - 1 - (*at - '0')) * CALL_BYTES + 8;
    }
    g_autofree StackBuilder *stack = g_new(StackBuilder, 1);
    stack->root = MAX_STACK_FRAMES;
    weave(&strands, stack);
    GString *text = g_string_new("");
    for (size_t i = stack->root; i < MAX_STACK_FRAMES; i++)
        g_string_append_c(text, (char)stack->frames[i].function);
    return g_string_free(text, FALSE);
}

static void test_weave(void) {
    const struct {
        const char *native, *python;
        bool has_anchors;
        const char *expected;
    } cases[] = {
        {"MESEX", "1ab3c", true, "MabScX"},
        {"MESE", "1ab", true, "MabSE"},   /* The inner call is in its prologue. */
        {"MESE", "1ab3_", true, "MabSE"}, /* Its frame has not begun. */
        {"MESEX", "3c", true, "MEScX"},   /* A greenlet: outer calls have no frames. */
        {"~EX", "ab0c", true, "ab?cX"},
        {"~X", "abc", true, "abc?X"},
        {"MESEX", "~b3c", true, "#bScX"},
        {"MEX", "~", true, "#MEX"},
        {"MESEX", "ab", false, "MaSbX"},
        {"MESESE", "ab", false, "MaSbSE"}, /* The innermost has not linked its frame. */
        {"MESX", "ab", false, "MabSX"},    /* One eval call went unrecognised. */
        {"~ESEX", "abc", false, "a?bScX"},
        {"MESESEX", "~bc", false, "#bScX"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *result = woven(cases[i].native, cases[i].python, cases[i].has_anchors);
        g_assert_cmpstr(result, ==, cases[i].expected);
    }
}

/* Whatever the C stack and the anchors say, every Python frame shows once, in order. */
static void test_python_frames_survive(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 3000; round++) {
        g_autoptr(GString) native = g_string_new(g_rand_boolean(random) ? "~" : "");
        g_autoptr(GString) python = g_string_new(g_rand_boolean(random) ? "~" : "");
        for (int calls = g_rand_int_range(random, 0, 10); calls > 0; calls--)
            g_string_append_c(native, g_rand_boolean(random) ? 'E' : 'X');
        int count = g_rand_int_range(random, 0, 10);
        for (int i = 0; i < count; i++) {
            if (g_rand_boolean(random))
                g_string_append_c(python, (char)g_rand_int_range(random, '0', '9'));
            g_string_append_c(python, (char)('a' + i));
        }
        g_autofree char *result = woven(native->str, python->str, g_rand_boolean(random));
        int seen = 0;
        for (const char *at = result; *at; at++)
            if (g_ascii_islower(*at))
                g_assert_cmpint(*at, ==, 'a' + seen++);
        g_assert_cmpint(seen, ==, count);
    }
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/weave/cases", test_weave);
    g_test_add_func("/weave/python-frames-survive", test_python_frames_survive);
    return g_test_run();
}

/* Colours that differ in lightness as well as hue, so that they stay apart for colour-blind readers. */
#include "client/flame/palette.h"

Paint paint_of_frame(int index) {
    const Paint paints[PAINT_COUNT] = {
        [ORIGIN_OWN] = {ORIGIN_NAMES[ORIGIN_OWN], "#f8a13f", "#ee9733"},
        [ORIGIN_LIBRARY] = {ORIGIN_NAMES[ORIGIN_LIBRARY], "#a0d6ff", "#93cbf7"},
        [ORIGIN_STANDARD_LIBRARY] = {ORIGIN_NAMES[ORIGIN_STANDARD_LIBRARY], "#fbe7a1", "#e9d692"},
        [ORIGIN_NATIVE] = {ORIGIN_NAMES[ORIGIN_NATIVE], "#56b68f", "#4bab84"},
        [ORIGIN_KERNEL] = {ORIGIN_NAMES[ORIGIN_KERNEL], "#a68cee", "#9d82e8"},
        [ORIGIN_MARKER] = {"other", "#e4e4e2", "#c9c9c7"},
        [PAINT_RUNNING] = {STATE_NAMES[STATE_RUNNING], "#c3e88d", "#b0d67a"},
        [PAINT_CPU_WAIT] = {STATE_NAMES[STATE_WAITING_FOR_CPU], "#f9c4d9", "#e8b2c8"},
        [PAINT_GIL_WAIT] = {STATE_NAMES[STATE_WAITING_FOR_GIL], "#f47c70", "#ee7468"},
        [PAINT_BLOCKED] = {STATE_NAMES[STATE_BLOCKED], "#8e9bb0", "#8492a8"},
    };
    return paints[index];
}

static bool marks_state(const Function *marker, ThreadState state) {
    return *marker->name == '[' && g_str_has_prefix(marker->name + 1, STATE_NAMES[state]);
}

int paint_index(const Function *function) {
    if (function->kind != KIND_MARKER)
        return function_origin(function);
    if (marks_state(function, STATE_RUNNING))
        return PAINT_RUNNING;
    if (marks_state(function, STATE_WAITING_FOR_CPU))
        return PAINT_CPU_WAIT;
    if (marks_state(function, STATE_WAITING_FOR_GIL))
        return PAINT_GIL_WAIT;
    return marks_state(function, STATE_BLOCKED) ? PAINT_BLOCKED : ORIGIN_MARKER;
}

Paint paint_of_change(int step) {
    static const Paint PAINTS[2 * CHANGE_STEPS + 1] = {
        {"much less", "#5aa2ec", "#4f97e3"},     {"less", "#8cc0f4", "#7bb0e8"},
        {"a little less", "#bcdcfa", "#a6c8ec"}, {"same within error", "#e4e4e2", "#c9c9c7"},
        {"a little more", "#fdd5a8", "#ecc090"}, {"more", "#fbab6c", "#ee9c5c"},
        {"much more", "#f47b48", "#e9713e"},
    };
    return PAINTS[step + CHANGE_STEPS];
}

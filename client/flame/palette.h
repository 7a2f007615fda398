/* The colours of a flame graph. The browser gets them from here too. */
#pragma once

#include "client/views/names.h"

/* Both are pale enough for black text. */
typedef struct {
    const char *name, *light, *dark;
} Paint;

/* A frame's paint is its Origin, or one of these. */
enum {
    PAINT_RUNNING = ORIGIN_COUNT,
    PAINT_CPU_WAIT,
    PAINT_GIL_WAIT,
    PAINT_BLOCKED,
    PAINT_COUNT,
};
Paint paint_of_frame(int index);
int paint_index(const Function *function);

/* From -CHANGE_STEPS, for what has all but gone, to CHANGE_STEPS; 0 is within the sampling error. */
#define CHANGE_STEPS 3
Paint paint_of_change(int step);

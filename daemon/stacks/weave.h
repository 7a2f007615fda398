/* Weaves a sample's Python frames into its C stack, each run of them in place of the eval call that ran it.
 */
#pragma once

#include "daemon/native/unwind.h"
#include "daemon/sample.h"

typedef struct {
    Frame frame;
    bool hidden;   /* It shows nothing, but may still hold an anchor. */
    bool anchored; /* It is the outermost frame of its eval call. */
    uint32_t anchor;
} PythonFrame;

/* Both stacks are innermost first. */
typedef struct {
    const PythonFrame *python;
    size_t python_count;
    bool python_whole;
    bool has_anchors; /* From 3.11. Before, each frame has an eval call of its own. */
    const NativeCall *native;
    size_t native_count;
    bool native_whole;
    uint32_t truncated_marker, native_gap_marker; /* Function numbers. */
} Strands;

/* Fills from the end towards the start, so that what is added last is the root. */
typedef struct {
    Frame frames[MAX_STACK_FRAMES];
    size_t root;
} StackBuilder;

static inline void stack_builder_add_caller(StackBuilder *stack, Frame frame) {
    if (stack->root)
        stack->frames[--stack->root] = frame;
}

void weave(const Strands *strands, StackBuilder *stack);

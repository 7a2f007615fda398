/* How functions are named and classed for people. */
#pragma once

#include "client/profile.h"

typedef enum {
    ORIGIN_OWN,
    ORIGIN_LIBRARY,
    ORIGIN_STANDARD_LIBRARY,
    ORIGIN_NATIVE, /* The interpreter too. */
    ORIGIN_KERNEL,
    ORIGIN_MARKER,
    ORIGIN_COUNT,
} Origin;
static const char *const ORIGIN_NAMES[ORIGIN_COUNT] = {"own code", "library", "standard library",
                                                       "native",   "kernel",  "marker"};

Origin function_origin(const Function *function);

/* Where it is, in short: a path from site-packages or the standard library's folder, the last part of any
 * other path, or a native function's library. Points into the function's strings, or is static. */
const char *function_place(const Function *function);

/* The top-level package or module of a library, the folder of own code, or a native function's library. */
char *function_package(const Function *function);

/* Appends a frame's folded label: `name (file:line)`, `symbol (library)` or `symbol_[k]`. A `line` of 0
 * stands for the function's first. */
void append_frame_label(GString *text, const Function *function, uint32_t line);

/* The reverse, with the line in `first_line`. Cuts up `label`, into which the result points. */
Function parse_frame_label(char *label, size_t length);

/* For files that do not say what kind a function is: tells from its name, file and object. */
FunctionKind guess_kind(const Function *function);

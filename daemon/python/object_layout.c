/* The offsets of dicts, types and attributes. tests/e2e/test_layouts.py holds them against real headers. */
#include "daemon/python/object_layout.h"

#include <glib.h>

#define V PYTHON_VERSION

/* A heap type's tables of methods and its names lie between its PyTypeObject and its shared keys. */
#define HEAP_TYPE_TABLES_BYTES 464

// clang-format off
static const struct {
    uint16_t version;
    ObjectLayout layout;
} FIXED_LAYOUTS[] = {
    /*                            dict         keys      values  shared    managed
     *        header modules  keys values  count index   items    keys   dict values */
    {V(2, 7),  {  16,     16,   40,     0,     0,    0,      0,      0,     0,     0}},
    {V(3, 6),  {  16,     16,   32,    40,    32,   40,      0,      0,     0,     0}},
    {V(3, 7),  {  16,     40,   32,    40,    32,   40,      0,      0,     0,     0}},
    {V(3, 8),  {  16,     56,   32,    40,    32,   40,      0,      0,     0,     0}},
    {V(3, 9),  {  16,    856,   32,    40,    32,   40,      0,      0,     0,     0}},
    {V(3, 10), {  16,    856,   32,    40,    32,   40,      0,      0,     0,     0}},
    {V(3, 11), {  16,    888,   32,    40,    24,   32,      0,    872,   -24,   -32}},
    {V(3, 12), {  16,    944,   32,    40,    24,   32,      0,    880,   -24,   -24}},
};
// clang-format on

ObjectLayout object_layout_of(const Python *python) {
    for (size_t i = 0; i < G_N_ELEMENTS(FIXED_LAYOUTS); i++)
        if (FIXED_LAYOUTS[i].version == python->interpreter.layout.version)
            return FIXED_LAYOUTS[i].layout;
    const uint64_t *of = python->debug_offsets.of;
    return (ObjectLayout){
        .header_bytes = (int32_t)of[DEBUG_OBJECT_SIZE],
        .interpreter_modules = (int32_t)of[DEBUG_INTERPRETER_MODULES],
        .dict_keys = (int32_t)of[DEBUG_DICT_KEYS],
        .dict_values = (int32_t)of[DEBUG_DICT_VALUES],
        .keys_count = 24,
        .keys_index = 32,
        .values_items = 8,
        .type_shared_keys = (int32_t)(of[DEBUG_TYPE_SIZE] + HEAP_TYPE_TABLES_BYTES),
        .managed_dict = of[DEBUG_FREE_THREADED] ? -8 : -24,
    };
}

GeneratorLayout generator_layout_of(const Python *python) {
    return python->interpreter.layout.version == V(3, 14) ? (GeneratorLayout){-3, -1, -1, 1}
                                                          : (GeneratorLayout){0, 3, 2, 2};
}

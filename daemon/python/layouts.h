/* The offsets and traits of each CPython, from 2.7 on. */
#pragma once

#include "include/python_layout.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where a version keeps its variables inside _PyRuntime; 0 where it does not. */
typedef struct {
    uint16_t interpreters, gil_holder, collecting;
} RuntimeOffsets;

/* For versions up to 3.12. False for any other. */
bool layout_of_version(uint16_t version, struct python_layout *layout, RuntimeOffsets *runtime);

/* From 3.13, _PyRuntime begins with a table of offsets. It has no field names, and each version inserts
 * fields in the middle, so this lists every field with the minor version that brought it. */
#define NEWEST_KNOWN_VERSION PYTHON_VERSION(3, 15)
// clang-format off
#define FOR_EACH_DEBUG_OFFSET(X) \
    X(COOKIE, 13) X(VERSION, 13) X(FREE_THREADED, 13) \
    X(RUNTIME_SIZE, 13) X(RUNTIME_FINALIZING, 13) X(RUNTIME_INTERPRETERS, 13) \
    X(INTERPRETER_SIZE, 13) X(INTERPRETER_ID, 13) X(INTERPRETER_NEXT, 13) X(INTERPRETER_THREADS, 13) \
    X(INTERPRETER_MAIN_THREAD, 14) X(INTERPRETER_GC, 13) X(INTERPRETER_MODULES, 13) X(INTERPRETER_SYS, 13) \
    X(INTERPRETER_BUILTINS, 13) X(INTERPRETER_GIL, 13) X(INTERPRETER_OWN_GIL, 13) X(GIL_ENABLED, 13) \
    X(GIL_LOCKED, 13) X(GIL_HOLDER, 13) X(INTERPRETER_CODE_GENERATION, 14) X(INTERPRETER_TLBC_GENERATION, 14) \
    X(THREAD_SIZE, 13) X(THREAD_PREVIOUS, 13) X(THREAD_NEXT, 13) X(THREAD_INTERPRETER, 13) X(THREAD_FRAME, 13) \
    X(THREAD_BASE_FRAME, 15) X(THREAD_PROFILED_FRAME, 15) X(THREAD_PROFILED_SEQUENCE, 15) X(THREAD_ID, 13) \
    X(THREAD_NATIVE_ID, 13) X(THREAD_DATA_STACK, 13) X(THREAD_STATUS, 13) X(THREAD_HOLDS_GIL, 15) \
    X(THREAD_WANTS_GIL, 15) X(THREAD_EXCEPTION, 15) X(THREAD_EXCEPTION_STATE, 15) X(EXCEPTION_VALUE, 15) \
    X(FRAME_SIZE, 13) X(FRAME_PREVIOUS, 13) X(FRAME_CODE, 13) X(FRAME_INSTRUCTION, 13) X(FRAME_LOCALS, 13) \
    X(FRAME_OWNER, 13) X(FRAME_STACK_POINTER, 14) X(FRAME_TLBC_INDEX, 14) \
    X(CODE_SIZE, 13) X(CODE_FILE, 13) X(CODE_NAME, 13) X(CODE_QUALIFIED_NAME, 13) X(CODE_LINE_TABLE, 13) \
    X(CODE_FIRST_LINE, 13) X(CODE_ARGUMENT_COUNT, 13) X(CODE_LOCAL_NAMES, 13) X(CODE_LOCAL_KINDS, 13) \
    X(CODE_BYTECODE, 13) X(CODE_TLBC, 14) \
    X(OBJECT_SIZE, 13) X(OBJECT_TYPE, 13) \
    X(TYPE_SIZE, 13) X(TYPE_NAME, 13) X(TYPE_REPR, 13) X(TYPE_FLAGS, 13) X(TYPE_BASIC_SIZE, 15) \
    X(TYPE_DICT_OFFSET, 15) X(HEAP_TYPE_SIZE, 15) X(HEAP_TYPE_KEYS, 15) \
    X(TUPLE_SIZE, 13) X(TUPLE_ITEMS, 13) X(TUPLE_LENGTH, 13) X(LIST_SIZE, 13) X(LIST_ITEMS, 13) X(LIST_LENGTH, 13) \
    X(SET_SIZE, 14) X(SET_USED, 14) X(SET_TABLE, 14) X(SET_MASK, 14) \
    X(DICT_SIZE, 13) X(DICT_KEYS, 13) X(DICT_VALUES, 13) X(FLOAT_SIZE, 13) X(FLOAT_VALUE, 13) \
    X(LONG_SIZE, 13) X(LONG_TAG, 13) X(LONG_DIGITS, 13) X(BYTES_SIZE, 13) X(BYTES_LENGTH, 13) X(BYTES_DATA, 13) \
    X(TEXT_SIZE, 13) X(TEXT_STATE, 13) X(TEXT_LENGTH, 13) X(TEXT_ASCII_SIZE, 13) X(TEXT_COMPACT_SIZE, 15) \
    X(GC_SIZE, 13) X(GC_COLLECTING, 13) X(GC_FRAME, 15) X(GC_STATISTICS_SIZE, 15) X(GC_STATISTICS, 15) \
    X(GENERATOR_SIZE, 14) X(GENERATOR_NAME, 14) X(GENERATOR_FRAME, 14) X(GENERATOR_STATE, 14) \
    X(NODE_NEXT, 14) X(NODE_PREVIOUS, 14)
// clang-format on

#define DEBUG_OFFSET_NAME(name, since) DEBUG_##name,
typedef enum {
    FOR_EACH_DEBUG_OFFSET(DEBUG_OFFSET_NAME) DEBUG_OFFSET_COUNT
} DebugOffset;

/* Fields that the version lacks are 0. */
typedef struct {
    uint64_t of[DEBUG_OFFSET_COUNT];
} DebugOffsets;

/* False if the table is too short for its version, or holds offsets that no CPython has. */
bool layout_from_table(uint16_t version, const void *table, size_t bytes, DebugOffsets *offsets,
                       struct python_layout *layout, RuntimeOffsets *runtime);

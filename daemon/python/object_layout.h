/* Where each CPython keeps dicts, types and attributes. The kernel side reads none of these. */
#pragma once

#include "daemon/python/python.h"

/* Bits of tp_flags. Those of instances' storage mean something else before the version that brought them. */
enum {
    TYPE_HAS_INLINE_VALUES = 1 << 2, /* From 3.13. */
    TYPE_HAS_MANAGED_DICT = 1 << 4,  /* From 3.11. */
    TYPE_IS_INT = 1 << 24,
    TYPE_IS_BYTES = 1 << 27,
    TYPE_IS_TEXT = 1 << 28,
    TYPE_IS_DICT = 1 << 29,
};

/* The same in every version that has them. */
enum {
    /* From tp_name. */
    TYPE_BASIC_SIZE = 8,
    TYPE_FLAGS = 144,
    TYPE_DICT_OFFSET = 264,
    /* In a dict's keys: from 3.6 to 3.10, then from 3.11. */
    KEYS_SLOTS = 8,
    KEYS_LOG2_INDEX_BYTES = 9,
    KEYS_KIND = 10,
    /* In inline values. */
    VALUES_VALID = 3,
};

/* Offsets are bytes; 0 means absent. */
typedef struct {
    int32_t header_bytes; /* What a wrapper of a coroutine wraps comes next. */
    int32_t interpreter_modules;
    int32_t dict_keys;   /* In 2.7 the entries themselves, with their mask just before. */
    int32_t dict_values; /* Set in dicts that share their keys. */
    int32_t keys_count;  /* Of entries, which follow the index. */
    int32_t keys_index;
    int32_t values_items;
    int32_t type_shared_keys;
    /* Before the object. In 3.12 one word serves as both, and is odd if it stands for values. */
    int32_t managed_dict, managed_values;
} ObjectLayout;

/* The interpreter must be one without a problem. */
ObjectLayout object_layout_of(const Python *python);

/* The table in the section .AsyncioDebug, from 3.14. */
typedef struct {
    uint64_t task_bytes, task_name, task_awaited_by, task_is_task, task_awaited_by_set, task_coroutine,
        task_node;
    uint64_t interpreter_bytes, interpreter_tasks;
    uint64_t thread_bytes, thread_loop, thread_running_task, thread_tasks;
} AsyncioOffsets;

/* What the interpreter's own tables leave out about generators and coroutines, from 3.14. */
typedef struct {
    int8_t created, last_suspended; /* The states of a frame that is at rest lie between these. */
    int8_t first_awaiting;
    uint8_t awaited_depth; /* How many words below the stack pointer the awaited object is. */
} GeneratorLayout;

GeneratorLayout generator_layout_of(const Python *python);

/* Gives each distinct function a small number, so that stacks are arrays of numbers. Main thread only. */
#pragma once

#include "include/protocol.h"

#include <stdbool.h>

#define MAX_NAME_BYTES 1024
#define MAX_PATH_BYTES 4096

typedef struct FunctionTable FunctionTable;

FunctionTable *function_table_new(void);
void function_table_free(FunctionTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FunctionTable, function_table_free)

/* Returns the function's number; numbers count up from 0. The strings may be NULL, untrusted and of any
 * length: the table keeps printable copies, cut to the limits above. */
uint32_t function_table_intern(FunctionTable *table, const Function *function);

static inline uint32_t function_table_marker(FunctionTable *table, const char *name) {
    return function_table_intern(table, &(Function){.kind = KIND_MARKER, .name = name});
}

/* The function stays where it is until the table is cleared. */
const Function *function_table_get(const FunctionTable *table, uint32_t number);
uint32_t function_table_size(const FunctionTable *table);

/* Programs can invent names without end, so the table is cleared once it is full. That voids every number:
 * whoever keeps numbers keeps the generation beside them. Generations count up from 1. */
bool function_table_is_full(const FunctionTable *table);
void function_table_clear(FunctionTable *table);
uint32_t function_table_generation(const FunctionTable *table);

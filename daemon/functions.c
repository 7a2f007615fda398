/* Gives each distinct function a small number. */
#include "daemon/functions.h"

#include "include/text.h"

#include <string.h>
#include <xxhash.h>

#define FULL_AT_BYTES (8 << 20)
/* What a function or a string costs beside its text, in hash slots and allocator headers. */
#define OVERHEAD_BYTES 48

struct FunctionTable {
    GHashTable *strings;  /* Each text once, so that functions compare by pointer. */
    GHashTable *numbers;  /* Function -> number */
    GPtrArray *functions; /* number -> Function */
    size_t bytes;
    uint32_t generation;
};

G_STATIC_ASSERT(sizeof(Function) == 2 * sizeof(uint32_t) + 3 * sizeof(char *)); /* No padding to hash. */

static guint hash_function(gconstpointer function) {
    return (guint)XXH3_64bits(function, sizeof(Function));
}

static gboolean equal_functions(gconstpointer one, gconstpointer other) {
    return memcmp(one, other, sizeof(Function)) == 0;
}

static guint hash_string(gconstpointer text) {
    return (guint)XXH3_64bits(text, strlen(text));
}

FunctionTable *function_table_new(void) {
    FunctionTable *table = g_new0(FunctionTable, 1);
    table->strings = g_hash_table_new_full(hash_string, g_str_equal, g_free, NULL);
    table->numbers = g_hash_table_new(hash_function, equal_functions);
    table->functions = g_ptr_array_new_with_free_func(g_free);
    table->generation = 1;
    return table;
}

void function_table_free(FunctionTable *table) {
    g_hash_table_unref(table->strings);
    g_hash_table_unref(table->numbers);
    g_ptr_array_unref(table->functions);
    g_free(table);
}

static const char *intern_string(FunctionTable *table, const char *bytes, size_t max_bytes) {
    bytes = bytes ? bytes : "";
    const char *known = g_hash_table_lookup(table->strings, bytes);
    if (known)
        return known;
    g_autofree char *text = text_printable(bytes, strnlen(bytes, max_bytes));
    known = g_hash_table_lookup(table->strings, text);
    if (known)
        return known;
    char *copy = g_strdup(text); /* Without the spare room of the string that it was built in. */
    table->bytes += strlen(copy) + OVERHEAD_BYTES;
    g_hash_table_add(table->strings, copy);
    return copy;
}

uint32_t function_table_intern(FunctionTable *table, const Function *function) {
    Function key = {
        .kind = function->kind,
        .first_line = function->first_line,
        .name = intern_string(table, function->name, MAX_NAME_BYTES),
        .file = intern_string(table, function->file, MAX_PATH_BYTES),
        .object = intern_string(table, function->object, MAX_NAME_BYTES),
    };
    gpointer number;
    if (g_hash_table_lookup_extended(table->numbers, &key, NULL, &number))
        return GPOINTER_TO_UINT(number);
    Function *copy = g_memdup2(&key, sizeof key);
    g_hash_table_insert(table->numbers, copy, GUINT_TO_POINTER(table->functions->len));
    g_ptr_array_add(table->functions, copy);
    table->bytes += sizeof key + OVERHEAD_BYTES;
    return table->functions->len - 1;
}

const Function *function_table_get(const FunctionTable *table, uint32_t number) {
    return g_ptr_array_index(table->functions, number);
}

uint32_t function_table_size(const FunctionTable *table) {
    return table->functions->len;
}

bool function_table_is_full(const FunctionTable *table) {
    return table->bytes >= FULL_AT_BYTES;
}

void function_table_clear(FunctionTable *table) {
    g_hash_table_remove_all(table->numbers);
    g_hash_table_remove_all(table->strings);
    g_ptr_array_set_size(table->functions, 0);
    table->bytes = 0;
    table->generation++;
}

uint32_t function_table_generation(const FunctionTable *table) {
    return table->generation;
}

/* Pairs functions by ever looser keys, and only where a key is unique on both sides. */
#include "client/views/matching.h"

#include "client/views/names.h"

#include <string.h>

typedef enum {
    SAME_LINE,
    SAME_PATH,
    SAME_FOLDER, /* Tells shop/views.py from blog/views.py, wherever they are installed. */
    SAME_PLACE,
    CLOSENESS_COUNT,
} Closeness;

static char *key_of(const Function *function, Closeness closeness) {
    const char *place = closeness <= SAME_PATH ? function->file : function_place(function);
    const char *slash = strrchr(function->file, '/');
    const char *folder = slash ? memrchr(function->file, '/', slash - function->file) : NULL;
    if (closeness == SAME_FOLDER)
        place = folder ? folder + 1 : function->file;
    return g_strdup_printf("%s\n%s\n%s\n%s\n%u", function->kind == KIND_KERNEL ? "kernel" : "",
                           function->name, function->object, place,
                           closeness == SAME_LINE ? function->first_line : 0);
}

/* Key -> the one unpaired function that has it, or NO_MATCH if several do. */
static GHashTable *index_unpaired(const Profile *profile, const bool *paired, Closeness closeness) {
    GHashTable *table = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < profile->functions->len; i++) {
        if (paired[i])
            continue;
        char *key = key_of(profile_function(profile, i), closeness);
        g_hash_table_insert(table, key, GUINT_TO_POINTER(g_hash_table_contains(table, key) ? NO_MATCH : i));
    }
    return table;
}

uint32_t *match_functions(const Profile *before, const Profile *after) {
    uint32_t *matches = g_new(uint32_t, before->functions->len);
    for (guint i = 0; i < before->functions->len; i++)
        matches[i] = NO_MATCH;
    g_autofree bool *paired_before = g_new0(bool, before->functions->len);
    g_autofree bool *paired_after = g_new0(bool, after->functions->len);
    for (Closeness closeness = 0; closeness < CLOSENESS_COUNT; closeness++) {
        g_autoptr(GHashTable) olds = index_unpaired(before, paired_before, closeness);
        g_autoptr(GHashTable) news = index_unpaired(after, paired_after, closeness);
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, olds);
        for (gpointer key, old, new; g_hash_table_iter_next(&iterator, &key, &old);) {
            if (!g_hash_table_lookup_extended(news, key, NULL, &new) || GPOINTER_TO_UINT(old) == NO_MATCH ||
                GPOINTER_TO_UINT(new) == NO_MATCH)
                continue;
            matches[GPOINTER_TO_UINT(old)] = GPOINTER_TO_UINT(new);
            paired_before[GPOINTER_TO_UINT(old)] = paired_after[GPOINTER_TO_UINT(new)] = true;
        }
    }
    return matches;
}

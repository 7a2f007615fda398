/* Reads sys.modules["threading"]._active[ident]._name for every thread. */
#include "daemon/python/threading.h"

#include "daemon/python/dicts.h"
#include "include/text.h"

#include <string.h>

/* A name that is replaced while it is read leaves its memory to any other str, so it must read the same
 * twice. */
static char *read_name(Heap *heap, uint64_t thread, DictKey *attribute) {
    g_autofree char *name = heap_text(heap, dict_attribute(heap, thread, attribute));
    g_autofree char *again = name ? heap_text(heap, dict_attribute(heap, thread, attribute)) : NULL;
    return again && *again && g_str_equal(name, again) ? text_printable(name, strlen(name)) : NULL;
}

static void add_names(Heap *heap, uint64_t interpreter, GHashTable *names) {
    uint64_t modules = heap_word(heap, interpreter + heap->objects.interpreter_modules);
    uint64_t module = dict_lookup(heap, modules, &(DictKey){.text = "threading"});
    if (!module)
        return;
    g_autoptr(GArray) threads =
        dict_entries(heap, dict_attribute(heap, module, &(DictKey){.text = "_active"}));
    bool is_python_2 = heap->python.interpreter.layout.version < PYTHON_VERSION(3, 0);
    DictKey attribute = {.text = is_python_2 ? "_Thread__name" : "_name"};
    for (guint i = 0; i < threads->len && g_hash_table_size(names) < MAX_THREADS && heap->reads_left > 0;
         i++) {
        const DictEntry *entry = &g_array_index(threads, DictEntry, i);
        char *name = read_name(heap, entry->value, &attribute);
        /* An ident is an address, and an int that small is its own hash. */
        if (name)
            g_hash_table_insert(names, GSIZE_TO_POINTER(entry->hash), name);
    }
}

GHashTable *threading_read_names(Heap *heap) {
    GHashTable *names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    uint64_t interpreters[MAX_INTERPRETERS];
    heap_begin_job(heap);
    /* The main interpreter has the last word: to another, any thread that enters it may be "MainThread". */
    for (size_t i = 0, count = heap_interpreters(heap, interpreters); i < count; i++)
        add_names(heap, interpreters[i], names);
    return names;
}

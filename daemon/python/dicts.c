/* Reads dicts and the attributes of instances. Hashes of str are salted, so a look-up is a scan. */
#include "daemon/python/dicts.h"

#include <string.h>

#define MAX_DICT_ENTRIES (1 << 18)
#define WORD sizeof(uint64_t)

/* A dict, or the attributes of an instance that has none yet. */
typedef struct {
    uint64_t keys;
    uint64_t values; /* 0 if the entries hold them. */
    uint64_t mask;   /* 2.7 */
} Table;

typedef struct {
    uint64_t address, count;
    bool has_hashes;
} Entries;

static Table table_of_dict(Heap *heap, uint64_t dict) {
    const ObjectLayout *layout = &heap->objects;
    uint64_t words[3];
    if (!(heap_type_of(heap, dict)->flags & TYPE_IS_DICT) ||
        !heap_read(heap, dict + layout->dict_keys - WORD, words, sizeof words))
        return (Table){0};
    return (Table){.mask = words[0], .keys = words[1], .values = layout->dict_values ? words[2] : 0};
}

static Table table_of_instance(Heap *heap, uint64_t object) {
    const ObjectLayout *layout = &heap->objects;
    const HeapType *type = heap_type_of(heap, object);
    if (!layout->managed_dict || !(type->flags & TYPE_HAS_MANAGED_DICT))
        return type->dict_offset > 0 ? table_of_dict(heap, heap_word(heap, object + type->dict_offset))
                                     : (Table){0};
    uint64_t dict = heap_word(heap, object + layout->managed_dict), values = 0;
    if (dict & 1)
        values = dict + 1;
    else if (dict)
        return table_of_dict(heap, dict);
    else if (layout->managed_values)
        values = heap_word(heap, object + layout->managed_values);
    else if (type->flags & TYPE_HAS_INLINE_VALUES &&
             (uint8_t)heap_word(heap, object + type->basic_size + VALUES_VALID))
        values = object + type->basic_size;
    return (Table){.keys = values ? heap_word(heap, type->address + layout->type_shared_keys) : 0,
                   .values = values};
}

static Entries find_entries(Heap *heap, Table table) {
    const ObjectLayout *layout = &heap->objects;
    if (!layout->keys_index)
        return (Entries){table.keys, table.mask + 1, true};
    struct object_copy keys;
    if (!heap_read(heap, table.keys, &keys, layout->keys_index))
        return (Entries){0};
    uint64_t index = table.keys + layout->keys_index, count = FIELD(u64, &keys, layout->keys_count);
    if (heap->python.interpreter.layout.version >= PYTHON_VERSION(3, 11))
        return (Entries){index + (UINT64_C(1) << (keys.bytes[KEYS_LOG2_INDEX_BYTES] & 63)), count,
                         !keys.bytes[KEYS_KIND]};
    uint64_t slots = FIELD(u64, &keys, KEYS_SLOTS);
    return (Entries){index + slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4), count, true};
}

/* Deleted entries stay, so that indexes are those of the values. */
static GArray *read_entries(Heap *heap, Table table) {
    GArray *read = g_array_new(FALSE, FALSE, sizeof(DictEntry));
    Entries entries = find_entries(heap, table);
    size_t width = 2 + entries.has_hashes;
    if (entries.count > MAX_DICT_ENTRIES)
        return read;
    g_autofree uint64_t *words = g_new(uint64_t, entries.count * width);
    if (!heap_read(heap, entries.address, words, entries.count * width * WORD))
        return read;
    g_array_set_size(read, entries.count);
    for (size_t i = 0; i < entries.count; i++) {
        const uint64_t *entry = words + i * width;
        g_array_index(read, DictEntry, i) =
            (DictEntry){entries.has_hashes ? entry[0] : 0, entry[width - 2], entry[width - 1]};
    }
    return read;
}

GArray *dict_entries(Heap *heap, uint64_t dict) {
    GArray *entries = read_entries(heap, table_of_dict(heap, dict));
    guint kept = 0;
    for (guint i = 0; i < entries->len; i++)
        if (g_array_index(entries, DictEntry, i).value)
            g_array_index(entries, DictEntry, kept++) = g_array_index(entries, DictEntry, i);
    return g_array_set_size(entries, kept);
}

/* Most keys differ in length, which one read tells. */
static bool is_key(Heap *heap, uint64_t object, const char *wanted) {
    if (!object || heap_word(heap, object + heap->python.interpreter.layout.object_size) != strlen(wanted))
        return false;
    g_autofree char *text = heap_text(heap, object);
    return g_strcmp0(text, wanted) == 0;
}

static guint find_key(Heap *heap, const GArray *entries, DictKey *key) {
    for (guint i = 0; key->address && i < entries->len; i++)
        if (g_array_index(entries, DictEntry, i).key == key->address)
            return i;
    for (guint i = 0; i < entries->len && heap->reads_left > 0; i++)
        if (is_key(heap, g_array_index(entries, DictEntry, i).key, key->text)) {
            key->address = g_array_index(entries, DictEntry, i).key;
            return i;
        }
    return G_MAXUINT;
}

static uint64_t look_up(Heap *heap, Table table, DictKey *key) {
    g_autoptr(GArray) entries = read_entries(heap, table);
    guint index = find_key(heap, entries, key);
    if (index == G_MAXUINT)
        return 0;
    return table.values ? heap_word(heap, table.values + heap->objects.values_items + index * WORD)
                        : g_array_index(entries, DictEntry, index).value;
}

uint64_t dict_lookup(Heap *heap, uint64_t dict, DictKey *key) {
    return look_up(heap, table_of_dict(heap, dict), key);
}

uint64_t dict_attribute(Heap *heap, uint64_t object, DictKey *key) {
    return look_up(heap, table_of_instance(heap, object), key);
}

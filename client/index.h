/* A hash index over an array that its user keeps. Eight bytes a slot and inlined comparisons make it several
 * times smaller and faster than a GHashTable, which matters at millions of frames. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

typedef struct {
    uint32_t hash;
    uint32_t position_plus_one; /* 0 in a free slot. */
} IndexSlot;

/* All zeros is an empty index. */
typedef struct {
    IndexSlot *slots;
    uint32_t capacity, count, most;
} Index;

void index_grow(Index *index);
void index_clear(Index *index);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Index, index_clear)

typedef bool (*IndexMatch)(const void *element, const void *key, size_t size);

/* Lets other work hide the cache miss of a search that is to come. */
static inline void index_prefetch(const Index *index, uint32_t hash) {
    if (index->slots)
        __builtin_prefetch(&index->slots[hash & (index->capacity - 1)]);
}

/* The slot of the element of `array`, whose elements have `size` bytes, that matches `key`; or else the free
 * slot for it, which index_fill can take until the next search. */
static inline IndexSlot *index_search(Index *index, const GArray *array, size_t size, uint32_t hash,
                                      IndexMatch matches, const void *key) {
    if (index->count >= index->most)
        index_grow(index);
    for (uint32_t at = hash;; at++) {
        IndexSlot *slot = &index->slots[at & (index->capacity - 1)];
        if (!slot->position_plus_one ||
            (slot->hash == hash && matches(array->data + (slot->position_plus_one - 1) * size, key, size)))
            return slot;
    }
}

/* For an element that the caller appends next. */
static inline void index_fill(Index *index, IndexSlot *slot, const GArray *array, uint32_t hash) {
    *slot = (IndexSlot){hash, array->len + 1};
    index->count++;
}

/* The position of the element that matches `key`. If there is none, that is the array's length, and the
 * caller must append it. */
static inline uint32_t index_find(Index *index, const GArray *array, size_t size, uint32_t hash,
                                  IndexMatch matches, const void *key) {
    IndexSlot *slot = index_search(index, array, size, hash, matches, key);
    if (!slot->position_plus_one)
        index_fill(index, slot, array, hash);
    return slot->position_plus_one - 1;
}

static inline bool index_same_bytes(const void *element, const void *key, size_t size) {
    return memcmp(element, key, size) == 0;
}

/* The position of the element with the same bytes as `record`, which is appended if it is new. */
static inline uint32_t index_intern(Index *index, GArray *array, const void *record, size_t size) {
    uint32_t position =
        index_find(index, array, size, (uint32_t)XXH3_64bits(record, size), index_same_bytes, record);
    if (position == array->len)
        g_array_append_vals(array, record, 1);
    return position;
}

#define GROWTH_STEP 64

/* An element of an array that grows with zeros. */
static inline uint32_t *number_at(GArray *numbers, uint32_t position) {
    if (G_UNLIKELY(position >= numbers->len))
        g_array_set_size(numbers, position + GROWTH_STEP);
    return &g_array_index(numbers, uint32_t, position);
}

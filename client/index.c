/* The parts of the hash index that are not worth inlining. */
#include "client/index.h"

#define FIRST_CAPACITY 16
/* From here on, cache misses and page faults cost more than longer searches do. */
#define LARGE_CAPACITY (1 << 17)

void index_grow(Index *index) {
    uint32_t capacity = MAX(index->capacity * 2, FIRST_CAPACITY);
    IndexSlot *slots = g_new0(IndexSlot, capacity);
    for (uint32_t old = 0; old < index->capacity; old++) {
        if (!index->slots[old].position_plus_one)
            continue;
        uint32_t at = index->slots[old].hash;
        while (slots[at & (capacity - 1)].position_plus_one)
            at++;
        slots[at & (capacity - 1)] = index->slots[old];
    }
    g_free(index->slots);
    index->slots = slots;
    index->capacity = capacity;
    index->most = capacity < LARGE_CAPACITY ? capacity / 2 : capacity / 5 * 4;
}

void index_clear(Index *index) {
    g_free(index->slots);
    *index = (Index){0};
}

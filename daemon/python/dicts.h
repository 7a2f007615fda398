/* Reads dicts and the attributes of instances, in every form that CPython has kept them. See heap.h. */
#pragma once

#include "daemon/python/heap.h"

typedef struct {
    uint64_t hash; /* 0 from 3.11 in dicts whose keys are all str. */
    uint64_t key, value;
} DictEntry;

/* The entries of a dict that does not share its keys; none if it is unreadable or no dict. */
GArray *dict_entries(Heap *heap, uint64_t dict);

/* A name to look up. Names are interned, so the address at which it was last found is tried first. */
typedef struct {
    const char *text; /* ASCII */
    uint64_t address;
} DictKey;

/* These return the address of the value, or 0. */
uint64_t dict_lookup(Heap *heap, uint64_t dict, DictKey *key);
/* Only what the instance or module itself holds, not its class. */
uint64_t dict_attribute(Heap *heap, uint64_t object, DictKey *key);

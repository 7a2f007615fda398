/* Adds blocks up into one, through a filter. Roll-ups and queries are both this. */
#pragma once

#include "daemon/history/filter.h"

#define FULL_BLOCK_BYTES (2 << 20)

typedef struct Merger Merger;

/* The filter must outlive the merger. */
Merger *merger_new(const BlockFilter *filter);
void merger_free(Merger *merger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Merger, merger_free)

/* Takes over a block with its frames, its stacks, and its entries or, if the filter matches it as one, its
 * totals. Blocks come in the order of their windows. */
void merger_add(Merger *merger, Block *block);
/* Whether the sum is as large as a block should get. Adding no more bounds the memory. */
bool merger_is_full(const Merger *merger);
/* The sum of at least one block; NULL if one of them was damaged. */
Block *merger_finish(Merger *merger);

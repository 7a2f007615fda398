/* Says which samples of a block are wanted, and which of their differences still matter. */
#pragma once

#include "daemon/history/block.h"

/* A window as the store lists it. It holds every id after `previous`, up to its own: after a roll-up, blocks
 * can still name the shorter windows that it replaced. */
typedef struct {
    int64_t previous, id;
    int64_t since_us, until_us;
} WindowSpan;

typedef enum {
    KEEP_THREADS,
    KEEP_PROCESSES,
    KEEP_ORIGIN,
} Detail;

typedef struct {
    int64_t after;         /* Windows up to this id are left out. */
    GArray *windows;       /* WindowSpan, ascending; NULL for every window as it is. */
    bool merge_windows;    /* All count as the last of `windows`. */
    GHashTable *processes; /* A set of ids; NULL for all. */
    Detail detail;
} BlockFilter;

/* Ids are hashes already, and pointers have 64 bits on every supported machine. */
#define ID_TO_POINTER(id) GSIZE_TO_POINTER(id)

/* The one of `windows` that holds this id, or NULL. */
const WindowSpan *window_span_find(const GArray *windows, int64_t id);

/* The window that this one counts as; 0 if it is left out. */
int64_t filter_window(const BlockFilter *filter, int64_t id);
/* False if the context is left out. Otherwise erases the details that do not matter. */
bool filter_context(const BlockFilter *filter, BlockContext *context);

typedef enum {
    MATCH_NONE,
    MATCH_PART,
    MATCH_ALL,
    MATCH_AS_ONE, /* All of it, as one window and one context: its totals are enough. */
} BlockMatch;

/* Looks at the head alone. */
BlockMatch filter_match(const BlockFilter *filter, const Block *block);

typedef enum {
    BY_WINDOW, /* Only cpu_ns is certain to be set. */
    BY_CONTEXT,
} UsageKey;

/* A new array of what the filter lets through, by the block's indexes. A part needs the block's entries. */
Usage *filter_usage(const BlockFilter *filter, const Block *block, UsageKey key);

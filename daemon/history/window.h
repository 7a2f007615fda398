/* A closed window on its way to the store. It has every name that it needs, so that a query can read it
 * whatever has become of the store. Never changed once it is shared. */
#pragma once

#include "daemon/history/block.h"
#include "daemon/history/record.h"

#define WINDOW_US (10 * (int64_t)G_USEC_PER_SEC)

/* A stretch of time in which the daemon ran and the wall clock did not step. */
typedef struct {
    int64_t id; /* That of its first window. */
    int64_t boot;
    int64_t wall_offset_us; /* The wall clock less CLOCK_BOOTTIME. */
    int64_t since_us;
} Run;

typedef struct {
    int64_t id;
    Function function;
} NamedFunction;

typedef struct {
    ProcessRecord *record; /* Any process of the block's origin. */
    Block *block;
} WindowPart;

typedef struct {
    int64_t id;
    Run run;
    int64_t since_us, until_us;
    uint64_t samples;
    size_t bytes;
    GArray *parts;      /* WindowPart, by ascending origin. */
    GPtrArray *records; /* ProcessRecord, of the processes that were sampled or ended; later ones win. */
    GArray *functions;  /* NamedFunction, by ascending id. */
    GStringChunk *names;
} Window;

Window *window_new(void);
Window *window_ref(Window *window);
void window_unref(Window *window);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Window, window_unref)

/* NULL if the window has none. */
const Function *window_find_function(const Window *window, int64_t id);
Block *window_find_block(const Window *window, int64_t origin);

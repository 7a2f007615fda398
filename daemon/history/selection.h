/* Works out which windows, origins and processes a query is about, and hands out their blocks, from the store
 * and from memory alike. One thread at a time. */
#pragma once

#include "daemon/history/filter.h"
#include "daemon/history/history.h"

typedef struct {
    Viewer viewer;
    pid_t pid;
    bool children;
    char *absence; /* Why no live Python process has that PID, or NULL. */
    char *service, *unit, *container;
    int64_t since_us, until_us; /* 0 leaves that end open. */
    /* In place of a time: the written window after a cursor, or every such window. */
    enum {
        BY_TIME,
        NEXT_WINDOW,
        LATER_WINDOWS
    } paging;
    int64_t cursor;
} Criteria;

void criteria_clear(Criteria *criteria);

typedef struct {
    int64_t since_us, until_us;
} TimeSpan;

typedef struct {
    /* What selection_open finds. */
    BlockFilter filter; /* Its windows are all merged; the caller chooses the detail. */
    TimeSpan span;      /* What it really covers. */
    GArray *gaps;       /* TimeSpan */
    char *title, *warning;
    int64_t last_stored; /* The last window that was in the store. */
    bool continues;      /* The window ended early, and the store has more of its ten seconds. */
    bool expired;        /* Windows after the cursor are gone. */

    const Criteria *criteria;

    /* The rest is private. */
    TimeSpan asked;
    Snapshot snapshot;
    Database *database;
    GHashTable *records; /* From memory: ProcessRecord by its id and origin. */
    GPtrArray *origins;  /* ProcessRecord */
    size_t origin_index;
    int64_t after;
} Selection;

/* Takes over the snapshot. The criteria must outlive it. */
Selection *selection_new(const Criteria *criteria, Snapshot snapshot);
void selection_free(Selection *selection);

/* The calls below go between these two, which may be repeated. The first time, this fails if nothing that
 * the viewer may see matches; later, if a roll-up would make it miscount. Trouble with the store is a
 * warning, and leaves what is in memory, except that closing fails on it when paging: a cursor must not pass
 * what was not read. */
bool selection_open(Selection *selection, GError **error);
bool selection_close(Selection *selection, GError **error);

/* The origin whose blocks come next; NULL after the last. */
const ProcessRecord *selection_origin(const Selection *selection);
void selection_next_origin(Selection *selection);

typedef enum {
    LOAD_STACKS,          /* What a Merger needs. */
    LOAD_ENTRIES_OF_PART, /* The head, and the entries if the filter matches only a part. */
} BlockLoad;

/* The origin's next block that the filter matches; NULL after its last. */
Block *selection_next_block(Selection *selection, BlockLoad load);
/* Reports a block whose contents make no sense. */
void selection_set_damaged(Selection *selection);

/* Strings are valid until the next call. */
Function selection_find_function(Selection *selection, int64_t id);
/* A new reference; the origin itself if the process is unknown. */
ProcessRecord *selection_find_process(Selection *selection, int64_t id);

/* Calls `visit` for each record of a process that lived in the span, whoever owns it. Records of the same
 * process come in no order. */
typedef void (*ProcessVisitor)(void *data, ProcessRecord *record);
void selection_each_process(Selection *selection, ProcessVisitor visit, void *data);

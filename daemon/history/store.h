/* The store's tables, and how windows, blocks and processes go in and out. docs/history.md has the format.
 * Errors stick to the Database. */
#pragma once

#include "daemon/history/database.h"
#include "daemon/history/filter.h"
#include "daemon/history/window.h"

/* Stands for the functions of a program that invents more names than the store takes from it. */
#define NAME_NOT_KEPT "[too many names]"

#define STORE_VERSION 1
#define STORE_APPLICATION_ID 0x536d6c64 /* "Smld" */

/* Creates the tables of an empty file, and ends what the last daemon left open. Returns the format's version,
 * and touches nothing if that is a later one. */
int64_t store_prepare(Database *database);

/* `known` is a set of the ids that are in the store already, which saves most statements. It must be emptied
 * after a rollback and whenever rows are removed. */
void store_write_window(Database *database, const Window *window, GHashTable *known);
/* `charged_bytes` is what the block's origin has added to the other tables. */
void store_write_block(Database *database, int64_t origin, const Block *block, int level, int64_t clock_us,
                       int64_t charged_bytes);

int64_t store_last_window(Database *database);
/* The store's own clock, which never steps, at the end of the last window. */
int64_t store_clock_us(Database *database);
/* Without the free pages. */
int64_t store_used_bytes(Database *database);

/* Appends the WindowSpans of a query over previous, id, since_us and until_us. */
void store_read_windows(Database *database, sqlite3_stmt *query, GArray *windows);

typedef struct {
    int64_t id, first_window, last_window;
} BlockPlace;

/* The origin's first block with a window in (after, through]; its id is 0 if there is none. */
BlockPlace store_find_block(Database *database, int64_t origin, int64_t after, int64_t through);
bool store_load_column(Database *database, int64_t block_id, Block *block, BlockColumn column);
/* With what a Merger needs under any filter; NULL on an error. */
Block *store_load_block(Database *database, int64_t block_id);

/* Strings are valid until the next call. */
bool store_read_function(Database *database, int64_t id, Function *function);

/* The columns that store_read_origin and store_read_process expect of a query. */
#define ORIGIN_COLUMNS "origins.id, uid, gid, restricted, name, service, unit, container, pod, python"
#define SELECT_PROCESSES                                                                                  \
    "SELECT " ORIGIN_COLUMNS ", processes.id, boot, pid, started_ns, started_us, ended_us, first_window," \
    " last_window, problem, ancestors FROM processes JOIN origins ON origins.id = origin "
/* The next row; NULL at the end. */
ProcessRecord *store_read_origin(Database *database, sqlite3_stmt *query);
ProcessRecord *store_read_process(Database *database, sqlite3_stmt *query);

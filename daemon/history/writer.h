/* The thread that owns the store: it writes closed windows, does the upkeep, and gets over a full disk or a
 * damaged file. Any thread may call these. */
#pragma once

#include "daemon/history/upkeep.h"
#include "daemon/history/window.h"

typedef struct Writer Writer;

/* `state_dir` may be NULL for a store in memory. See history_new for the failures. */
Writer *writer_new(const char *state_dir, const Retention *retention, GError **error);
/* Writes the waiting windows first. */
void writer_free(Writer *writer);

void writer_set_retention(Writer *writer, const Retention *retention);
/* Takes over the window. */
void writer_add_window(Writer *writer, Window *window);
/* Keeps the windows after `cursor` from being rolled up. */
void writer_hold_cursor(Writer *writer, uid_t uid, const char *reader, int64_t cursor);
/* Waits until there is nothing more to do. */
void writer_wait(Writer *writer);

/* The last one in the store. */
int64_t writer_last_window(Writer *writer);
/* A new array of the windows that are not known to be in the store yet, oldest first. */
GPtrArray *writer_waiting_windows(Writer *writer);
/* The `history` object of the status reply. */
json_t *writer_status(Writer *writer);

/* A connection in a read transaction, for a short while. If the store is unusable it has a `problem`. */
Database *writer_begin_reading(Writer *writer);
/* Closes the connection. If that found the store damaged, it is set aside. */
void writer_end_reading(Writer *writer, Database *database);

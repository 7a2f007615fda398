/* Keeps the pusher's state in SQLite. */
#include "client/fleet/outbox.h"

#include <sqlite3.h>

/* Commits do not wait for the disk. A power cut can undo the last ones, which only causes a resend. */
static const char SCHEMA[] =
    "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
    "PRAGMA cache_size = -256; PRAGMA wal_autocheckpoint = 250; PRAGMA journal_size_limit = 2000000;"
    "BEGIN EXCLUSIVE;"
    "CREATE TABLE IF NOT EXISTS place (cursor);"
    "INSERT OR IGNORE INTO place (rowid, cursor) VALUES (1, 0);"
    "CREATE TABLE IF NOT EXISTS totals (accepted INTEGER PRIMARY KEY, profiles, samples, bytes);"
    "INSERT OR IGNORE INTO totals VALUES (0, 0, 0, 0), (1, 0, 0, 0);"
    "CREATE TABLE IF NOT EXISTS pending (id INTEGER PRIMARY KEY, first_doubt_us DEFAULT 0,"
    " last_doubt_us DEFAULT 0, time_us, samples, service, request);"
    "COMMIT";

typedef enum {
    BEGIN,
    COMMIT,
    READ_STATE,
    ADD_PENDING,
    MOVE_CURSOR,
    READ_NEXT,
    DOUBT,
    COUNT,
    FORGET,
    STATEMENT_COUNT,
} Statement;

static const char *const SQL[STATEMENT_COUNT] = {
    [BEGIN] = "BEGIN",
    [COMMIT] = "COMMIT",
    [READ_STATE] = "SELECT * FROM place, (SELECT profiles, samples, bytes FROM totals WHERE accepted),"
                   " (SELECT profiles, samples, bytes FROM totals WHERE NOT accepted),"
                   " (SELECT sum(last_doubt_us = 0), sum(last_doubt_us > 0), min(time_us) FROM pending)",
    [ADD_PENDING] = "INSERT INTO pending (time_us, samples, service, request) VALUES (?, ?, ?, ?)",
    [MOVE_CURSOR] = "UPDATE place SET cursor = ?",
    [READ_NEXT] = "SELECT * FROM pending WHERE id = (SELECT id FROM pending ORDER BY last_doubt_us, id LIMIT "
                  "1 OFFSET ?)",
    [DOUBT] = "UPDATE pending SET first_doubt_us = ?, last_doubt_us = ? WHERE id = ?",
    [COUNT] = "UPDATE totals SET profiles = profiles + 1, samples = samples + ?, bytes = bytes + ?"
              " WHERE accepted = ?",
    [FORGET] = "DELETE FROM pending WHERE id = ?",
};

struct Outbox {
    char *path;
    sqlite3 *database;
    sqlite3_stmt *statements[STATEMENT_COUNT];
};

static bool report(const Outbox *outbox, GError **error) {
    int code = sqlite3_errcode(outbox->database);
    if (code == SQLITE_BUSY)
        return fail(error, ERROR_FAILED, "another pusher is using %s", outbox->path);
    bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    return fail(error, ERROR_FAILED, "cannot use %s: %s%s", outbox->path, sqlite3_errmsg(outbox->database),
                is_damaged ? "; remove it to start again from --since" : "");
}

static bool prepare(Outbox *outbox, GError **error) {
    if (sqlite3_open(outbox->path, &outbox->database) != SQLITE_OK ||
        sqlite3_exec(outbox->database, SCHEMA, NULL, NULL, NULL) != SQLITE_OK)
        return report(outbox, error);
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        if (sqlite3_prepare_v2(outbox->database, SQL[i], -1, &outbox->statements[i], NULL) != SQLITE_OK)
            return report(outbox, error);
    return true;
}

Outbox *outbox_open(const char *path, GError **error) {
    g_autoptr(Outbox) outbox = g_new0(Outbox, 1);
    outbox->path = g_strdup(path);
    return prepare(outbox, error) ? g_steal_pointer(&outbox) : NULL;
}

void outbox_free(Outbox *outbox) {
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(outbox->statements[i]);
    sqlite3_close(outbox->database);
    g_free(outbox->path);
    g_free(outbox);
}

/* Binds `numbers` to the first parameters, and runs a statement that gives no rows. */
static bool execute(Outbox *outbox, Statement which, const int64_t *numbers, int count, GError **error) {
    sqlite3_stmt *statement = outbox->statements[which];
    for (int i = 0; i < count; i++)
        sqlite3_bind_int64(statement, i + 1, numbers[i]);
    (void)sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK || report(outbox, error);
}

/* Runs a query of one row, and reads its first columns. The caller resets the statement. */
static sqlite3_stmt *read_row(Outbox *outbox, Statement which, int64_t *const *numbers, int count,
                              GError **error) {
    sqlite3_stmt *row = outbox->statements[which];
    if (sqlite3_step(row) != SQLITE_ROW) {
        (void)report(outbox, error);
        return NULL;
    }
    for (int i = 0; i < count; i++)
        *numbers[i] = sqlite3_column_int64(row, i);
    return row;
}

bool outbox_state(Outbox *outbox, OutboxState *state, GError **error) {
    int64_t *numbers[] = {
        &state->cursor,           &state->accepted.profiles, &state->accepted.samples, &state->accepted.bytes,
        &state->refused.profiles, &state->refused.samples,   &state->refused.bytes,    &state->fresh,
        &state->doubtful,         &state->oldest_us};
    sqlite3_stmt *row = read_row(outbox, READ_STATE, numbers, G_N_ELEMENTS(numbers), error);
    sqlite3_reset(row);
    return row != NULL;
}

static bool add_piece(Outbox *outbox, const Piece *piece, GError **error) {
    sqlite3_stmt *statement = outbox->statements[ADD_PENDING];
    sqlite3_bind_text(statement, 3, piece->service, -1, SQLITE_STATIC);
    sqlite3_bind_blob64(statement, 4, g_bytes_get_data(piece->request, NULL),
                        g_bytes_get_size(piece->request), SQLITE_STATIC);
    return execute(outbox, ADD_PENDING, (int64_t[]){piece->time_us, piece->samples}, 2, error);
}

bool outbox_add(Outbox *outbox, const GArray *pieces, int64_t cursor, GError **error) {
    if (!execute(outbox, BEGIN, NULL, 0, error))
        return false;
    for (guint i = 0; i < pieces->len; i++)
        if (!add_piece(outbox, &g_array_index(pieces, Piece, i), error))
            return false;
    return execute(outbox, MOVE_CURSOR, &cursor, 1, error) && execute(outbox, COMMIT, NULL, 0, error);
}

void pending_clear(Pending *pending) {
    piece_clear(&pending->piece);
}

bool outbox_next(Outbox *outbox, int skipped, Pending *pending, GError **error) {
    sqlite3_bind_int(outbox->statements[READ_NEXT], 1, skipped);
    int64_t *numbers[] = {&pending->id, &pending->first_doubt_us, &pending->last_doubt_us,
                          &pending->piece.time_us, &pending->piece.samples};
    int count = G_N_ELEMENTS(numbers);
    sqlite3_stmt *row = read_row(outbox, READ_NEXT, numbers, count, error);
    if (!row)
        return false;
    pending->piece.service = g_strdup((const char *)sqlite3_column_text(row, count));
    const void *request = sqlite3_column_blob(row, count + 1);
    pending->piece.request = g_bytes_new(request, sqlite3_column_bytes(row, count + 1));
    sqlite3_reset(row);
    return true;
}

bool outbox_doubt(Outbox *outbox, const Pending *pending, int64_t now_us, GError **error) {
    int64_t first_us = pending->first_doubt_us ? pending->first_doubt_us : now_us;
    return execute(outbox, DOUBT, (int64_t[]){first_us, now_us, pending->id}, 3, error);
}

bool outbox_settle(Outbox *outbox, const Pending *pending, bool accepted, GError **error) {
    int64_t counted[] = {pending->piece.samples, (int64_t)g_bytes_get_size(pending->piece.request), accepted};
    return execute(outbox, BEGIN, NULL, 0, error) && execute(outbox, COUNT, counted, 3, error) &&
           execute(outbox, FORGET, &pending->id, 1, error) && execute(outbox, COMMIT, NULL, 0, error);
}

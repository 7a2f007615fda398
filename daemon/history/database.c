/* An SQLite connection with cached statements and a sticky error. */
#include "daemon/history/database.h"

#define BUSY_TIMEOUT_MS 10000

static void check(Database *database, int result) {
    if (result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW || database->problem)
        return;
    /* The SQL is fixed, so SQLITE_ERROR and a broken constraint say that the tables are not as they were
     * left. */
    database->damaged = result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR ||
                        result == SQLITE_CONSTRAINT;
    int cause =
        result == SQLITE_IOERR || result == SQLITE_CANTOPEN ? sqlite3_system_errno(database->sqlite) : 0;
    database->problem = g_strconcat(sqlite3_errstr(result), cause ? ": " : NULL, g_strerror(cause), NULL);
}

static void finalize(gpointer statement) {
    sqlite3_finalize(statement);
}

Database *database_unavailable(const char *problem) {
    Database *database = g_new0(Database, 1);
    database->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    database->problem = g_strdup(problem);
    return database;
}

Database *database_open(const char *name, bool writable) {
    Database *database = database_unavailable(NULL);
    int flags = SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX |
                (writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY);
    check(database, sqlite3_open_v2(name, &database->sqlite, flags, NULL));
    if (!database->problem)
        sqlite3_busy_timeout(database->sqlite, BUSY_TIMEOUT_MS);
    database_script(database, "PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY");
    return database;
}

void database_close(Database *database) {
    g_hash_table_unref(database->statements);
    /* A file in trouble is left as it was found. */
    if (database->problem && database->sqlite)
        sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(database->sqlite);
    g_free(database->problem);
    g_free(database);
}

sqlite3_stmt *database_prepare(Database *database, const char *sql, const int64_t *numbers, size_t count) {
    if (database->problem)
        return NULL;
    sqlite3_stmt *statement = g_hash_table_lookup(database->statements, sql);
    if (!statement) {
        check(database, sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL));
        if (!statement)
            return NULL;
        g_hash_table_insert(database->statements, (gpointer)sql, statement);
    }
    sqlite3_reset(statement);
    for (size_t i = 0; i < count; i++)
        sqlite3_bind_int64(statement, (int)i + 1, numbers[i]);
    return statement;
}

bool database_row(Database *database, sqlite3_stmt *statement) {
    if (database->problem)
        return false;
    int result = sqlite3_step(statement);
    check(database, result);
    return result == SQLITE_ROW;
}

int64_t database_first(Database *database, sqlite3_stmt *statement) {
    int64_t number = database_row(database, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return number;
}

void database_script(Database *database, const char *sql) {
    if (!database->problem)
        check(database, sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL));
}

const char *database_text(Database *database, sqlite3_stmt *statement, int column) {
    const char *text = (const char *)sqlite3_column_text(statement, column);
    if (text && g_utf8_validate(text, -1, NULL))
        return text;
    database_set_damaged(database, "a name");
    return "";
}

void database_set_damaged(Database *database, const char *what) {
    if (database->problem)
        return;
    database->problem = g_strdup_printf("%s is damaged", what);
    database->damaged = true;
}

static void reset_statement(gpointer sql, gpointer statement, gpointer unused) {
    (void)sql, (void)unused;
    sqlite3_reset(statement);
}

bool database_commit(Database *database) {
    g_hash_table_foreach(database->statements, reset_statement, NULL);
    database_run(database, "COMMIT");
    if (database->problem && database->sqlite && !sqlite3_get_autocommit(database->sqlite))
        sqlite3_exec(database->sqlite, "ROLLBACK", NULL, NULL, NULL);
    return !database->problem;
}

void database_forget_problem(Database *database) {
    g_clear_pointer(&database->problem, g_free);
    database->damaged = false;
}

/* One SQLite connection, for one thread at a time. Its first error sticks and turns later calls into no-ops,
 * so that a caller checks once, at the end of the transaction. */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    sqlite3 *sqlite;
    GHashTable *statements;
    char *problem; /* The first error, or NULL. */
    bool damaged;  /* That error lies in the file, and will not go away. */
} Database;

/* Never NULL: see `problem`. `name` is an absolute path or an SQLite URI. */
Database *database_open(const char *name, bool writable);
/* One that has nothing but a problem. */
Database *database_unavailable(const char *problem);
void database_close(Database *database);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Database, database_close)

/* Prepares `sql`, a string literal, once, and binds the integers that follow to its first parameters. */
#define database_query(database, sql, ...)                                   \
    database_prepare(database, sql, (const int64_t[]){0, ##__VA_ARGS__} + 1, \
                     sizeof((const int64_t[]){0, ##__VA_ARGS__}) / sizeof(int64_t) - 1)
sqlite3_stmt *database_prepare(Database *database, const char *sql, const int64_t *numbers, size_t count);
/* Steps, and says whether there is a row. */
bool database_row(Database *database, sqlite3_stmt *statement);
/* The first column of the first row; 0 if there is none. */
int64_t database_first(Database *database, sqlite3_stmt *statement);
#define database_number(database, ...) database_first(database, database_query(database, __VA_ARGS__))
#define database_run(database, ...) ((void)database_number(database, __VA_ARGS__))
void database_script(Database *database, const char *sql);

/* Valid UTF-8 until the next step; empty for NULL and for damaged text. */
const char *database_text(Database *database, sqlite3_stmt *statement, int column);
void database_set_damaged(Database *database, const char *what);

/* Commits, or rolls back after an error. */
bool database_commit(Database *database);
void database_forget_problem(Database *database);

/* The store as files in the state directory: who has it, which version it is, and setting it aside. */
#pragma once

#include "daemon/history/database.h"
#include "include/errors.h"
#include "include/protocol.h"

typedef struct StoreFile StoreFile;

/* Touches nothing yet. `state_dir` may be NULL for a store in memory. */
StoreFile *store_file_new(const char *state_dir);
void store_file_free(StoreFile *file);

/* Opens it for writing, with no other connection open. If `damage` says what is wrong with it, or it turns
 * out to be damaged, it is set aside for a new one. Fails with ERROR_DENIED if it is not ours to write: it is
 * from a later release, or another daemon has it. */
Database *store_file_open(StoreFile *file, const char *damage, GError **error);

/* Any thread may call these. */
const char *store_file_name(const StoreFile *file); /* For database_open. */
const char *store_file_path(const StoreFile *file); /* NULL in memory. */
int64_t store_file_bytes(const StoreFile *file);    /* With its log. */
int64_t store_file_log_bytes(const StoreFile *file);
json_t *store_file_list_set_aside(StoreFile *file);

/* A pprof message's tables, checked and resolved into a profile's strings and frames. */
#pragma once

#include "client/formats/pprof_schema.h"
#include "client/formats/wire.h"
#include "include/errors.h"

/* A message's varints, by field number. */
typedef struct {
    uint64_t of[FIELD_COUNT];
} Numbers;

typedef struct {
    uint64_t id;
    Wire message;
    uint32_t first_frame, frame_count; /* Of a location, in `frames`, leaf first. */
} TableEntry;

typedef struct {
    GArray *entries; /* TableEntry, by ID */
    const char *name;
} PprofTable;

typedef struct {
    Profile *profile; /* Borrowed. */
    Numbers numbers;
    Wire period_type;
    GArray *sample_types, *comments; /* Wire */
    GArray *strings;                 /* const char *, interned in the profile */
    PprofTable mappings, functions, locations;
    GArray *frames;
} PprofTables;

/* Reads all but the samples. Clear the tables whether this fails or not. */
bool pprof_tables_read(PprofTables *tables, Profile *profile, Wire message, GError **error);
void pprof_tables_clear(PprofTables *tables);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PprofTables, pprof_tables_clear)

/* Fails unless all of `wire` was read. */
bool pprof_check_end(Wire wire, GError **error);
bool pprof_numbers(Wire message, Numbers *numbers, GError **error);
const char *pprof_string(const PprofTables *tables, uint64_t number, GError **error);
const TableEntry *pprof_search(const PprofTable *table, uint64_t id, GError **error);

/* Nearly every writer numbers its entries from 1. */
static inline const TableEntry *pprof_entry(const PprofTable *table, uint64_t id, GError **error) {
    if (id - 1 < table->entries->len && g_array_index(table->entries, TableEntry, id - 1).id == id)
        return &g_array_index(table->entries, TableEntry, id - 1);
    return pprof_search(table, id, error);
}

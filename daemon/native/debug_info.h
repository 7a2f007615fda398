/* Reads the entries of .debug_info where they lie in the mapped file. DWARF 2 to 5, without split units. */
#pragma once

#include "daemon/native/elf_file.h"

#define MAX_UNITS 16384

typedef struct DebugInfo DebugInfo;
struct DebugInfo {
    Bytes entries, abbreviations, lines, line_strings, strings, string_offsets, addresses, ranges,
        range_lists;
    DebugInfo *shared;    /* What dwz has moved to another file, or NULL. */
    GArray *unit_offsets; /* uint32_t, ascending */
    GHashTable *units;    /* Offset -> Unit, for those that have been opened. */
    size_t unit_bytes;    /* Their memory. */
    size_t steps_left;    /* Every value that is read takes one, and with none left all reading fails. */
};

/* How a unit, or a line program, writes its values. */
typedef struct {
    uint16_t version;
    uint8_t offset_bytes;
} Format;

typedef struct {
    uint32_t form; /* 0 if there is no value. */
    uint64_t number;
    const uint8_t *text; /* With DW_FORM_string; the number is its length. */
} Value;

typedef struct {
    DebugInfo *info;
    Format format;
    uint32_t offset, root, end, code_count;
    uint64_t base_address, string_base, address_base, range_base;
    Value line_program, directory;
    uint32_t *abbreviations; /* By code: where it is in the section, or 0 if it has not been met yet. */
    uint64_t unread_abbreviations;
} Unit;

/* The attributes that naming needs. */
typedef enum {
    FIELD_OTHER,
    FIELD_SIBLING,
    FIELD_LOW_ADDRESS,
    FIELD_HIGH_ADDRESS,
    FIELD_RANGES,
    FIELD_NAME,
    FIELD_LINKAGE_NAME,
    FIELD_ABSTRACT_ORIGIN,
    FIELD_SPECIFICATION,
    FIELD_FILE,
    FIELD_LINE,
    FIELD_CALL_FILE,
    FIELD_CALL_LINE,
    FIELD_LINE_PROGRAM,
    FIELD_DIRECTORY,
    FIELD_STRING_BASE,
    FIELD_ADDRESS_BASE,
    FIELD_RANGE_BASE,
    FIELD_COUNT
} Field;

typedef struct {
    Unit *unit;
    uint32_t offset, end;
    uint32_t tag; /* 0 ends a list of children. */
    bool has_children;
    uint32_t present; /* A bit for each of the values. */
    Value values[FIELD_COUNT];
} DebugEntry;

/* Takes over `shared`. The file must outlive the result. */
DebugInfo *debug_info_new(const ElfFile *file, DebugInfo *shared);
void debug_info_free(DebugInfo *info);
void debug_info_allow(DebugInfo *info, size_t steps);
size_t debug_info_bytes(const DebugInfo *info);
/* Voids every Unit and DebugEntry. */
void debug_info_forget(DebugInfo *info);
/* The unit that holds this offset, or NULL. */
Unit *debug_info_unit(DebugInfo *info, uint64_t offset);

/* Takes a unit or a line program off the front, and returns what follows its version. */
Cursor take_contribution(Cursor *section, Format *format);
Value value_read(DebugInfo *info, Format format, Cursor *cursor, uint64_t form);
/* A copy, or NULL. */
char *value_string(const Unit *unit, Value value);

bool entry_read(Unit *unit, uint64_t offset, DebugEntry *entry);
/* Goes depth first through what is below the entry at which `depth` was 0; into children only if `enters`. */
bool entry_next(DebugEntry *entry, bool enters, size_t *depth);
/* Replaces the entry with the one that a field of it refers to. */
bool entry_follow(DebugEntry *entry, Field field);

static inline Value entry_value(const DebugEntry *entry, Field field) {
    return entry->present >> field & 1 ? entry->values[field] : (Value){0};
}

/* Goes through the addresses of an entry's code. */
typedef struct {
    const Unit *unit;
    Cursor list;
    uint64_t base;
    bool is_single;
    uint64_t start, end;
} CodeRanges;

CodeRanges entry_ranges(const DebugEntry *entry);
/* Sets `start` and `end`. Leaves out functions that the linker dropped, which start at 0. */
bool ranges_next(CodeRanges *ranges);

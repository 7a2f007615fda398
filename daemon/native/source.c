/* Finds an address's unit, function and inlined calls. Of each unit it keeps only where its functions are. */
#include "daemon/native/source.h"

#include "daemon/native/line_program.h"
#include "daemon/native/unpack.h"

#include <dwarf.h>

#define MAX_STEPS_TO_INDEX (1 << 24)
#define MAX_STEPS_PER_ADDRESS (1 << 22)
#define MAX_RANGES (1 << 18)
#define MAX_DIGEST_BYTES (4 << 20)
#define MAX_INHERITANCE 8

/* Addresses are cut to their low halves, as in the cache of sites. */
typedef struct {
    uint32_t start, end;
    uint32_t entry; /* Its offset. */
} Range;

typedef struct {
    Range *items;
    size_t count;
} Ranges;

typedef struct {
    Ranges functions;
    LineIndex *lines;
} Digest;

struct Source {
    ElfFile *file, *unpacked, *shared;
    DebugInfo *info;
    Ranges units;
    GHashTable *digests; /* A unit's offset -> Digest */
    size_t digest_bytes;
    bool was_used; /* Since the last rest. */
};

static void free_digest(gpointer data) {
    Digest *digest = data;
    g_free(digest->functions.items);
    line_index_free(digest->lines);
    g_free(digest);
}

static void add_ranges(GArray *ranges, const DebugEntry *entry) {
    for (CodeRanges code = entry_ranges(entry); ranges->len < MAX_RANGES && ranges_next(&code);)
        g_array_append_vals(ranges, &(Range){code.start, code.end, entry->offset}, 1);
}

/* Without the array's spare room. */
static Ranges keep_ranges(const GArray *ranges) {
    return (Ranges){g_memdup2(ranges->data, ranges->len * sizeof(Range)), ranges->len};
}

static bool is_between(uint32_t address, uint32_t start, uint32_t end) {
    return address - start < end - start;
}

static const Range *find_range(Ranges ranges, uint32_t address) {
    for (size_t i = 0; i < ranges.count; i++)
        if (is_between(address, ranges.items[i].start, ranges.items[i].end))
            return &ranges.items[i];
    return NULL;
}

/* Not from .debug_aranges, which Clang leaves out. */
static Ranges list_units(DebugInfo *info) {
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    debug_info_allow(info, MAX_STEPS_TO_INDEX);
    for (size_t i = 0; i < info->unit_offsets->len; i++) {
        Unit *unit = debug_info_unit(info, g_array_index(info->unit_offsets, uint32_t, i));
        DebugEntry root;
        if (unit && entry_read(unit, unit->root, &root) && root.tag == DW_TAG_compile_unit)
            add_ranges(ranges, &root);
        debug_info_forget(info);
    }
    return keep_ranges(ranges);
}

static ElfFile *find_shared(const Origin *origin, Bytes link) {
    g_autoptr(ElfFile) shared = debug_file_find_shared(origin, link);
    return shared && has_compressed_sections(shared) ? unpack_dwarf(shared) : g_steal_pointer(&shared);
}

Source *source_new(ElfFile *file, const Origin *origin) {
    if (!elf_file_named_contents(file, ".debug_info").size)
        return NULL;
    Source *source = g_new0(Source, 1);
    source->digests = g_hash_table_new_full(NULL, NULL, NULL, free_digest);
    Bytes link = elf_file_named_contents(file, ".gnu_debugaltlink");
    if (!link.size || (source->shared = find_shared(origin, link)))
        source->file = has_compressed_sections(file) ? source->unpacked = unpack_dwarf(file) : file;
    if (source->file) {
        source->info =
            debug_info_new(source->file, source->shared ? debug_info_new(source->shared, NULL) : NULL);
        source->units = list_units(source->info);
    }
    if (source->units.count == 0)
        g_clear_pointer(&source, source_free);
    return source;
}

void source_free(Source *source) {
    g_hash_table_unref(source->digests);
    g_free(source->units.items);
    debug_info_free(source->info);
    elf_file_free(source->unpacked);
    elf_file_free(source->shared);
    g_free(source);
}

static Ranges list_functions(Unit *unit) {
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    DebugEntry entry;
    size_t depth = 0;
    if (entry_read(unit, unit->root, &entry))
        while (
            entry_next(&entry, !depth || entry.tag == DW_TAG_namespace || entry.tag == DW_TAG_module, &depth))
            if (entry.tag == DW_TAG_subprogram)
                add_ranges(ranges, &entry);
    return keep_ranges(ranges);
}

static Digest *digest_of(Source *source, Unit *unit) {
    Digest *digest = g_hash_table_lookup(source->digests, GUINT_TO_POINTER(unit->offset));
    if (digest)
        return digest;
    digest = g_memdup2(&(Digest){list_functions(unit), line_index_new()}, sizeof *digest);
    g_hash_table_insert(source->digests, GUINT_TO_POINTER(unit->offset), digest);
    source->digest_bytes +=
        sizeof *digest + digest->functions.count * sizeof(Range) + line_index_bytes(digest->lines);
    return digest;
}

/* After link-time optimisation or dwz, a function is declared in another unit, which has files of its own. */
typedef struct {
    const Unit *unit; /* NULL for no file. */
    uint64_t number;
} FileName;

static FileName file_of(const DebugEntry *entry, Field field) {
    Value number = entry_value(entry, field);
    return (FileName){number.form ? entry->unit : NULL, number.number};
}

static char *path_of(FileName file) {
    return file.unit ? line_program_path(file.unit, file.number) : NULL;
}

/* What an entry does not say itself, it inherits from its abstract instance or its declaration. */
static FileName describe(DebugEntry entry, Place *place) {
    g_autofree char *name = NULL;
    FileName file = {0};
    *place = (Place){0};
    for (size_t i = 0; i < MAX_INHERITANCE; i++) {
        place->symbol = place->symbol ?: value_string(entry.unit, entry_value(&entry, FIELD_LINKAGE_NAME));
        name = name ?: value_string(entry.unit, entry_value(&entry, FIELD_NAME));
        place->first_line = place->first_line ?: entry_value(&entry, FIELD_LINE).number;
        file = file.unit ? file : file_of(&entry, FIELD_FILE);
        bool is_instance = entry_value(&entry, FIELD_ABSTRACT_ORIGIN).form;
        if (!entry_follow(&entry, is_instance ? FIELD_ABSTRACT_ORIGIN : FIELD_SPECIFICATION))
            break;
    }
    place->symbol = place->symbol ?: g_steal_pointer(&name);
    place->file = path_of(file);
    return file;
}

/* Assembly says nothing of where a function is defined, so its lines decide. */
static void set_line(Place *place, FileName defined_in, FileName file, uint32_t line) {
    if (!line)
        return;
    bool is_same = file.unit == defined_in.unit && file.number == defined_in.number;
    g_autofree char *path = is_same ? NULL : path_of(file);
    if (!place->file && path)
        place->file = g_strdup(path);
    place->line = place->file && (is_same || g_strcmp0(place->file, path) == 0) ? line : 0;
}

static bool holds(const DebugEntry *entry, uint32_t address) {
    for (CodeRanges code = entry_ranges(entry); ranges_next(&code);)
        if (is_between(address, code.start, code.end))
            return true;
    return false;
}

/* A block need not say where its code is. */
static bool is_block_around(const DebugEntry *entry, uint32_t address) {
    bool has_addresses = entry_value(entry, FIELD_RANGES).form || entry_value(entry, FIELD_HIGH_ADDRESS).form;
    return entry->tag == DW_TAG_lexical_block && (!has_addresses || holds(entry, address));
}

/* Replaces a function with the call, inlined into it, that holds the address. */
static bool enter_inlined(DebugEntry *entry, uint32_t address) {
    for (size_t depth = 0; entry_next(entry, !depth || is_block_around(entry, address), &depth);)
        if (entry->tag == DW_TAG_inlined_subroutine && holds(entry, address))
            return true;
    return false;
}

static size_t fill_places(DebugEntry *entry, SourceLine innermost, uint32_t address, Place *places,
                          size_t max_places) {
    const Unit *unit = entry->unit;
    for (size_t i = 0; i < max_places; i++) {
        FileName defined_in = describe(*entry, &places[i]);
        if (!enter_inlined(entry, address)) {
            set_line(&places[i], defined_in, (FileName){unit, innermost.file}, innermost.line);
            return i + 1;
        }
        set_line(&places[i], defined_in, file_of(entry, FIELD_CALL_FILE),
                 entry_value(entry, FIELD_CALL_LINE).number);
    }
    return max_places;
}

static size_t held_bytes(const Source *source) {
    return source->digest_bytes + debug_info_bytes(source->info);
}

static void forget_digests(Source *source) {
    g_hash_table_remove_all(source->digests);
    debug_info_forget(source->info);
    source->digest_bytes = 0;
}

size_t source_rest(Source *source, bool forget) {
    if (forget && !source->was_used)
        forget_digests(source);
    source->was_used = false;
    return held_bytes(source);
}

void places_clear(Place *places, size_t count) {
    for (size_t i = 0; i < count; i++) {
        g_free(places[i].symbol);
        g_free(places[i].file);
    }
}

size_t source_find(Source *source, uint64_t address, Place *places, size_t max_places) {
    source->was_used = true;
    if (held_bytes(source) > MAX_DIGEST_BYTES)
        forget_digests(source);
    debug_info_allow(source->info, MAX_STEPS_PER_ADDRESS);
    const Range *range = find_range(source->units, address);
    Unit *unit = range ? debug_info_unit(source->info, range->entry) : NULL;
    if (!unit)
        return 0;
    Digest *digest = digest_of(source, unit);
    debug_info_allow(source->info, MAX_STEPS_PER_ADDRESS);
    range = find_range(digest->functions, address);
    DebugEntry function;
    if (!range || !entry_read(unit, range->entry, &function))
        return 0;
    source->digest_bytes -= line_index_bytes(digest->lines);
    SourceLine line = line_program_find(unit, digest->lines, address);
    source->digest_bytes += line_index_bytes(digest->lines);
    size_t count = fill_places(&function, line, address, places, max_places);
    if (!elf_file_is_damaged(source->file))
        return count;
    places_clear(places, count);
    return 0;
}

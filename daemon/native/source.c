/* Finds an address's unit, function and inlined calls. Of each unit it keeps only where its functions are. */
#include "daemon/native/source.h"

#include "daemon/native/dwarf_handle.h"
#include "daemon/native/line_program.h"
#include "daemon/native/unpack.h"

#include <dwarf.h>

#define MAX_UNITS 16384
#define MAX_STEPS_PER_WALK (1 << 18)
#define MAX_NESTING 64
#define MAX_DIGEST_BYTES (4 << 20)
#define MAX_INHERITANCE 8
/* What libdw holds for each unit before the furthest that it was asked about, and for the abbreviations of
 * one that it has read. */
#define PASSED_UNIT_BYTES 1024
#define READ_UNIT_BYTES 8192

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
    unsigned opening; /* In which libdw last read the unit. */
} Digest;

struct Source {
    ElfFile *file, *unpacked, *shared;
    DwarfHandle handle, shared_handle;
    unsigned opening;
    size_t handle_bytes, unit_count;
    size_t steps_left; /* Entries and ranges, in the current walk. */
    LineSections lines, shared_lines;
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

static void close_handles(Source *source) {
    dwarf_handle_close(&source->handle);
    dwarf_handle_close(&source->shared_handle);
    source->handle_bytes = 0;
}

static bool open_handles(Source *source) {
    if (!source->handle.dwarf) {
        source->opening++;
        source->handle_bytes = source->unit_count * PASSED_UNIT_BYTES;
    }
    return (!source->shared || dwarf_handle_open(&source->shared_handle, source->shared, NULL)) &&
           dwarf_handle_open(&source->handle, source->file, source->shared_handle.dwarf);
}

static bool take_step(Source *source) {
    return source->steps_left && --source->steps_left;
}

/* Goes through the addresses of an entry's code. */
typedef struct {
    ptrdiff_t next;
    Dwarf_Addr base, start, end;
} Code;

/* Leaves out functions that the linker dropped, which start at 0. */
static bool next_range(Source *source, Dwarf_Die *entry, Code *code) {
    while (take_step(source) &&
           (code->next = dwarf_ranges(entry, code->next, &code->base, &code->start, &code->end)) > 0)
        if (code->start && code->start < code->end)
            return true;
    return false;
}

static void add_ranges(Source *source, GArray *ranges, Dwarf_Die *entry) {
    for (Code code = {0}; next_range(source, entry, &code);)
        g_array_append_vals(ranges, &(Range){code.start, code.end, dwarf_dieoffset(entry)}, 1);
}

static bool first_child(Dwarf_Die *parent, Dwarf_Die *child, size_t depth) {
    return depth < MAX_NESTING && dwarf_child(parent, child) == 0;
}

static bool next_sibling(Source *source, Dwarf_Die *entry) {
    return take_step(source) && dwarf_siblingof(entry, entry) == 0;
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
static Ranges list_units(Source *source) {
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    Dwarf *dwarf = source->handle.dwarf;
    source->steps_left = MAX_STEPS_PER_WALK;
    size_t header_bytes;
    for (Dwarf_Off offset = 0, next; source->unit_count < MAX_UNITS &&
                                     dwarf_nextcu(dwarf, offset, &next, &header_bytes, NULL, NULL, NULL) == 0;
         offset = next, source->unit_count++) {
        Dwarf_Die root;
        if (dwarf_offdie(dwarf, offset + header_bytes, &root) && dwarf_tag(&root) == DW_TAG_compile_unit)
            add_ranges(source, ranges, &root);
    }
    source->handle_bytes = source->unit_count * PASSED_UNIT_BYTES;
    return keep_ranges(ranges);
}

static LineSections line_sections(const ElfFile *file, Bytes shared_strings) {
    return (LineSections){elf_file_named_contents(file, ".debug_line"),
                          elf_file_named_contents(file, ".debug_line_str"),
                          elf_file_named_contents(file, ".debug_str"), shared_strings};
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
    if (source->file && open_handles(source)) {
        if (source->shared)
            source->shared_lines = line_sections(source->shared, (Bytes){0});
        source->lines = line_sections(source->file, source->shared_lines.strings);
        dwarf_watch_begin(&source->handle, &source->shared_handle);
        source->units = list_units(source);
        if (!dwarf_watch_end())
            source->units.count = 0;
    }
    if (source->units.count == 0)
        g_clear_pointer(&source, source_free);
    return source;
}

void source_free(Source *source) {
    g_hash_table_unref(source->digests);
    g_free(source->units.items);
    close_handles(source);
    elf_file_free(source->unpacked);
    elf_file_free(source->shared);
    g_free(source);
}

static void list_functions(Source *source, GArray *ranges, Dwarf_Die *parent, size_t depth) {
    Dwarf_Die entry;
    for (bool more = first_child(parent, &entry, depth); more; more = next_sibling(source, &entry)) {
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram)
            add_ranges(source, ranges, &entry);
        else if (tag == DW_TAG_namespace || tag == DW_TAG_module)
            list_functions(source, ranges, &entry, depth + 1);
    }
}

static Digest *digest_of(Source *source, Dwarf_Die *unit) {
    gpointer key = GSIZE_TO_POINTER(dwarf_dieoffset(unit));
    Digest *digest = g_hash_table_lookup(source->digests, key);
    if (!digest) {
        g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(Range));
        source->steps_left = MAX_STEPS_PER_WALK;
        list_functions(source, functions, unit, 0);
        digest = g_memdup2(&(Digest){keep_ranges(functions), line_index_new(), 0}, sizeof *digest);
        g_hash_table_insert(source->digests, key, digest);
        source->digest_bytes +=
            sizeof *digest + digest->functions.count * sizeof(Range) + line_index_bytes(digest->lines);
    }
    source->handle_bytes += digest->opening == source->opening ? 0 : READ_UNIT_BYTES;
    digest->opening = source->opening;
    return digest;
}

static uint64_t number_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) == 0 ? number : 0;
}

static const char *text_of(Dwarf_Die *entry, unsigned name) {
    return dwarf_formstring(dwarf_attr(entry, name, &(Dwarf_Attribute){0}));
}

static LineUnit lines_of(const Source *source, Dwarf_CU *unit) {
    Dwarf_Die root;
    if (!unit || !dwarf_cu_die(unit, &root, NULL, NULL, NULL, NULL, NULL, NULL) ||
        !dwarf_hasattr(&root, DW_AT_stmt_list))
        return (LineUnit){0};
    return (LineUnit){dwarf_cu_getdwarf(unit) == source->handle.dwarf ? &source->lines
                                                                      : &source->shared_lines,
                      number_of(&root, DW_AT_stmt_list), text_of(&root, DW_AT_comp_dir)};
}

/* After link-time optimisation or dwz, a function is declared in another unit, which has files of its own. */
typedef struct {
    Dwarf_CU *unit; /* NULL for no file. */
    uint64_t number;
} FileName;

static FileName file_of(Dwarf_Die *entry, unsigned name) {
    return (FileName){dwarf_hasattr(entry, name) ? entry->cu : NULL, number_of(entry, name)};
}

static char *path_of(const Source *source, FileName file) {
    LineUnit unit = lines_of(source, file.unit);
    return line_program_path(&unit, file.number);
}

/* What an entry does not say itself, it inherits from its abstract instance or its declaration. Not through
 * dwarf_attr_integrate, which may go looking for the files of split DWARF. */
static FileName describe(const Source *source, Dwarf_Die entry, Place *place) {
    const char *symbol = NULL, *name = NULL;
    FileName file = {0};
    *place = (Place){0};
    for (size_t i = 0; i < MAX_INHERITANCE; i++) {
        symbol = symbol ?: text_of(&entry, DW_AT_linkage_name);
        name = name ?: text_of(&entry, DW_AT_name);
        place->first_line = place->first_line ?: number_of(&entry, DW_AT_decl_line);
        file = file.unit ? file : file_of(&entry, DW_AT_decl_file);
        Dwarf_Attribute origin;
        if (!dwarf_formref_die(dwarf_attr(&entry, DW_AT_abstract_origin, &origin)
                                   ?: dwarf_attr(&entry, DW_AT_specification, &origin),
                               &entry))
            break;
    }
    symbol = symbol ?: name;
    place->symbol = symbol ? g_strndup(symbol, strnlen(symbol, PATH_MAX)) : NULL;
    place->file = path_of(source, file);
    return file;
}

/* Assembly says nothing of where a function is defined, so its lines decide. */
static void set_line(const Source *source, Place *place, FileName defined_in, FileName file, uint32_t line) {
    if (!line)
        return;
    bool is_same = file.unit == defined_in.unit && file.number == defined_in.number;
    g_autofree char *path = is_same ? NULL : path_of(source, file);
    if (!place->file && path)
        place->file = g_strdup(path);
    place->line = place->file && (is_same || g_strcmp0(place->file, path) == 0) ? line : 0;
}

static bool holds(Source *source, Dwarf_Die *entry, uint32_t address) {
    for (Code code = {0}; next_range(source, entry, &code);)
        if (is_between(address, code.start, code.end))
            return true;
    return false;
}

/* A block need not say where its code is. */
static bool is_block_around(Source *source, Dwarf_Die *block, uint32_t address) {
    return !(dwarf_hasattr(block, DW_AT_ranges) || dwarf_hasattr(block, DW_AT_high_pc)) ||
           holds(source, block, address);
}

/* Finds the call, inlined directly into `parent`, that holds the address. */
static bool find_inlined(Source *source, Dwarf_Die parent, uint32_t address, size_t depth, Dwarf_Die *call) {
    Dwarf_Die entry;
    for (bool more = first_child(&parent, &entry, depth); more; more = next_sibling(source, &entry)) {
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_inlined_subroutine && holds(source, &entry, address)) {
            *call = entry;
            return true;
        }
        if (tag == DW_TAG_lexical_block && is_block_around(source, &entry, address) &&
            find_inlined(source, entry, address, depth + 1, call))
            return true;
    }
    return false;
}

static size_t fill_places(Source *source, Dwarf_Die entry, SourceLine innermost, uint32_t address,
                          Place *places, size_t max_places) {
    source->steps_left = MAX_STEPS_PER_WALK;
    for (size_t i = 0; i < max_places; i++) {
        FileName defined_in = describe(source, entry, &places[i]);
        if (!find_inlined(source, entry, address, 0, &entry)) {
            set_line(source, &places[i], defined_in, (FileName){entry.cu, innermost.file}, innermost.line);
            return i + 1;
        }
        set_line(source, &places[i], defined_in, file_of(&entry, DW_AT_call_file),
                 number_of(&entry, DW_AT_call_line));
    }
    return max_places;
}

static void forget_digests(Source *source) {
    g_hash_table_remove_all(source->digests);
    source->digest_bytes = 0;
}

size_t source_bytes(const Source *source) {
    return source->digest_bytes + source->handle_bytes;
}

void source_rest(Source *source, bool forget) {
    if (forget)
        close_handles(source);
    if (forget && !source->was_used)
        forget_digests(source);
    source->was_used = false;
}

void places_clear(Place *places, size_t count) {
    for (size_t i = 0; i < count; i++) {
        g_free(places[i].symbol);
        g_free(places[i].file);
    }
}

static size_t find_in_unit(Source *source, Dwarf_Off offset, uint32_t address, Place *places,
                           size_t max_places) {
    Dwarf_Die unit, function;
    if (!dwarf_offdie(source->handle.dwarf, offset, &unit))
        return 0;
    Digest *digest = digest_of(source, &unit);
    const Range *range = find_range(digest->functions, address);
    if (!range || !dwarf_offdie(source->handle.dwarf, range->entry, &function))
        return 0;
    LineUnit lines = lines_of(source, unit.cu);
    source->digest_bytes -= line_index_bytes(digest->lines);
    SourceLine line = line_program_find(&lines, digest->lines, address);
    source->digest_bytes += line_index_bytes(digest->lines);
    return fill_places(source, function, line, address, places, max_places);
}

size_t source_find(Source *source, uint64_t address, Place *places, size_t max_places) {
    source->was_used = true;
    if (source->digest_bytes > MAX_DIGEST_BYTES)
        forget_digests(source);
    const Range *range = find_range(source->units, address);
    if (!range || elf_file_is_damaged(source->file) || !open_handles(source))
        return 0;
    dwarf_watch_begin(&source->handle, &source->shared_handle);
    size_t count = find_in_unit(source, range->entry, address, places, max_places);
    if (dwarf_watch_end() && !elf_file_is_damaged(source->file))
        return count;
    places_clear(places, count);
    close_handles(source);
    return 0;
}

/* Digests DWARF a compilation unit and a function at a time, into tables a tenth the size of libdw's. */
#include "daemon/native/source.h"

#include "daemon/native/unpack.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <malloc.h>

#define MAX_LINE_PROGRAM_BYTES (1 << 20)
#define MAX_ENTRIES_PER_WALK (1 << 18)
#define MAX_UNITS 16384
#define MAX_NESTING 64
#define MAX_DIGEST_BYTES (4 << 20)
/* libdw keeps each line program that it has run, at ten times its size, until the handle is closed. */
#define MAX_HELD_PROGRAM_BYTES (32 << 10)
#define OPEN_HANDLE_BYTES (64 << 10)

/* Addresses are cut to their low halves, as in the cache of sites. */
typedef struct {
    uint32_t start, end;
    uint32_t item;
} Range;

typedef struct {
    uint32_t address;
    uint32_t line : 20; /* 0 where no line applies. */
    uint32_t file : 12;
} Row;

/* A function, or one inlined into it. */
typedef struct {
    Place place;
    const char *call_file;
    uint32_t call_line;
} Scope;

typedef struct {
    Dwarf_Off offset;
    GArray *ranges; /* Of scopes, each before those inside it. NULL until digested. */
    GArray *scopes;
} Subprogram;

typedef struct {
    Dwarf_Off offset;
    GArray *rows; /* NULL until digested. */
    GPtrArray *files;
    GArray *ranges; /* Of subprograms. */
    GArray *subprograms;
} Unit;

struct Source {
    ElfFile *file, *unpacked, *shared;
    Dwarf *dwarf, *shared_dwarf;
    size_t held_program_bytes;
    GArray *ranges; /* Of units. */
    GArray *units;
    GStringChunk *strings;
    size_t digest_bytes;
    bool was_used;       /* Since the last rest. */
    size_t entries_left; /* In the current walk. */
};

static GArray *new_array(size_t element_bytes, GDestroyNotify clear) {
    GArray *array = g_array_new(FALSE, FALSE, element_bytes);
    g_array_set_clear_func(array, clear);
    return array;
}

static void clear_subprogram(gpointer data) {
    Subprogram *subprogram = data;
    g_clear_pointer(&subprogram->ranges, g_array_unref);
    g_clear_pointer(&subprogram->scopes, g_array_unref);
}

static void clear_unit(gpointer data) {
    Unit *unit = data;
    g_clear_pointer(&unit->rows, g_array_unref);
    g_clear_pointer(&unit->files, g_ptr_array_unref);
    g_clear_pointer(&unit->ranges, g_array_unref);
    g_clear_pointer(&unit->subprograms, g_array_unref);
}

static Dwarf *begin(ElfFile *file) {
    Elf *elf = elf_file_libelf(file);
    Dwarf *dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    if (dwarf) /* Or libdw would open whatever path the file names. */
        dwarf_setalt(dwarf, dwarf);
    return dwarf;
}

static bool open_dwarf(Source *source) {
    if (source->dwarf)
        return true;
    source->dwarf = begin(source->file);
    if (source->dwarf && source->shared) {
        source->shared_dwarf = begin(source->shared);
        if (!source->shared_dwarf)
            source_trim(source);
        else
            dwarf_setalt(source->dwarf, source->shared_dwarf);
    }
    return source->dwarf;
}

void source_trim(Source *source) {
    g_clear_pointer(&source->dwarf, dwarf_end);
    g_clear_pointer(&source->shared_dwarf, dwarf_end);
    source->held_program_bytes = 0;
}

/* Returns whether the entry has code. That of functions which the linker dropped starts at 0. */
static bool add_ranges(Source *source, GArray *ranges, Dwarf_Die *entry, uint32_t item) {
    size_t before = ranges->len;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0;
         source->entries_left && (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;) {
        source->entries_left--;
        if (start && start < end)
            g_array_append_vals(ranges, &(Range){start, end, item}, 1);
    }
    source->digest_bytes += (ranges->len - before) * sizeof(Range);
    return ranges->len > before;
}

static bool range_holds(const Range *range, uint32_t address) {
    return address - range->start < range->end - range->start;
}

static const Range *find_range(const GArray *ranges, uint32_t address) {
    for (size_t i = 0; i < ranges->len; i++)
        if (range_holds(&g_array_index(ranges, Range, i), address))
            return &g_array_index(ranges, Range, i);
    return NULL;
}

/* Not from .debug_aranges, which Clang leaves out. */
static void index_units(Source *source) {
    source->entries_left = MAX_ENTRIES_PER_WALK;
    Dwarf_Off offset = 0, next;
    size_t header_bytes;
    for (size_t i = 0;
         i < MAX_UNITS && dwarf_nextcu(source->dwarf, offset, &next, &header_bytes, NULL, NULL, NULL) == 0;
         i++) {
        Dwarf_Die entry;
        if (dwarf_offdie(source->dwarf, offset + header_bytes, &entry) &&
            dwarf_tag(&entry) == DW_TAG_compile_unit &&
            add_ranges(source, source->ranges, &entry, source->units->len))
            g_array_append_vals(source->units, &(Unit){.offset = offset + header_bytes}, 1);
        offset = next;
    }
    source->digest_bytes = 0;
}

static ElfFile *find_shared(const Origin *origin, Bytes link) {
    g_autoptr(ElfFile) shared = debug_file_find_shared(origin, link);
    return shared && has_compressed_sections(shared) ? unpack_dwarf(shared) : g_steal_pointer(&shared);
}

Source *source_new(ElfFile *file, const Origin *origin) {
    if (!elf_file_named_contents(file, ".debug_info").size)
        return NULL;
    Source *source = g_new0(Source, 1);
    source->ranges = new_array(sizeof(Range), NULL);
    source->units = new_array(sizeof(Unit), clear_unit);
    source->strings = g_string_chunk_new(4096);
    Bytes link = elf_file_named_contents(file, ".gnu_debugaltlink");
    if (!link.size || (source->shared = find_shared(origin, link)))
        source->file = has_compressed_sections(file) ? source->unpacked = unpack_dwarf(file) : file;
    if (source->file && open_dwarf(source))
        index_units(source);
    if (source->units->len == 0)
        g_clear_pointer(&source, source_free);
    return source;
}

void source_free(Source *source) {
    source_trim(source);
    elf_file_free(source->unpacked);
    elf_file_free(source->shared);
    g_array_unref(source->ranges);
    g_array_unref(source->units);
    g_string_chunk_free(source->strings);
    g_free(source);
}

/* Equal strings become one pointer. */
static const char *keep_string(Source *source, const char *text) {
    if (!text)
        return NULL;
    g_autofree char *copy = g_strndup(text, strnlen(text, PATH_MAX));
    source->digest_bytes += strlen(copy) / 4; /* Most have been seen before. */
    return g_string_chunk_insert_const(source->strings, copy);
}

static const char *keep_path(Source *source, Dwarf_Die *unit_entry, const char *path) {
    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(unit_entry, DW_AT_comp_dir, &attribute));
    if (!path || !directory || !g_path_is_absolute(directory))
        return keep_string(source, path);
    g_autofree char *absolute = g_canonicalize_filename(path, directory);
    return keep_string(source, absolute);
}

static uint64_t number_of(Dwarf_Attribute *attribute) {
    Dwarf_Word number;
    return dwarf_formudata(attribute, &number) == 0 ? number : 0;
}

/* Whether libdw may run the unit's line program, which it does for the names of files too. */
static bool admit_line_program(Source *source, Dwarf_Die *unit_entry) {
    const ElfFile *file = dwarf_cu_getdwarf(unit_entry->cu) == source->dwarf ? source->file : source->shared;
    Dwarf_Attribute attribute;
    uint32_t bytes;
    if (!bytes_copy(elf_file_named_contents(file, ".debug_line"),
                    number_of(dwarf_attr(unit_entry, DW_AT_stmt_list, &attribute)), &bytes, sizeof bytes) ||
        bytes > MAX_LINE_PROGRAM_BYTES)
        return false;
    source->held_program_bytes += bytes;
    return true;
}

static void add_row(GArray *rows, Dwarf_Line *line) {
    Dwarf_Addr address;
    Dwarf_Files *files;
    size_t file;
    int number;
    bool is_end;
    if (dwarf_lineaddr(line, &address) || dwarf_lineno(line, &number) ||
        dwarf_line_file(line, &files, &file) || dwarf_lineendsequence(line, &is_end))
        return;
    Row row = {.address = address, .line = number, .file = file};
    if (is_end || row.line != number || row.file != file)
        row.line = 0;
    if (rows->len && g_array_index(rows, Row, rows->len - 1).address == row.address)
        g_array_set_size(rows, rows->len - 1);
    const Row *last = rows->len ? &g_array_index(rows, Row, rows->len - 1) : NULL;
    if (!last || last->line != row.line || last->file != row.file)
        g_array_append_val(rows, row);
}

static void digest_lines(Source *source, Unit *unit, Dwarf_Die *entry) {
    Dwarf_Lines *lines;
    Dwarf_Files *files;
    size_t line_count, file_count;
    if (!admit_line_program(source, entry) || dwarf_getsrclines(entry, &lines, &line_count) != 0 ||
        dwarf_getsrcfiles(entry, &files, &file_count) != 0)
        return;
    for (size_t i = 0; i < line_count; i++)
        add_row(unit->rows, dwarf_onesrcline(lines, i));
    for (size_t i = 0; i < MIN(file_count, 1 << 12); i++)
        g_ptr_array_add(unit->files, (char *)keep_path(source, entry, dwarf_filesrc(files, i, NULL, NULL)));
    source->digest_bytes += unit->rows->len * sizeof(Row) + unit->files->len * sizeof(char *);
}

static bool first_child(Dwarf_Die *parent, Dwarf_Die *child, size_t depth) {
    return depth < MAX_NESTING && dwarf_child(parent, child) == 0;
}

static bool next_sibling(Source *source, Dwarf_Die *entry) {
    return source->entries_left && --source->entries_left && dwarf_siblingof(entry, entry) == 0;
}

static void list_subprograms(Source *source, Unit *unit, Dwarf_Die *parent, size_t depth) {
    Dwarf_Die entry;
    for (bool more = first_child(parent, &entry, depth); more; more = next_sibling(source, &entry)) {
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram && add_ranges(source, unit->ranges, &entry, unit->subprograms->len))
            g_array_append_vals(unit->subprograms, &(Subprogram){.offset = dwarf_dieoffset(&entry)}, 1);
        else if (tag == DW_TAG_namespace || tag == DW_TAG_module)
            list_subprograms(source, unit, &entry, depth + 1);
    }
}

static void digest_unit(Source *source, Unit *unit) {
    unit->rows = new_array(sizeof(Row), NULL);
    unit->files = g_ptr_array_new();
    unit->ranges = new_array(sizeof(Range), NULL);
    unit->subprograms = new_array(sizeof(Subprogram), clear_subprogram);
    Dwarf_Die entry;
    if (!open_dwarf(source) || !dwarf_offdie(source->dwarf, unit->offset, &entry))
        return;
    digest_lines(source, unit, &entry);
    source->entries_left = MAX_ENTRIES_PER_WALK;
    list_subprograms(source, unit, &entry, 0);
    source->digest_bytes += unit->subprograms->len * sizeof(Subprogram);
}

static const char *unit_file(const Unit *unit, uint64_t number) {
    return number < unit->files->len ? g_ptr_array_index(unit->files, number) : NULL;
}

/* After link-time optimisation or dwz, the attribute comes from another unit, which has files of its own. */
static const char *file_of(Source *source, const Unit *unit, Dwarf_Die *entry, Dwarf_Attribute *attribute) {
    if (!attribute)
        return NULL;
    if (attribute->cu == entry->cu)
        return unit_file(unit, number_of(attribute));
    Dwarf_Die other;
    Dwarf_Files *files;
    if (!dwarf_cu_die(attribute->cu, &other, NULL, NULL, NULL, NULL, NULL, NULL) ||
        !admit_line_program(source, &other) || dwarf_getsrcfiles(&other, &files, NULL) != 0)
        return NULL;
    return keep_path(source, &other, dwarf_filesrc(files, number_of(attribute), NULL, NULL));
}

/* Not dwarf_attr_integrate, which may go looking for the files of split DWARF. */
static Dwarf_Attribute *inherited(Dwarf_Die entry, unsigned name, Dwarf_Attribute *attribute) {
    for (size_t i = 0; i < 8; i++) {
        if (dwarf_attr(&entry, name, attribute))
            return attribute;
        if (!(dwarf_attr(&entry, DW_AT_abstract_origin, attribute) ||
              dwarf_attr(&entry, DW_AT_specification, attribute)) ||
            !dwarf_formref_die(attribute, &entry))
            break;
    }
    return NULL;
}

static void add_scope(Source *source, const Unit *unit, Subprogram *subprogram, Dwarf_Die *entry) {
    if (!add_ranges(source, subprogram->ranges, entry, subprogram->scopes->len))
        return;
    Dwarf_Attribute attribute;
    Scope scope;
    scope.place.symbol =
        keep_string(source, dwarf_formstring(inherited(*entry, DW_AT_linkage_name, &attribute)
                                                 ?: inherited(*entry, DW_AT_name, &attribute)));
    scope.place.file = file_of(source, unit, entry, inherited(*entry, DW_AT_decl_file, &attribute));
    scope.place.first_line = number_of(inherited(*entry, DW_AT_decl_line, &attribute));
    scope.place.line = 0;
    scope.call_file = file_of(source, unit, entry, dwarf_attr(entry, DW_AT_call_file, &attribute));
    scope.call_line = number_of(dwarf_attr(entry, DW_AT_call_line, &attribute));
    g_array_append_val(subprogram->scopes, scope);
    source->digest_bytes += sizeof scope;
}

static void list_inlined(Source *source, const Unit *unit, Subprogram *subprogram, Dwarf_Die *parent,
                         size_t depth) {
    Dwarf_Die entry;
    for (bool more = first_child(parent, &entry, depth); more; more = next_sibling(source, &entry)) {
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_inlined_subroutine)
            add_scope(source, unit, subprogram, &entry);
        if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block)
            list_inlined(source, unit, subprogram, &entry, depth + 1);
    }
}

static void digest_subprogram(Source *source, const Unit *unit, Subprogram *subprogram) {
    subprogram->ranges = new_array(sizeof(Range), NULL);
    subprogram->scopes = new_array(sizeof(Scope), NULL);
    Dwarf_Die entry;
    if (!open_dwarf(source) || !dwarf_offdie(source->dwarf, subprogram->offset, &entry))
        return;
    source->entries_left = MAX_ENTRIES_PER_WALK;
    add_scope(source, unit, subprogram, &entry);
    list_inlined(source, unit, subprogram, &entry, 0);
}

static Row find_row(const GArray *rows, uint32_t address) {
    size_t low = 0, high = rows->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(rows, Row, middle).address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? g_array_index(rows, Row, low - 1) : (Row){0};
}

/* Assembly says nothing of where a function is defined, so its lines decide. */
static void set_line(Place *place, const char *file, uint32_t line) {
    if (!place->file && line)
        place->file = file;
    place->line = file && place->file == file ? line : 0;
}

static size_t fill_places(const Unit *unit, const Subprogram *subprogram, uint32_t address, Place *places,
                          size_t max_places) {
    size_t count = 0;
    for (size_t i = 0; i < subprogram->ranges->len; i++) {
        const Range *range = &g_array_index(subprogram->ranges, Range, i);
        if (!range_holds(range, address))
            continue;
        const Scope *scope = &g_array_index(subprogram->scopes, Scope, range->item);
        if (count)
            set_line(&places[count - 1], scope->call_file, scope->call_line);
        if (count == max_places)
            return count;
        places[count++] = scope->place;
    }
    Row row = find_row(unit->rows, address);
    if (count)
        set_line(&places[count - 1], unit_file(unit, row.file), row.line);
    return count;
}

static void forget_digests(Source *source) {
    for (size_t i = 0; i < source->units->len; i++)
        clear_unit(&g_array_index(source->units, Unit, i));
    g_string_chunk_clear(source->strings);
    source->digest_bytes = 0;
}

size_t source_rest(Source *source, bool forget) {
    if (!source->was_used) {
        source_trim(source);
        if (forget && source->digest_bytes)
            forget_digests(source);
    }
    source->was_used = false;
    /* libdw holds a line program at about ten times its size, and an open handle is never free. */
    return source->digest_bytes + (source->dwarf ? 10 * source->held_program_bytes + OPEN_HANDLE_BYTES : 0);
}

size_t source_find(Source *source, uint64_t address, Place *places, size_t max_places) {
    source->was_used = true;
    if (source->digest_bytes > MAX_DIGEST_BYTES)
        forget_digests(source);
    const Range *range = find_range(source->ranges, address);
    if (!range || elf_file_is_damaged(source->file))
        return 0;
    Unit *unit = &g_array_index(source->units, Unit, range->item);
    if (!unit->rows)
        digest_unit(source, unit);
    range = find_range(unit->ranges, address);
    Subprogram *subprogram = range ? &g_array_index(unit->subprograms, Subprogram, range->item) : NULL;
    if (subprogram && !subprogram->ranges)
        digest_subprogram(source, unit, subprogram);
    if (source->held_program_bytes > MAX_HELD_PROGRAM_BYTES) {
        source_trim(source);
        (void)malloc_trim(0); /* The digests, made meanwhile, would pin the megabytes around them. */
    }
    return subprogram && !elf_file_is_damaged(source->file)
               ? fill_places(unit, subprogram, address, places, max_places)
               : 0;
}

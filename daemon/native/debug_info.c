/* Decodes DWARF's units, entries and values, and keeps only where each abbreviation is.
 * libdw allocates for every unit before the one that is asked for: megabytes for the C library alone. */
#include "daemon/native/debug_info.h"

#include <dwarf.h>

#define ADDRESS_BYTES 8
#define MAX_ABBREVIATION_CODE (1 << 16)
#define CODES_A_GROWTH 32
#define MAX_STRING_BYTES 4096
/* In hash slots and allocator headers. */
#define UNIT_OVERHEAD_BYTES 48

Cursor take_contribution(Cursor *section, Format *format) {
    uint64_t size = cursor_unsigned(section, 4);
    format->offset_bytes = size == UINT32_MAX ? 8 : 4;
    if (size == UINT32_MAX)
        size = cursor_unsigned(section, 8);
    Cursor contents = {.rest = cursor_take(section, size)};
    format->version = cursor_unsigned(&contents, 2);
    contents.failed |= format->version < 2 || format->version > 5;
    return contents;
}

static void free_unit(gpointer unit) {
    g_free(((Unit *)unit)->abbreviations);
    g_free(unit);
}

DebugInfo *debug_info_new(const ElfFile *file, DebugInfo *shared) {
    DebugInfo *info = g_new(DebugInfo, 1);
    *info = (DebugInfo){
        .entries = elf_file_named_contents(file, ".debug_info"),
        .abbreviations = elf_file_named_contents(file, ".debug_abbrev"),
        .lines = elf_file_named_contents(file, ".debug_line"),
        .line_strings = elf_file_named_contents(file, ".debug_line_str"),
        .strings = elf_file_named_contents(file, ".debug_str"),
        .string_offsets = elf_file_named_contents(file, ".debug_str_offsets"),
        .addresses = elf_file_named_contents(file, ".debug_addr"),
        .ranges = elf_file_named_contents(file, ".debug_ranges"),
        .range_lists = elf_file_named_contents(file, ".debug_rnglists"),
        .shared = shared,
        .unit_offsets = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .units = g_hash_table_new_full(NULL, NULL, NULL, free_unit),
    };
    info->entries.size = MIN(info->entries.size, UINT32_MAX);
    info->abbreviations.size = MIN(info->abbreviations.size, UINT32_MAX);
    for (Cursor section = {.rest = info->entries};
         section.rest.size && info->unit_offsets->len < MAX_UNITS;) {
        uint32_t offset = info->entries.size - section.rest.size;
        g_array_append_val(info->unit_offsets, offset);
        take_contribution(&section, &(Format){0});
    }
    return info;
}

void debug_info_free(DebugInfo *info) {
    for (DebugInfo *next; info; info = next) {
        next = info->shared;
        g_array_unref(info->unit_offsets);
        g_hash_table_unref(info->units);
        g_free(info);
    }
}

void debug_info_allow(DebugInfo *info, size_t steps) {
    for (; info; info = info->shared)
        info->steps_left = steps;
}

size_t debug_info_bytes(const DebugInfo *info) {
    return info->unit_bytes + (info->shared ? info->shared->unit_bytes : 0);
}

void debug_info_forget(DebugInfo *info) {
    for (; info; info = info->shared) {
        g_hash_table_remove_all(info->units);
        info->unit_bytes = 0;
    }
}

static inline bool take_steps(DebugInfo *info, size_t steps) {
    info->steps_left -= MIN(steps, info->steps_left);
    return info->steps_left;
}

static inline Value read_value(Format format, Cursor *cursor, uint64_t form) {
    /* Of the forms that are a number of one size. */
    static const uint8_t SIZES[] = {[DW_FORM_addr] = ADDRESS_BYTES,
                                    [DW_FORM_flag] = 1,
                                    [DW_FORM_data1] = 1,
                                    [DW_FORM_data2] = 2,
                                    [DW_FORM_data4] = 4,
                                    [DW_FORM_data8] = 8,
                                    [DW_FORM_ref1] = 1,
                                    [DW_FORM_ref2] = 2,
                                    [DW_FORM_ref4] = 4,
                                    [DW_FORM_ref8] = 8,
                                    [DW_FORM_ref_sig8] = 8,
                                    [DW_FORM_ref_sup4] = 4,
                                    [DW_FORM_ref_sup8] = 8,
                                    [DW_FORM_strx1] = 1,
                                    [DW_FORM_strx2] = 2,
                                    [DW_FORM_strx3] = 3,
                                    [DW_FORM_strx4] = 4,
                                    [DW_FORM_addrx1] = 1,
                                    [DW_FORM_addrx2] = 2,
                                    [DW_FORM_addrx3] = 3,
                                    [DW_FORM_addrx4] = 4};
    if (form == DW_FORM_indirect)
        form = cursor_uleb(cursor);
    Value value = {.form = form};
    if (form < G_N_ELEMENTS(SIZES) && SIZES[form]) {
        value.number = cursor_unsigned(cursor, SIZES[form]);
        return value;
    }
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        break;
    case DW_FORM_ref_addr:
    case DW_FORM_sec_offset:
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
    case DW_FORM_GNU_ref_alt:
        value.number = cursor_unsigned(
            cursor, form == DW_FORM_ref_addr && format.version == 2 ? ADDRESS_BYTES : format.offset_bytes);
        break;
    case DW_FORM_sdata:
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        value.number = cursor_leb128(cursor, form == DW_FORM_sdata);
        break;
    case DW_FORM_string:
        value.text = cursor->rest.data;
        value.number = value.text ? strnlen((const char *)value.text, cursor->rest.size) : 0;
        cursor_take(cursor, value.number + 1);
        break;
    case DW_FORM_block1:
    case DW_FORM_block2:
    case DW_FORM_block4:
        cursor_take(cursor, cursor_unsigned(cursor, form == DW_FORM_block1   ? 1
                                                    : form == DW_FORM_block2 ? 2
                                                                             : 4));
        break;
    case DW_FORM_block:
    case DW_FORM_exprloc:
    case DW_FORM_data16:
        cursor_take(cursor, form == DW_FORM_data16 ? 16 : cursor_uleb(cursor));
        break;
    default:
        cursor->failed = true;
    }
    return value;
}

/* A long string takes as long as many numbers. */
static inline size_t steps_for(Value value) {
    return 1 + (value.text ? value.number / 64 : 0);
}

Value value_read(DebugInfo *info, Format format, Cursor *cursor, uint64_t form) {
    Value value = read_value(format, cursor, form);
    cursor->failed |= !take_steps(info, steps_for(value));
    return value;
}

static uint64_t table_item(Bytes section, uint64_t base, uint64_t index, size_t item_bytes) {
    return cursor_unsigned(&(Cursor){.rest = bytes_from(section, base + index * item_bytes)}, item_bytes);
}

static Bytes text_of(const Unit *unit, Value value) {
    const DebugInfo *info = unit->info;
    switch (value.form) {
    case DW_FORM_string:
        return (Bytes){value.text, value.number};
    case DW_FORM_strp:
        return bytes_from(info->strings, value.number);
    case DW_FORM_line_strp:
        return bytes_from(info->line_strings, value.number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return info->shared ? bytes_from(info->shared->strings, value.number) : (Bytes){0};
    case DW_FORM_strx:
    case DW_FORM_strx1 ... DW_FORM_strx4:
        return bytes_from(info->strings, table_item(info->string_offsets, unit->string_base, value.number,
                                                    unit->format.offset_bytes));
    default:
        return (Bytes){0};
    }
}

char *value_string(const Unit *unit, Value value) {
    Bytes text = text_of(unit, value);
    return text.data ? bytes_string(text, 0, MAX_STRING_BYTES) : NULL;
}

static uint64_t indexed_address(const Unit *unit, uint64_t index) {
    return table_item(unit->info->addresses, unit->address_base, index, ADDRESS_BYTES);
}

static bool is_address_index(Value value) {
    return value.form == DW_FORM_addrx || (value.form >= DW_FORM_addrx1 && value.form <= DW_FORM_addrx4);
}

static uint64_t value_address(const Unit *unit, Value value) {
    return is_address_index(value) ? indexed_address(unit, value.number) : value.number;
}

typedef struct {
    uint64_t name, form, constant;
} Attribute;

/* False at the end of an abbreviation. */
static inline bool read_attribute(Cursor *cursor, Attribute *attribute) {
    attribute->name = cursor_uleb(cursor);
    attribute->form = cursor_uleb(cursor);
    attribute->constant = attribute->form == DW_FORM_implicit_const ? cursor_sleb(cursor) : 0;
    return attribute->form;
}

static G_GNUC_NO_INLINE bool index_next_abbreviation(Unit *unit) {
    DebugInfo *info = unit->info;
    Cursor cursor = {.rest = bytes_from(info->abbreviations, unit->unread_abbreviations)};
    uint64_t code = cursor_uleb(&cursor);
    uint32_t offset = info->abbreviations.size - cursor.rest.size;
    if (code == 0 || code > MAX_ABBREVIATION_CODE)
        return false;
    cursor_uleb(&cursor);
    cursor_take(&cursor, 1);
    size_t steps = 1, added = code < unit->code_count ? 0 : code + CODES_A_GROWTH - unit->code_count;
    while (steps < info->steps_left && read_attribute(&cursor, &(Attribute){0}))
        steps++;
    if (!take_steps(info, steps + added * sizeof offset) || cursor.failed)
        return false;
    if (added) {
        unit->abbreviations = g_renew(uint32_t, unit->abbreviations, unit->code_count + added);
        memset(unit->abbreviations + unit->code_count, 0, added * sizeof offset);
        unit->code_count += added;
    }
    unit->abbreviations[code] = offset;
    info->unit_bytes += added * sizeof offset;
    unit->unread_abbreviations = info->abbreviations.size - cursor.rest.size;
    return true;
}

/* From its tag on; empty if there is none. */
static inline Bytes find_abbreviation(Unit *unit, uint64_t code) {
    while (code >= unit->code_count || !unit->abbreviations[code])
        if (!index_next_abbreviation(unit))
            return (Bytes){0};
    return bytes_from(unit->info->abbreviations, unit->abbreviations[code]);
}

static inline Field field_of(uint64_t attribute) {
    static const uint8_t FIELDS[] = {
        [DW_AT_sibling] = FIELD_SIBLING,
        [DW_AT_low_pc] = FIELD_LOW_ADDRESS,
        [DW_AT_high_pc] = FIELD_HIGH_ADDRESS,
        [DW_AT_ranges] = FIELD_RANGES,
        [DW_AT_name] = FIELD_NAME,
        [DW_AT_linkage_name] = FIELD_LINKAGE_NAME,
        [DW_AT_abstract_origin] = FIELD_ABSTRACT_ORIGIN,
        [DW_AT_specification] = FIELD_SPECIFICATION,
        [DW_AT_decl_file] = FIELD_FILE,
        [DW_AT_decl_line] = FIELD_LINE,
        [DW_AT_call_file] = FIELD_CALL_FILE,
        [DW_AT_call_line] = FIELD_CALL_LINE,
        [DW_AT_stmt_list] = FIELD_LINE_PROGRAM,
        [DW_AT_comp_dir] = FIELD_DIRECTORY,
        [DW_AT_str_offsets_base] = FIELD_STRING_BASE,
        [DW_AT_addr_base] = FIELD_ADDRESS_BASE,
        [DW_AT_rnglists_base] = FIELD_RANGE_BASE,
    };
    return attribute < G_N_ELEMENTS(FIELDS) ? FIELDS[attribute] : FIELD_OTHER;
}

__attribute__((flatten)) bool entry_read(Unit *unit, uint64_t offset, DebugEntry *entry) {
    Cursor cursor = {.rest = bytes_slice(unit->info->entries, offset, unit->end - offset)};
    uint64_t code = cursor_uleb(&cursor);
    Cursor abbreviation = {.rest = code ? find_abbreviation(unit, code) : (Bytes){0}};
    entry->unit = unit;
    entry->offset = offset;
    entry->tag = cursor_uleb(&abbreviation);
    entry->has_children = cursor_byte(&abbreviation);
    uint32_t present = 0;
    size_t steps = 1, steps_left = unit->info->steps_left;
    for (Attribute attribute; steps < steps_left && read_attribute(&abbreviation, &attribute);) {
        Value value = read_value(unit->format, &cursor, attribute.form);
        Field field = field_of(attribute.name);
        value.number |= attribute.constant;
        entry->values[field] = value;
        present |= 1U << field;
        steps += steps_for(value);
    }
    entry->present = present;
    entry->end = unit->end - cursor.rest.size;
    return take_steps(unit->info, steps) && !cursor.failed && (!code || (entry->tag && !abbreviation.failed));
}

static bool is_within_unit(Value reference) {
    return reference.form >= DW_FORM_ref1 && reference.form <= DW_FORM_ref_udata;
}

bool entry_next(DebugEntry *entry, bool enters, size_t *depth) {
    /* Children that are not wanted have to be read, unless the entry says where they end. */
    size_t wanted_depth = *depth + (enters && entry->has_children);
    do {
        uint64_t offset = entry->end;
        Value sibling = entry_value(entry, FIELD_SIBLING);
        if (*depth >= wanted_depth && is_within_unit(sibling) &&
            entry->unit->offset + sibling.number >= offset)
            offset = entry->unit->offset + sibling.number;
        else
            *depth += entry->has_children;
        if (*depth == 0 || !entry_read(entry->unit, offset, entry))
            return false;
        *depth -= !entry->tag;
        wanted_depth = MIN(wanted_depth, *depth);
    } while (!entry->tag || *depth > wanted_depth);
    return true;
}

bool entry_follow(DebugEntry *entry, Field field) {
    Value reference = entry_value(entry, field);
    if (is_within_unit(reference))
        return entry_read(entry->unit, entry->unit->offset + reference.number, entry);
    bool is_shared = reference.form == DW_FORM_GNU_ref_alt || reference.form == DW_FORM_ref_sup4 ||
                     reference.form == DW_FORM_ref_sup8;
    DebugInfo *info = is_shared ? entry->unit->info->shared : entry->unit->info;
    Unit *unit = info && (is_shared || reference.form == DW_FORM_ref_addr)
                     ? debug_info_unit(info, reference.number)
                     : NULL;
    return unit && entry_read(unit, reference.number, entry);
}

static bool read_unit_header(Unit *unit) {
    Bytes entries = unit->info->entries;
    Cursor section = {.rest = bytes_from(entries, unit->offset)};
    Cursor header = take_contribution(&section, &unit->format);
    bool is_typed = unit->format.version >= 5;
    uint8_t type = is_typed ? cursor_byte(&header) : DW_UT_compile;
    uint8_t address_bytes = is_typed ? cursor_byte(&header) : 0;
    unit->unread_abbreviations = cursor_unsigned(&header, unit->format.offset_bytes);
    if (!is_typed)
        address_bytes = cursor_byte(&header);
    unit->end = entries.size - section.rest.size;
    unit->root = unit->end - header.rest.size;
    return !header.failed && address_bytes == ADDRESS_BYTES &&
           (type == DW_UT_compile || type == DW_UT_partial);
}

static Unit *open_unit(DebugInfo *info, uint32_t offset) {
    Unit *unit = g_new(Unit, 1);
    *unit = (Unit){.info = info, .offset = offset};
    DebugEntry root;
    if (!read_unit_header(unit) || !entry_read(unit, unit->root, &root)) {
        free_unit(unit);
        return NULL;
    }
    unit->string_base = entry_value(&root, FIELD_STRING_BASE).number;
    unit->address_base = entry_value(&root, FIELD_ADDRESS_BASE).number;
    unit->range_base = entry_value(&root, FIELD_RANGE_BASE).number;
    unit->base_address = value_address(unit, entry_value(&root, FIELD_LOW_ADDRESS));
    unit->line_program = entry_value(&root, FIELD_LINE_PROGRAM);
    unit->directory = entry_value(&root, FIELD_DIRECTORY);
    g_hash_table_insert(info->units, GUINT_TO_POINTER(offset), unit);
    info->unit_bytes += sizeof *unit + UNIT_OVERHEAD_BYTES;
    return unit;
}

Unit *debug_info_unit(DebugInfo *info, uint64_t offset) {
    if (info->unit_offsets->len == 0)
        return NULL;
    const uint32_t *start = &g_array_index(info->unit_offsets, uint32_t, 0);
    for (size_t count = info->unit_offsets->len; count > 1; count -= count / 2)
        start = start[count / 2] <= offset ? start + count / 2 : start;
    return g_hash_table_lookup(info->units, GUINT_TO_POINTER(*start)) ?: open_unit(info, *start);
}

CodeRanges entry_ranges(const DebugEntry *entry) {
    const Unit *unit = entry->unit;
    CodeRanges ranges = {.unit = unit, .base = unit->base_address};
    Value high = entry_value(entry, FIELD_HIGH_ADDRESS), list = entry_value(entry, FIELD_RANGES);
    if (high.form) {
        ranges.is_single = true;
        ranges.start = value_address(unit, entry_value(entry, FIELD_LOW_ADDRESS));
        bool is_size = high.form != DW_FORM_addr && !is_address_index(high);
        ranges.end = is_size ? ranges.start + high.number : value_address(unit, high);
    } else if (list.form) {
        Bytes section = unit->format.version >= 5 ? unit->info->range_lists : unit->info->ranges;
        if (list.form == DW_FORM_rnglistx)
            list.number = unit->range_base +
                          table_item(section, unit->range_base, list.number, unit->format.offset_bytes);
        ranges.list.rest = bytes_from(section, list.number);
    }
    return ranges;
}

/* Both are false at the end of the list, and leave an empty range for an item that only sets the base. */
static bool read_range_pair(CodeRanges *ranges) {
    uint64_t start = cursor_unsigned(&ranges->list, ADDRESS_BYTES),
             end = cursor_unsigned(&ranges->list, ADDRESS_BYTES);
    if (start == UINT64_MAX) {
        ranges->base = end;
    } else {
        ranges->start = ranges->base + start;
        ranges->end = ranges->base + end;
    }
    return start || end;
}

static bool read_range_item(CodeRanges *ranges) {
    Cursor *list = &ranges->list;
    uint8_t kind = cursor_byte(list);
    if (kind == DW_RLE_end_of_list || kind > DW_RLE_start_length)
        return false;
    uint64_t start = kind == DW_RLE_offset_pair  ? ranges->base + cursor_uleb(list)
                     : kind < DW_RLE_offset_pair ? indexed_address(ranges->unit, cursor_uleb(list))
                                                 : cursor_unsigned(list, ADDRESS_BYTES);
    if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx) {
        ranges->base = start;
        return true;
    }
    ranges->start = start;
    ranges->end = kind == DW_RLE_offset_pair   ? ranges->base + cursor_uleb(list)
                  : kind == DW_RLE_startx_endx ? indexed_address(ranges->unit, cursor_uleb(list))
                  : kind == DW_RLE_start_end   ? cursor_unsigned(list, ADDRESS_BYTES)
                                               : start + cursor_uleb(list);
    return true;
}

bool ranges_next(CodeRanges *ranges) {
    if (ranges->is_single) {
        ranges->is_single = false;
        return ranges->start && ranges->start < ranges->end;
    }
    do {
        ranges->start = ranges->end = 0;
        if (!(ranges->unit->format.version >= 5 ? read_range_item(ranges) : read_range_pair(ranges)) ||
            ranges->list.failed || !take_steps(ranges->unit->info, 1))
            return false;
    } while (!ranges->start || ranges->start >= ranges->end);
    return true;
}

/* Runs a short stretch of a line program for each address, in place of keeping its rows.
 * libdw expands and sorts a whole program at once, into ten times its size. */
#include "daemon/native/line_program.h"

#include <dwarf.h>

#define MAX_PROGRAM_BYTES (16 << 20)
#define STRETCH_BYTES 4096
#define SHORTCUT_BYTES 128
/* No compiler writes so much between two rows, and every search would have to run it. */
#define MAX_STRETCH_BYTES (4 * STRETCH_BYTES)
#define MAX_STRETCHES 32768
#define MAX_HEADER_BYTES (256 << 10)

typedef struct {
    const LineSections *sections;
    uint16_t version;
    uint8_t offset_bytes;
    uint8_t instruction_bytes, line_range, first_special;
    int8_t line_base;
    Bytes operand_counts; /* Of the standard opcodes, from 1. */
    Cursor tables;        /* Directories, then files. */
    Bytes code;
} Program;

/* A row, and where the program goes on after it. Addresses are cut to their low halves. */
typedef struct {
    uint32_t offset, address;
    SourceLine place;
} Row;

/* Rows that follow one another in one sequence. */
typedef struct {
    Row first;
    uint32_t end_address;
} Stretch;

struct LineIndex {
    GArray *stretches; /* By address. */
    Row next;          /* The first of the next stretch, or the state in which a sequence starts. */
    bool is_in_sequence, is_dropped;
};

static const SourceLine FIRST_PLACE = {.file = 1, .line = 1};

LineIndex *line_index_new(void) {
    LineIndex index = {.stretches = g_array_new(FALSE, FALSE, sizeof(Stretch)), .next.place = FIRST_PLACE};
    return g_memdup2(&index, sizeof index);
}

void line_index_free(LineIndex *index) {
    g_array_unref(index->stretches);
    g_free(index);
}

size_t line_index_bytes(const LineIndex *index) {
    return sizeof *index + index->stretches->len * sizeof(Stretch);
}

static bool read_program(const LineUnit *unit, Program *program) {
    if (!unit->sections)
        return false;
    program->sections = unit->sections;
    Cursor section = {.rest = bytes_from(unit->sections->lines, unit->offset)};
    uint64_t size = cursor_unsigned(&section, 4);
    program->offset_bytes = size == UINT32_MAX ? 8 : 4;
    Cursor contents = {.rest =
                           cursor_take(&section, size == UINT32_MAX ? cursor_unsigned(&section, 8) : size)};
    program->version = cursor_unsigned(&contents, 2);
    cursor_take(&contents, program->version >= 5 ? 2 : 0); /* The sizes of addresses and segments. */
    Cursor header = {.rest = cursor_take(&contents, cursor_unsigned(&contents, program->offset_bytes))};
    header.rest.size = MIN(header.rest.size, MAX_HEADER_BYTES);
    program->instruction_bytes = cursor_byte(&header);
    cursor_take(&header, program->version >= 4 ? 2 : 1); /* Operations an instruction; is_stmt. */
    program->line_base = (int8_t)cursor_byte(&header);
    program->line_range = cursor_byte(&header);
    program->first_special = cursor_byte(&header);
    program->operand_counts = cursor_take(&header, program->first_special - 1ULL);
    program->tables = header;
    program->code = bytes_slice(contents.rest, 0, MIN(contents.rest.size, MAX_PROGRAM_BYTES));
    return program->version >= 2 && program->version <= 5 && !contents.failed && !header.failed &&
           program->line_range;
}

typedef enum {
    OUTCOME_NONE,
    OUTCOME_ROW,
    OUTCOME_END_OF_SEQUENCE,
} Outcome;

static inline Outcome run_extended(Cursor *code, Row *row) {
    Cursor operands = {.rest = cursor_take(code, cursor_uleb(code))};
    uint8_t opcode = cursor_byte(&operands);
    if (opcode == DW_LNE_set_address)
        row->address = cursor_unsigned(&operands, sizeof row->address);
    return opcode == DW_LNE_end_sequence ? OUTCOME_END_OF_SEQUENCE : OUTCOME_NONE;
}

static inline Outcome run_instruction(const Program *program, Cursor *code, Row *row) {
    uint8_t opcode = cursor_byte(code);
    if (opcode >= program->first_special) {
        uint8_t special = opcode - program->first_special;
        row->address += special / program->line_range * program->instruction_bytes;
        row->place.line += program->line_base + special % program->line_range;
        return OUTCOME_ROW;
    }
    switch (opcode) {
    case 0:
        return run_extended(code, row);
    case DW_LNS_copy:
        return OUTCOME_ROW;
    case DW_LNS_advance_pc:
        row->address += cursor_uleb(code) * program->instruction_bytes;
        break;
    case DW_LNS_advance_line:
        row->place.line += cursor_sleb(code);
        break;
    case DW_LNS_set_file:
        row->place.file = cursor_uleb(code);
        break;
    case DW_LNS_const_add_pc:
        row->address +=
            (UINT8_MAX - program->first_special) / program->line_range * program->instruction_bytes;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_unsigned(code, 2);
        break;
    default:
        for (uint8_t count = program->operand_counts.data[opcode - 1]; count; count--)
            cursor_uleb(code);
    }
    return OUTCOME_NONE;
}

/* Moves on to the next row. None is left at the end of the program. */
static __attribute__((flatten)) Outcome next_row(const Program *program, Row *row) {
    Cursor code = {.rest = bytes_from(program->code, row->offset)};
    Outcome outcome = OUTCOME_NONE;
    while (outcome == OUTCOME_NONE && code.rest.size)
        outcome = run_instruction(program, &code, row);
    row->offset = program->code.size - code.rest.size;
    return code.failed ? OUTCOME_NONE : outcome;
}

/* How many stretches start at or before the address. */
static size_t count_until(const GArray *stretches, uint32_t address) {
    size_t low = 0, high = stretches->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(stretches, Stretch, middle).first.address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_stretch(LineIndex *index, Stretch stretch) {
    if (stretch.first.address < stretch.end_address && index->stretches->len < MAX_STRETCHES)
        g_array_insert_val(index->stretches, count_until(index->stretches, stretch.first.address), stretch);
}

/* False at the end of the program. */
static bool index_next_stretch(const Program *program, LineIndex *index) {
    Row row = index->next;
    Outcome outcome = OUTCOME_ROW;
    if (!index->is_in_sequence) {
        outcome = next_row(program, &row);
        index->is_dropped = row.address == 0; /* By the linker. */
    }
    Row first = row;
    while (outcome == OUTCOME_ROW && row.offset - first.offset < STRETCH_BYTES)
        outcome = next_row(program, &row);
    if (!index->is_dropped && row.offset - first.offset <= MAX_STRETCH_BYTES)
        add_stretch(index, (Stretch){first, row.address});
    index->is_in_sequence = outcome == OUTCOME_ROW;
    index->next = index->is_in_sequence ? row : (Row){.offset = row.offset, .place = FIRST_PLACE};
    return outcome != OUTCOME_NONE;
}

static const Stretch *find_stretch(const LineIndex *index, uint32_t address) {
    size_t count = count_until(index->stretches, address);
    const Stretch *stretch = count ? &g_array_index(index->stretches, Stretch, count - 1) : NULL;
    return stretch && address < stretch->end_address ? stretch : NULL;
}

SourceLine line_program_find(const LineUnit *unit, LineIndex *index, uint32_t address) {
    Program program;
    if (!read_program(unit, &program))
        return (SourceLine){0};
    for (bool has_more = true; has_more && !find_stretch(index, address);)
        has_more = index_next_stretch(&program, index);
    const Stretch *stretch = find_stretch(index, address);
    if (!stretch)
        return (SourceLine){0};
    Row row = stretch->first, shortcut = row, latest = row;
    SourceLine place = row.place;
    while (next_row(&program, &row) == OUTCOME_ROW && row.address <= address) {
        place = row.place;
        if (row.offset - latest.offset >= SHORTCUT_BYTES) {
            shortcut = latest;
            latest = row;
        }
    }
    /* The next new address is likely to be near this one. */
    if (shortcut.address > stretch->first.address)
        add_stretch(index, (Stretch){shortcut, stretch->end_address});
    return place;
}

/* A value in the table of directories, or of files. */
typedef struct {
    Bytes text; /* It ends at a zero, or with these bytes. */
    uint64_t number;
} Value;

/* Of the forms that DWARF 5 allows here, those that compilers write. Each takes at least a byte. */
static Value read_value(const Program *program, Cursor *tables, uint64_t form) {
    const LineSections *sections = program->sections;
    switch (form) {
    case DW_FORM_string: {
        size_t length = tables->rest.size ? strnlen((const char *)tables->rest.data, tables->rest.size) : 0;
        return (Value){cursor_take(tables, length + 1), length};
    }
    case DW_FORM_line_strp:
    case DW_FORM_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt: {
        Bytes strings = form == DW_FORM_line_strp ? sections->line_strings
                        : form == DW_FORM_strp    ? sections->strings
                                                  : sections->shared_strings;
        return (Value){.text = bytes_from(strings, cursor_unsigned(tables, program->offset_bytes))};
    }
    case DW_FORM_udata:
        return (Value){.number = cursor_uleb(tables)};
    case DW_FORM_data1:
    case DW_FORM_data2:
        return (Value){.number = cursor_unsigned(tables, form == DW_FORM_data1 ? 1 : 2)};
    case DW_FORM_data16:
        cursor_take(tables, 16);
        return (Value){0};
    default:
        tables->failed = true;
        return (Value){0};
    }
}

typedef struct {
    Bytes path;
    uint64_t directory;
} Item;

/* Both take items off `tables` up to the one with this number, or to the table's end. */
static Item read_described_table(const Program *program, Cursor *tables, uint64_t number) {
    struct {
        uint64_t content, form;
    } columns[UINT8_MAX];
    size_t column_count = cursor_byte(tables);
    for (size_t i = 0; i < column_count; i++) {
        columns[i].content = cursor_uleb(tables);
        columns[i].form = cursor_uleb(tables);
    }
    for (uint64_t row = 0, count = cursor_uleb(tables); row < count && column_count && !tables->failed;
         row++) {
        Item item = {0};
        for (size_t i = 0; i < column_count; i++) {
            Value value = read_value(program, tables, columns[i].form);
            if (columns[i].content == DW_LNCT_path)
                item.path = value.text;
            else if (columns[i].content == DW_LNCT_directory_index)
                item.directory = value.number;
        }
        if (row == number && !tables->failed)
            return item;
    }
    return (Item){0};
}

static Item read_plain_table(const Program *program, Cursor *tables, uint64_t number, bool has_files) {
    for (uint64_t row = 1;; row++) {
        Value path = read_value(program, tables, DW_FORM_string);
        if (!path.number || tables->failed)
            return (Item){0};
        Item item = {.path = path.text};
        if (has_files) {
            item.directory = cursor_uleb(tables);
            cursor_uleb(tables); /* Its time and its size. */
            cursor_uleb(tables);
        }
        if (row == number)
            return item;
    }
}

static Item read_table(const Program *program, Cursor *tables, uint64_t number, bool has_files) {
    return program->version >= 5 ? read_described_table(program, tables, number)
                                 : read_plain_table(program, tables, number, has_files);
}

char *line_program_path(const LineUnit *unit, uint64_t file) {
    Program program;
    if (!read_program(unit, &program))
        return NULL;
    Cursor files = program.tables, directories = program.tables;
    read_table(&program, &files, UINT64_MAX, false);
    Item item = read_table(&program, &files, file, true);
    if (!item.path.size)
        return NULL;
    g_autofree char *path = bytes_string(item.path, 0, PATH_MAX);
    g_autofree char *base =
        unit->directory ? g_strndup(unit->directory, strnlen(unit->directory, PATH_MAX)) : NULL;
    g_autofree char *start =
        program.version < 5 && item.directory == 0
            ? g_strdup(base)
            : bytes_string(read_table(&program, &directories, item.directory, false).path, 0, PATH_MAX);
    g_autofree char *joined = start && *start && !g_path_is_absolute(path)
                                  ? g_strconcat(start, "/", path, NULL)
                                  : g_steal_pointer(&path);
    return base && g_path_is_absolute(base) ? g_canonicalize_filename(joined, base)
                                            : g_steal_pointer(&joined);
}

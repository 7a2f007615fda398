/* Finds the CFI entry for an address and runs its program.
 * libdw only splits the records: its own interpreter allocates gigabytes when a file names a large register.
 */
#include "daemon/native/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

#define MAX_PROGRAM_BYTES (256 << 10)
#define MAX_REMEMBERED_ROWS 8
#define MAX_UNINDEXED_ENTRIES (1 << 18)

/* As in .eh_frame_hdr: both are relative to the index's base. */
typedef struct {
    int32_t start, entry;
} IndexRow;

struct Cfi {
    Bytes section;
    uint64_t section_address;
    bool is_eh_frame;
    Bytes index;
    uint64_t index_base;
    GArray *built_index;
};

typedef struct {
    CfiFunction function;
    Dwarf_CIE common;
    uint8_t encoding;
    Bytes program;
} Entry;

/* `address` is where the value itself lies. */
static uint64_t read_pointer(Cursor *cursor, uint8_t encoding, uint64_t address) {
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    size_t size = sizes[encoding & 7];
    bool is_signed = encoding & DW_EH_PE_signed;
    uint64_t value = !size       ? cursor_leb128(cursor, is_signed)
                     : is_signed ? cursor_signed(cursor, size)
                                 : cursor_unsigned(cursor, size);
    return (encoding & 0x70) == DW_EH_PE_pcrel ? address + value : value;
}

static bool read_record(const Cfi *cfi, uint64_t offset, uint64_t *next, Dwarf_CFI_Entry *record) {
    static const unsigned char identity[EI_NIDENT] = {[EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB};
    Elf_Data data = {.d_buf = (void *)cfi->section.data, .d_size = cfi->section.size};
    return offset < data.d_size &&
           dwarf_next_cfi(identity, &data, cfi->is_eh_frame, offset, next, record) == 0;
}

static Bytes between(const Cfi *cfi, const uint8_t *start, const uint8_t *end) {
    return bytes_slice(cfi->section, (uintptr_t)start - (uintptr_t)cfi->section.data,
                       (uintptr_t)end - (uintptr_t)start);
}

static void read_augmentation(const Cfi *cfi, Entry *entry) {
    const Dwarf_CIE *common = &entry->common;
    Cursor data = {.rest = between(cfi, common->augmentation_data, common->initial_instructions)};
    for (size_t i = 0; i < 8 && common->augmentation[i]; i++) {
        char letter = common->augmentation[i];
        if (letter == 'R')
            entry->encoding = cursor_unsigned(&data, 1);
        else if (letter == 'L')
            cursor_take(&data, 1);
        else if (letter == 'P')
            read_pointer(&data, cursor_unsigned(&data, 1), 0);
        else if (letter == 'S')
            entry->function.is_signal_frame = true;
    }
}

static bool read_entry(const Cfi *cfi, const Dwarf_CFI_Entry *record, Entry *entry) {
    Dwarf_CFI_Entry common;
    uint64_t next;
    if (dwarf_cfi_cie_p(record) || !read_record(cfi, record->fde.CIE_pointer, &next, &common) ||
        !dwarf_cfi_cie_p(&common) || common.cie.return_address_register >= REGISTER_COUNT)
        return false;
    *entry = (Entry){.common = common.cie};
    read_augmentation(cfi, entry);
    Cursor cursor = {.rest = between(cfi, record->fde.start, record->fde.end)};
    uint64_t address = cfi->section_address + (record->fde.start - cfi->section.data);
    entry->function.start = read_pointer(&cursor, entry->encoding, address);
    entry->function.end = entry->function.start + read_pointer(&cursor, entry->encoding & 0x0f, 0);
    if (common.cie.augmentation[0] == 'z')
        cursor_take(&cursor, cursor_uleb(&cursor));
    entry->program = cursor.rest;
    entry->function.is_blank = !cursor.rest.size || cursor.rest.data[0] == DW_CFA_nop;
    return !cursor.failed;
}

static int compare_rows(const void *one, const void *other) {
    int32_t first = ((const IndexRow *)one)->start, second = ((const IndexRow *)other)->start;
    return (first > second) - (first < second);
}

static void build_index(Cfi *cfi, const ElfFile *file, const char *section_name) {
    Elf64_Shdr section;
    if (!elf_file_find_section(file, section_name, &section) || section.sh_flags & SHF_COMPRESSED)
        return;
    cfi->section = elf_file_contents(file, &section);
    cfi->index_base = cfi->section_address = section.sh_addr;
    cfi->built_index = g_array_new(FALSE, FALSE, sizeof(IndexRow));
    Dwarf_CFI_Entry record;
    uint64_t offset = 0, next;
    for (size_t i = 0; i < MAX_UNINDEXED_ENTRIES && read_record(cfi, offset, &next, &record); i++) {
        Entry entry;
        /* The entries of functions that the linker dropped start at 0. */
        if (read_entry(cfi, &record, &entry) && entry.function.start) {
            IndexRow row = {(int32_t)(entry.function.start - cfi->index_base), (int32_t)offset};
            g_array_append_val(cfi->built_index, row);
        }
        offset = next;
    }
    g_array_sort(cfi->built_index, compare_rows);
    cfi->index = (Bytes){(uint8_t *)cfi->built_index->data, cfi->built_index->len * sizeof(IndexRow)};
}

static bool use_linkers_index(Cfi *cfi, const ElfFile *file) {
    Elf64_Phdr segment;
    if (!elf_file_find_segment(file, PT_GNU_EH_FRAME, &segment))
        return false;
    Cursor cursor = {.rest = elf_file_at(file, segment.p_vaddr)};
    uint8_t head[4];
    if (!bytes_copy(cursor_take(&cursor, sizeof head), 0, head, sizeof head) || head[0] != 1 ||
        head[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    cfi->section_address = read_pointer(&cursor, head[1], segment.p_vaddr + sizeof head);
    cfi->section = elf_file_at(file, cfi->section_address);
    cfi->index = cursor_take(&cursor, read_pointer(&cursor, head[2], 0) * sizeof(IndexRow));
    cfi->index_base = segment.p_vaddr;
    return cfi->index.size;
}

Cfi *cfi_new_eh_frame(const ElfFile *file) {
    Cfi *cfi = g_new0(Cfi, 1);
    cfi->is_eh_frame = true;
    if (!use_linkers_index(cfi, file))
        build_index(cfi, file, ".eh_frame");
    return cfi;
}

Cfi *cfi_new_debug_frame(const ElfFile *file) {
    Cfi *cfi = g_new0(Cfi, 1);
    build_index(cfi, file, ".debug_frame");
    return cfi;
}

void cfi_free(Cfi *cfi) {
    g_clear_pointer(&cfi->built_index, g_array_unref);
    g_free(cfi);
}

static bool find_entry(const Cfi *cfi, uint64_t address, Entry *entry) {
    IndexRow row = {0};
    size_t low = 0, high = cfi->index.size / sizeof row;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        bytes_copy(cfi->index, middle * sizeof row, &row, sizeof row);
        if (cfi->index_base + row.start <= address)
            low = middle;
        else
            high = middle;
    }
    Dwarf_CFI_Entry record;
    uint64_t next;
    return bytes_copy(cfi->index, low * sizeof row, &row, sizeof row) &&
           read_record(cfi, cfi->index_base + row.entry - cfi->section_address, &next, &record) &&
           read_entry(cfi, &record, entry) && entry->function.start <= address &&
           address < entry->function.end;
}

typedef struct {
    const Entry *entry;
    Cursor code;
    uint64_t address;
    CfiRow *row;
    CfiRow initial;
    CfiRow remembered[MAX_REMEMBERED_ROWS];
    size_t remembered_count;
} Machine;

/* Vector and other registers play no part in unwinding. */
static void set_register(Machine *machine, uint64_t number, Location location) {
    if (number < REGISTER_COUNT)
        machine->row->registers[number] = location;
}

static Location scaled(const Machine *machine, LocationKind kind, uint64_t factor) {
    return (Location){.kind = kind,
                      .offset = (int32_t)(factor * machine->entry->common.data_alignment_factor)};
}

static uint8_t read_register_number(Machine *machine) {
    uint64_t number = cursor_uleb(&machine->code);
    return MIN(number, REGISTER_COUNT);
}

static Location read_expression(Machine *machine, LocationKind kind) {
    Bytes expression = cursor_take(&machine->code, cursor_uleb(&machine->code));
    machine->code.failed |= expression.size > UINT16_MAX;
    return (Location){.kind = kind, .expression = expression.data, .expression_bytes = expression.size};
}

/* Runs an instruction whose first operand is a register. */
static bool change_register(Machine *machine, uint8_t opcode, uint8_t number) {
    Cursor *code = &machine->code;
    Location location = {.kind = LOCATION_SAME};
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        location = scaled(machine, LOCATION_AT_OFFSET, cursor_leb128(code, opcode != DW_CFA_offset_extended));
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        location = scaled(machine, LOCATION_IS_OFFSET, cursor_leb128(code, opcode != DW_CFA_val_offset));
        break;
    case DW_CFA_restore_extended:
        if (number < REGISTER_COUNT)
            location = machine->initial.registers[number];
        break;
    case DW_CFA_undefined:
        location.kind = LOCATION_UNDEFINED;
        break;
    case DW_CFA_same_value:
        break;
    case DW_CFA_register:
        location = (Location){.kind = LOCATION_IS_REGISTER, .number = read_register_number(machine)};
        break;
    case DW_CFA_expression:
        location = read_expression(machine, LOCATION_AT_EXPRESSION);
        break;
    case DW_CFA_val_expression:
        location = read_expression(machine, LOCATION_IS_EXPRESSION);
        break;
    default:
        return false;
    }
    set_register(machine, number, location);
    return true;
}

static bool advance(Machine *machine, uint64_t steps) {
    machine->address += steps * machine->entry->common.code_alignment_factor;
    return true;
}

static bool run_instruction(Machine *machine) {
    Cursor *code = &machine->code;
    Location *cfa = &machine->row->cfa;
    uint8_t opcode = cursor_unsigned(code, 1), operand = opcode & 0x3f;
    switch (opcode > 0x3f ? opcode - operand : opcode) {
    case DW_CFA_advance_loc:
        return advance(machine, operand);
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        return advance(machine, cursor_unsigned(code, 1U << (opcode - DW_CFA_advance_loc1)));
    case DW_CFA_offset:
        return change_register(machine, DW_CFA_offset_extended, operand);
    case DW_CFA_restore:
        return change_register(machine, DW_CFA_restore_extended, operand);
    case DW_CFA_remember_state:
        if (machine->remembered_count == MAX_REMEMBERED_ROWS)
            return false;
        machine->remembered[machine->remembered_count++] = *machine->row;
        return true;
    case DW_CFA_restore_state:
        if (machine->remembered_count == 0)
            return false;
        *machine->row = machine->remembered[--machine->remembered_count];
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
        cfa->kind = LOCATION_IS_REGISTER;
        cfa->number = read_register_number(machine);
        if (opcode == DW_CFA_def_cfa_register)
            return true;
        /* fall through */
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        cfa->offset = opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset
                          ? (int32_t)cursor_uleb(code)
                          : scaled(machine, LOCATION_IS_OFFSET, cursor_sleb(code)).offset;
        return true;
    case DW_CFA_def_cfa_expression:
        *cfa = read_expression(machine, LOCATION_IS_EXPRESSION);
        return true;
    case DW_CFA_GNU_args_size:
        cursor_uleb(code);
        return true;
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* Signatures are stripped from every return address. */
        return true;
    default:
        return change_register(machine, opcode, read_register_number(machine));
    }
}

static bool run_program(Machine *machine, Bytes program, uint64_t address) {
    machine->code = (Cursor){.rest = program};
    while (machine->code.rest.size && machine->address <= address)
        if (!run_instruction(machine) || program.size - machine->code.rest.size > MAX_PROGRAM_BYTES)
            return false;
    return !machine->code.failed;
}

bool cfi_find(const Cfi *cfi, uint64_t address, CfiFunction *function, CfiRow *row) {
    Entry entry;
    if (!find_entry(cfi, address, &entry))
        return false;
    if (!row) {
        *function = entry.function;
        return true;
    }
    Machine machine; /* Not cleared as a whole: the remembered rows take kilobytes. */
    machine.entry = &entry;
    machine.address = entry.function.start;
    machine.row = row;
    machine.remembered_count = 0;
    machine.initial = *row = (CfiRow){0};
    const Dwarf_CIE *common = &entry.common;
    if (!run_program(&machine, between(cfi, common->initial_instructions, common->initial_instructions_end),
                     address))
        return false;
    machine.initial = *row;
    if (!run_program(&machine, entry.program, address))
        return false;

    Location *return_address = &row->registers[REGISTER_RETURN];
    *return_address = row->registers[common->return_address_register];
    if (return_address->kind == LOCATION_SAME && common->return_address_register != REGISTER_RETURN)
        *return_address = (Location){.kind = LOCATION_IS_REGISTER, .number = common->return_address_register};
    *function = entry.function;
    return true;
}

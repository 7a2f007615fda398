/* Holds the parts of one binary, loads each when it is first needed, and names addresses from them. */
#include "daemon/native/binary_parts.h"

#include "daemon/native/names.h"
#include "daemon/native/sites.h"
#include "daemon/native/source.h"
#include "daemon/native/symbols.h"
#include "daemon/native/unpack.h"
#include "include/cleanup.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define ENTRY_CODE_BYTES 96
#define MAX_EVAL_BYTES (1 << 20)

enum {
    TABLE_FULL,
    TABLE_MINI,
    TABLE_DYNAMIC,
    TABLE_COUNT
};

struct Binary {
    Sites sites;
    Origin origin;
    char *name;
    ElfFile *file;
    bool is_installed; /* By root, so the time that it takes is no user's doing. */
    bool is_interpreter;
    uint64_t eval_address;

    bool is_loaded, has_sought_source, has_sought_dynamic;
    ElfFile *debug_file, *mini_debug_file;
    Source *source;
    Cfi *eh_frame, *debug_frame;
    Symbols *symbols[TABLE_COUNT];
    Symbol eval;
    GArray *eval_exits; /* Where the eval function jumps to, outside itself. */
};

G_STATIC_ASSERT(offsetof(Binary, sites) == 0);

Binary *binary_new(int fd, const char *path, pid_t pid) {
    g_auto(Descriptor) owned = fd;
    Binary *binary = g_new0(Binary, 1);
    binary->origin = (Origin){.path = g_strdup(path), .pid = pid};
    struct stat status;
    if (fstat(fd, &status) == 0) {
        binary->origin.author = status.st_uid;
        binary->is_installed = status.st_uid == 0 && status.st_nlink > 0; /* Not a copy in memory. */
    }
    binary->name = g_path_get_basename(path);
    binary->file = elf_file_new(owned);
    return binary;
}

Binary *binary_new_vdso(void) {
    const Elf64_Ehdr *header = GSIZE_TO_POINTER(getauxval(AT_SYSINFO_EHDR));
    g_auto(Descriptor) copy = memfd_create("vdso", MFD_CLOEXEC);
    /* The section headers come last. */
    bool copied = header && write(copy, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) > 0;
    return binary_new(copied ? g_steal_fd(&copy) : -1, "[vdso]", 0);
}

static void unload(Binary *binary) {
    sites_clear(&binary->sites);
    g_clear_pointer(&binary->eh_frame, cfi_free);
    g_clear_pointer(&binary->debug_frame, cfi_free);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        g_clear_pointer(&binary->symbols[i], symbols_free);
    g_clear_pointer(&binary->eval.name, g_free);
    g_clear_pointer(&binary->eval_exits, g_array_unref);
    g_clear_pointer(&binary->source, source_free);
    g_clear_pointer(&binary->debug_file, elf_file_free);
    g_clear_pointer(&binary->mini_debug_file, elf_file_free);
    binary->is_loaded = binary->has_sought_source = binary->has_sought_dynamic = false;
}

void binary_free(Binary *binary) {
    if (!binary)
        return;
    unload(binary);
    elf_file_free(binary->file);
    g_free(binary->origin.path);
    g_free(binary->name);
    g_free(binary);
}

bool binary_is_readable(Binary *binary) {
    return binary->file && !elf_file_is_damaged(binary->file);
}

static ElfFile *fullest_file(const Binary *binary) {
    return binary->debug_file ?: binary->file;
}

static bool is_rationed(const Binary *binary) {
    return binary->origin.deadline && !binary->is_installed;
}

static void charge(const Binary *binary, int64_t began_us) {
    if (is_rationed(binary))
        deadline_charge(binary->origin.deadline, binary->origin.account, began_us);
}

static bool load(Binary *binary) {
    if (binary->is_loaded)
        return true;
    if (!binary_is_readable(binary))
        return false;
    binary->is_loaded = true;
    if (!elf_file_named_contents(binary->file, ".debug_info").size)
        binary->debug_file = debug_file_find(&binary->origin, binary->file);
    int64_t began_us = g_get_monotonic_time();
    binary->eh_frame = cfi_new_eh_frame(binary->file);
    binary->symbols[TABLE_FULL] = symbols_new(fullest_file(binary), ".symtab");
    if (!binary->symbols[TABLE_FULL] && (binary->mini_debug_file = unpack_mini_debug_info(binary->file)))
        binary->symbols[TABLE_MINI] = symbols_new(binary->mini_debug_file, ".symtab");
    charge(binary, began_us);
    return true;
}

void binary_trim(Binary *binary) {
    if (!sites_trim(&binary->sites))
        unload(binary);
}

size_t binary_debug_bytes(const Binary *binary) {
    return binary->source ? source_bytes(binary->source) : 0;
}

void binary_rest(Binary *binary, bool forget) {
    if (binary->source)
        source_rest(binary->source, forget);
}

void binary_set_owner(Binary *binary, uid_t owner, uint32_t account, Deadline *deadline) {
    binary->origin.owner = owner;
    binary->origin.account = account;
    binary->origin.deadline = deadline;
}

const ElfFile *binary_elf(Binary *binary) {
    return binary->file && !elf_file_is_damaged(binary->file) ? binary->file : NULL;
}

uint64_t binary_bias(const Binary *binary, uint64_t mapping_start, uint64_t file_offset) {
    Elf64_Phdr segment;
    /* A mapping starts on a page, and so may start before its segment does. */
    for (size_t i = 0; binary->file && elf_file_segment(binary->file, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            file_offset < segment.p_offset + segment.p_filesz)
            return mapping_start - file_offset + segment.p_offset - segment.p_vaddr;
    return mapping_start - file_offset;
}

void binary_mark_interpreter(Binary *binary, uint64_t eval_address) {
    unload(binary);
    binary->is_interpreter = true;
    binary->eval_address = eval_address;
}

Bytes binary_code(Binary *binary, uint64_t address) {
    return binary->file ? elf_file_at(binary->file, address) : (Bytes){0};
}

bool binary_find_rules(Binary *binary, uint64_t address, CfiFunction *function, CfiRow *row) {
    if (!load(binary))
        return false;
    if (cfi_find(binary->eh_frame, address, function, row))
        return true;
    if (!binary->debug_frame)
        binary->debug_frame = cfi_new_debug_frame(fullest_file(binary));
    return cfi_find(binary->debug_frame, address, function, row);
}

bool binary_starts_at(const Binary *binary, uint64_t address) {
    if (!binary->file)
        return false;
    /* Older linkers give libraries an entry point too, which is just the start of their code. */
    const Elf64_Ehdr *header = elf_file_header(binary->file);
    return address - header->e_entry < ENTRY_CODE_BYTES &&
           (header->e_type == ET_EXEC || g_str_has_prefix(binary->name, "ld-") ||
            elf_file_find_segment(binary->file, PT_INTERP, &(Elf64_Phdr){0}));
}

static bool find_symbol(Binary *binary, uint64_t address, uint64_t function_start, Symbol *symbol) {
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        /* A full table has all of these too, so they are seldom needed beside one. */
        if (i == TABLE_DYNAMIC && !binary->has_sought_dynamic) {
            binary->symbols[i] = symbols_new(binary->file, ".dynsym");
            binary->has_sought_dynamic = true;
        }
        if (binary->symbols[i] && symbols_find(binary->symbols[i], address, function_start, symbol))
            return true;
    }
    return false;
}

static GArray *find_eval_exits(Binary *binary) {
    GArray *exits = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    CfiFunction eval;
    if (!binary_find_rules(binary, binary->eval_address, &eval, NULL))
        return exits;
    Bytes code = bytes_slice(binary_code(binary, eval.start), 0, MIN(eval.end - eval.start, MAX_EVAL_BYTES));
    for (size_t offset = 0; offset < code.size; offset++) {
        uint64_t target = code_jump_target(bytes_from(code, offset), eval.start + offset);
        if (target && target - eval.start >= code.size && binary_code(binary, target).size)
            g_array_append_val(exits, target);
    }
    return exits;
}

/* In a stripped file, a cold part shows by starting with a frame already on the stack, and by the jumps to
 * it. They are found without decoding instructions, so one alone could be chance. */
static bool is_cold_part_of_eval(Binary *binary, const CfiFunction *function) {
    CfiFunction same;
    CfiRow first;
    if (!function->end || !binary_find_rules(binary, function->start, &same, &first) ||
        (first.cfa.number == REGISTER_SP && first.cfa.offset == CALL_BYTES))
        return false;
    if (!binary->eval_exits)
        binary->eval_exits = find_eval_exits(binary);
    size_t jumps = 0;
    for (size_t i = 0; i < binary->eval_exits->len; i++)
        jumps += g_array_index(binary->eval_exits, uint64_t, i) - function->start <
                 function->end - function->start;
    return jumps > 2;
}

/* NULL if there is none. Sets `start` and `is_eval`. */
static char *find_name(Binary *binary, uint64_t address, const CfiFunction *function,
                       Description *description) {
    Symbol symbol = {.start = function->start};
    bool is_stub = false;
    if (!find_symbol(binary, address, function->start, &symbol)) {
        is_stub = symbols_find_stub(binary->file, address, &symbol);
        if (!is_stub && binary->is_interpreter && is_cold_part_of_eval(binary, function))
            find_symbol(binary, binary->eval_address, 0, &symbol);
    }
    description->start = symbol.start;
    g_autofree char *mangled = symbol.name;
    g_autofree char *name = mangled ? name_readable(mangled, binary->name) : NULL;
    if (is_stub)
        return g_strconcat(name, "@plt", NULL);
    if (binary->is_interpreter && name) {
        if (!binary->eval.name)
            find_symbol(binary, binary->eval_address, 0, &binary->eval);
        description->is_eval =
            g_str_has_prefix(name, "_TAIL_CALL_") || g_strcmp0(name, binary->eval.name) == 0;
    }
    description->is_eval |= binary->is_interpreter && symbol.start && symbol.start == binary->eval_address;
    return g_steal_pointer(&name);
}

static size_t find_places(Binary *binary, uint64_t address, Place *places) {
    int64_t began_us = g_get_monotonic_time();
    if (is_rationed(binary) &&
        !deadline_has_ration(binary->origin.deadline, binary->origin.account, began_us))
        return 0;
    if (!binary->has_sought_source)
        binary->source = source_new(fullest_file(binary), &binary->origin);
    binary->has_sought_source = true;
    size_t count = binary->source ? source_find(binary->source, address, places, MAX_INLINE_DEPTH) : 0;
    charge(binary, began_us);
    return count;
}

static void drop_damaged_debug_file(Binary *binary) {
    if (!binary->debug_file || !elf_file_is_damaged(binary->debug_file))
        return;
    g_clear_pointer(&binary->symbols[TABLE_FULL], symbols_free);
    g_clear_pointer(&binary->debug_frame, cfi_free);
    g_clear_pointer(&binary->source, source_free);
    g_clear_pointer(&binary->debug_file, elf_file_free);
}

void binary_describe(Binary *binary, uint64_t address, const CfiFunction *function, FunctionTable *functions,
                     Description *description) {
    *description = (Description){.frame_count = 1};
    drop_damaged_debug_file(binary);
    g_autofree char *name = load(binary) ? find_name(binary, address, function, description) : NULL;
    if (!functions)
        return;
    Place places[MAX_INLINE_DEPTH];
    /* Python frames take the eval function's place, and its DWARF is by far the largest. */
    size_t count = load(binary) && !description->is_eval ? find_places(binary, address, places) : 0;
    bool is_readable = binary_is_readable(binary);
    if (count == 0 || !is_readable) {
        places_clear(places, count);
        places[0] = (Place){0};
        count = 1;
    }
    for (size_t i = 0; i < count; i++) {
        if (i > 0 || !name) {
            g_free(name);
            name = name_readable(places[i].symbol ?: "", binary->name);
        }
        Function named = {.kind = binary->is_interpreter ? KIND_INTERPRETER : KIND_NATIVE,
                          .name = *name && is_readable ? name : NAME_UNKNOWN,
                          .file = places[i].file,
                          .first_line = places[i].first_line,
                          .object = binary->name};
        description->frames[i] = (Frame){function_table_intern(functions, &named), places[i].line};
    }
    description->frame_count = count;
    places_clear(places, count);
}

/* Asks the kernel for one name at a time, through a BPF program that prints an address with "%ps".
 * Reading /proc/kallsyms would take tens of milliseconds and megabytes, and that file has no sizes: code
 * loaded later would get the name of its neighbour. */
#include "daemon/native/kernel_symbols.h"

#include "daemon/native/names.h"
#include "include/cleanup.h"

#include <bpf/bpf.h>
#include <string.h>

#define NAME_BYTES 512
#define MAX_CACHED_ADDRESSES 32768
/* Modules and BPF programs come and go, and others take their addresses. */
#define LOADED_CODE_LIFETIME_US (5 * G_TIME_SPAN_SECOND)

struct KernelSymbols {
    int program, result; /* -1 until the first use. */
    bool tried_loading;
    GHashTable *built_in, *loaded; /* address -> function number */
    int64_t loaded_expires_us;
    uint32_t generation;
};

KernelSymbols *kernel_symbols_new(void) {
    KernelSymbols *symbols = g_new0(KernelSymbols, 1);
    symbols->program = symbols->result = -1;
    symbols->built_in = g_hash_table_new(NULL, NULL);
    symbols->loaded = g_hash_table_new(NULL, NULL);
    return symbols;
}

void kernel_symbols_free(KernelSymbols *symbols) {
    if (symbols->program >= 0)
        close(symbols->program);
    if (symbols->result >= 0)
        close(symbols->result);
    g_hash_table_unref(symbols->built_in);
    g_hash_table_unref(symbols->loaded);
    g_free(symbols);
}

#define INSTRUCTION(operation, ...) \
    { .code = (operation), __VA_ARGS__ }
#define LOAD_MAP_VALUE(target, map)                                                                   \
    INSTRUCTION(BPF_LD | BPF_DW, .dst_reg = (target), .src_reg = BPF_PSEUDO_MAP_VALUE, .imm = (map)), \
        INSTRUCTION(0)

static void load_program(KernelSymbols *symbols) {
    static const char format[] = "%ps";
    LIBBPF_OPTS(bpf_map_create_opts, read_only, .map_flags = BPF_F_RDONLY_PROG);
    g_auto(Descriptor) constants =
        MAX(-1, bpf_map_create(BPF_MAP_TYPE_ARRAY, "smolder_format", 4, sizeof format, 1, &read_only));
    symbols->result = bpf_map_create(BPF_MAP_TYPE_ARRAY, "smolder_symbol", 4, NAME_BYTES, 1, NULL);
    /* bpf_snprintf(result, NAME_BYTES, format, &first_argument, 8); return 0; */
    const struct bpf_insn code[] = {
        INSTRUCTION(BPF_LDX | BPF_MEM | BPF_DW, .dst_reg = 1, .src_reg = 1),
        INSTRUCTION(BPF_STX | BPF_MEM | BPF_DW, .dst_reg = 10, .src_reg = 1, .off = -8),
        LOAD_MAP_VALUE(1, symbols->result),
        INSTRUCTION(BPF_ALU64 | BPF_MOV, .dst_reg = 2, .imm = NAME_BYTES),
        LOAD_MAP_VALUE(3, constants),
        INSTRUCTION(BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = 4, .src_reg = 10),
        INSTRUCTION(BPF_ALU64 | BPF_ADD, .dst_reg = 4, .imm = -8),
        INSTRUCTION(BPF_ALU64 | BPF_MOV, .dst_reg = 5, .imm = 8),
        INSTRUCTION(BPF_JMP | BPF_CALL, .imm = BPF_FUNC_snprintf),
        INSTRUCTION(BPF_ALU64 | BPF_MOV, .dst_reg = 0, .imm = 0),
        INSTRUCTION(BPF_JMP | BPF_EXIT),
    };
    if (bpf_map_update_elem(constants, &(uint32_t){0}, format, BPF_ANY) == 0 &&
        bpf_map_freeze(constants) == 0)
        symbols->program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "smolder_symbol", "GPL", code,
                                         G_N_ELEMENTS(code), NULL);
}

static bool ask_kernel(KernelSymbols *symbols, uint64_t address, char name[NAME_BYTES]) {
    if (!symbols->tried_loading)
        load_program(symbols);
    symbols->tried_loading = true;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof address);
    /* For an address without a name, the kernel prints the address. */
    return symbols->program >= 0 && bpf_prog_test_run_opts(symbols->program, &run) == 0 &&
           bpf_map_lookup_elem(symbols->result, &(uint32_t){0}, name) == 0 && name[0] &&
           !g_ascii_isdigit(name[0]);
}

uint32_t kernel_symbols_function(KernelSymbols *symbols, FunctionTable *functions, uint64_t address) {
    if (symbols->generation != function_table_generation(functions) ||
        g_hash_table_size(symbols->built_in) + g_hash_table_size(symbols->loaded) > MAX_CACHED_ADDRESSES) {
        symbols->generation = function_table_generation(functions);
        g_hash_table_remove_all(symbols->built_in);
        g_hash_table_remove_all(symbols->loaded);
    }
    gpointer key = GSIZE_TO_POINTER(address), cached;
    if (g_hash_table_lookup_extended(symbols->built_in, key, NULL, &cached))
        return GPOINTER_TO_UINT(cached);
    int64_t now_us = g_get_monotonic_time();
    if (now_us > symbols->loaded_expires_us) {
        symbols->loaded_expires_us = now_us + LOADED_CODE_LIFETIME_US;
        g_hash_table_remove_all(symbols->loaded);
    }
    if (g_hash_table_lookup_extended(symbols->loaded, key, NULL, &cached))
        return GPOINTER_TO_UINT(cached);

    char symbol[NAME_BYTES];
    bool found = ask_kernel(symbols, address, symbol);
    char *module = found ? strchr(symbol, ' ') : NULL; /* As in "ext4_readdir [ext4]". */
    if (module)
        *module = '\0';
    g_autofree char *name = found ? name_readable(symbol, "") : g_strdup(NAME_UNKNOWN);
    uint32_t number = function_table_intern(functions, &(Function){.kind = KIND_KERNEL, .name = name});
    bool is_built_in = found && !module && !g_str_has_prefix(symbol, "bpf_");
    g_hash_table_insert(is_built_in ? symbols->built_in : symbols->loaded, key, GUINT_TO_POINTER(number));
    return number;
}

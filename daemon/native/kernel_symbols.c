/* Asks the kernel for one name at a time, through a BPF program that prints an address with "%ps".
 * Reading /proc/kallsyms would take tens of milliseconds and megabytes, and that file has no sizes: code
 * loaded later would get the name of its neighbour. */
#include "daemon/native/kernel_symbols.h"

#include "daemon/native/names.h"

#include <bpf/bpf.h>
#include <string.h>
#include <symbols.skel.h>

#define MAX_CACHED_ADDRESSES 32768
/* Modules and BPF programs come and go, and others take their addresses. */
#define LOADED_CODE_LIFETIME_US (5 * G_TIME_SPAN_SECOND)

struct KernelSymbols {
    struct symbols_bpf *bpf; /* NULL until the first use. */
    bool tried_loading;
    GHashTable *built_in, *loaded; /* address -> function number */
    int64_t loaded_expires_us;
    uint32_t generation;
};

KernelSymbols *kernel_symbols_new(void) {
    KernelSymbols *symbols = g_new0(KernelSymbols, 1);
    symbols->built_in = g_hash_table_new(NULL, NULL);
    symbols->loaded = g_hash_table_new(NULL, NULL);
    return symbols;
}

void kernel_symbols_free(KernelSymbols *symbols) {
    symbols_bpf__destroy(symbols->bpf);
    g_hash_table_unref(symbols->built_in);
    g_hash_table_unref(symbols->loaded);
    g_free(symbols);
}

/* NULL if the address has no name. */
static char *ask_kernel(KernelSymbols *symbols, uint64_t address) {
    if (!symbols->tried_loading)
        symbols->bpf = symbols_bpf__open_and_load();
    symbols->tried_loading = true;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof address);
    if (!symbols->bpf || bpf_prog_test_run_opts(bpf_program__fd(symbols->bpf->progs.name_address), &run) != 0)
        return NULL;
    /* Without a name, the kernel prints the address. */
    const char *name = symbols->bpf->bss->name;
    return name[0] && !g_ascii_isdigit(name[0]) ? g_strdup(name) : NULL;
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

    g_autofree char *symbol = ask_kernel(symbols, address);
    bool found = symbol;
    char *module = found ? strchr(symbol, ' ') : NULL; /* As in "ext4_readdir [ext4]". */
    if (module)
        *module = '\0';
    g_autofree char *name = found ? name_readable(symbol, "") : g_strdup(NAME_UNKNOWN);
    uint32_t number = function_table_intern(functions, &(Function){.kind = KIND_KERNEL, .name = name});
    bool is_built_in = found && !module && !g_str_has_prefix(symbol, "bpf_");
    g_hash_table_insert(is_built_in ? symbols->built_in : symbols->loaded, key, GUINT_TO_POINTER(number));
    return number;
}

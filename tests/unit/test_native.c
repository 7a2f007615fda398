/* Native names, CFI and DWARF against libdw's reading of them, files that change, and kernel symbols. */
#include "daemon/native/binary_parts.h"
#include "daemon/native/kernel_symbols.h"
#include "daemon/native/names.h"
#include "daemon/native/source.h"
#include "include/cleanup.h"

#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <sys/mman.h>

static void test_names(void) {
    static const char *const cases[][2] = {
        {"list_sort.cold", "list_sort"},
        {"list_sort.lto_priv.0.cold.1", "list_sort"},
        {"scan.isra.0", "scan"},
        {"_TAIL_CALL_CALL.llvm.123", "_TAIL_CALL_CALL"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"__GI___libc_free", "__libc_free"},
        {"_ZN2at6native3addERKNS_6TensorE.constprop.0", "at::native::add"},
        {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<int, std::allocator<int> >::push_back"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.7", "core::fmt::write"},
        {"_ZN32_$LT$a..cold..B$u20$as$u20$C$GT$1f17h0123456789abcdefE", "<a::cold::B as C>::f"},
        {"_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"},
        {"__pyx_pw_6pandas_5_libs_4join_3map_infer", "pandas._libs.join.map_infer"},
        {"__pyx_pf_6pandas_5_libs_4join_4read_csv", "pandas._libs.join.read_csv"},
        {"__pyx_pf_6pandas_5_libs_4join_inner_join", "pandas._libs.join.inner_join"},
        {"__pyx_fuse_1_0__pyx_f_6pandas_4join_5Table_get", "pandas.join.Table.get"},
        {"_ZL29__pyx_f_6uvloop_4loop_4Loop_xv", "uvloop.loop.Loop.x"},
        {"_Z", "_Z"},
        {"", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = name_readable(cases[i][0], "join.cpython-312-x86_64-linux-gnu.so");
        g_assert_cmpstr(name, ==, cases[i][1]);
    }
}

static void test_long_names(void) {
    g_autofree char *filler = g_strnfill(2000, 'i');
    g_autofree char *refused = g_strconcat("_ZN2at6native4loopI", filler, "EEvv", NULL);
    g_autofree char *name = name_readable(refused, "");
    g_assert_cmpstr(name, ==, "at::native::loop<...>");

    /* Each argument repeats the one before it twice. */
    g_autoptr(GString) bomb = g_string_new("_Z1fI1pIiiE");
    for (int level = 1; level < 36; level++)
        g_string_append_printf(bomb, "S0_IS%1$c_S%1$c_E", level < 10 ? '0' + level : 'A' + level - 10);
    g_autofree char *defused = name_readable(g_string_append(bomb, "Evv")->str, "");
    g_assert_cmpstr(defused, ==, "f<...>");
}

static Dl_info c_library(void) {
    Dl_info place;
    g_assert_true(dladdr(dlsym(RTLD_DEFAULT, "getpid"), &place));
    return place;
}

static void assert_same_row(const CfiRow *row, Dwarf_Frame *frame) {
    Dwarf_Op room[3], *operations;
    size_t count;
    g_assert_cmpint(dwarf_frame_cfa(frame, &operations, &count), ==, 0);
    g_assert_true((row->cfa.kind == LOCATION_IS_REGISTER) == (operations[0].atom == DW_OP_bregx));
    if (row->cfa.kind == LOCATION_IS_REGISTER) {
        g_assert_cmpuint(row->cfa.number, ==, operations[0].number);
        g_assert_cmpint(row->cfa.offset, ==, (int32_t)operations[0].number2);
    }
    for (size_t i = 0; i < PRESERVED_RETURN; i++) {
        const Location *location = &row->registers[PRESERVED[i]];
        g_assert_cmpint(dwarf_frame_register(frame, PRESERVED[i], room, &operations, &count), ==, 0);
        g_assert_true((location->kind <= LOCATION_UNDEFINED) == (count == 0));
        if (location->kind == LOCATION_AT_OFFSET)
            g_assert_cmpint(location->offset, ==, count == 2 ? (int32_t)operations[1].number : 0);
    }
}

static void test_rules_agree_with_libdw(void) {
    g_auto(Descriptor) fd = open(c_library().dli_fname, O_RDONLY | O_CLOEXEC);
    g_autoptr(ElfFile) file = elf_file_new(fd);
    g_autoptr(Cfi) ours = cfi_new_eh_frame(file);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *theirs = dwarf_getcfi_elf(elf);
    size_t compared = 0;
    for (uint64_t address = 0; address < elf_file_bytes(file).size; address += 29) {
        g_autofree Dwarf_Frame *frame = NULL;
        CfiRow row;
        bool found = cfi_find(ours, address, &(CfiFunction){0}, &row);
        g_assert_true(found == (dwarf_cfi_addrframe(theirs, address, &frame) == 0));
        if (found)
            assert_same_row(&row, frame);
        compared += found;
    }
    g_assert_cmpuint(compared, >, 10000);
    dwarf_cfi_end(theirs);
    elf_end(elf);
}

/* The chain of functions at an address, innermost first. */
static size_t functions_at(Dwarf_Die *unit, uint64_t address, Dwarf_Die *functions) {
    g_autofree Dwarf_Die *innermost = NULL, *scopes = NULL;
    int depth = dwarf_getscopes(unit, address, &innermost) > 0 ? dwarf_getscopes_die(innermost, &scopes) : 0;
    size_t count = 0;
    for (int i = 0; i < depth; i++)
        if (dwarf_tag(&scopes[i]) == DW_TAG_subprogram || dwarf_tag(&scopes[i]) == DW_TAG_inlined_subroutine)
            functions[count++] = scopes[i];
    return count;
}

/* Returns how many functions were compared. */
static size_t assert_same_places(Source *source, Dwarf_Die *unit, uint64_t address) {
    Dwarf_Die functions[MAX_INLINE_DEPTH];
    size_t count = functions_at(unit, address, functions);
    if (count == 0)
        return 0;
    Place places[MAX_INLINE_DEPTH];
    g_assert_cmpuint(source_find(source, address, places, MAX_INLINE_DEPTH), ==, count);
    for (size_t i = 0; i < count; i++) {
        int first_line = 0;
        dwarf_decl_line(&functions[i], &first_line);
        g_assert_cmpstr(places[count - 1 - i].symbol, ==, dwarf_diename(&functions[i]));
        g_assert_cmpint(places[count - 1 - i].first_line, ==, first_line);
    }
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int line = 0;
    dwarf_lineno(row, &line);
    g_autofree char *file = g_path_get_basename(dwarf_linesrc(row, NULL, NULL) ?: "");
    const Place *innermost = &places[count - 1];
    if (innermost->file)
        g_assert_cmpint(innermost->line, ==, g_str_has_suffix(innermost->file, file) ? line : 0);
    places_clear(places, count);
    return count;
}

static void test_places_agree_with_libdw(void) {
    g_auto(Descriptor) fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    g_autoptr(ElfFile) file = elf_file_new(fd);
    Source *source = source_new(file, &(Origin){0});
    if (!elf_file_named_contents(file, ".debug_info").size) {
        g_test_skip("this test was built without -g");
        return;
    }
    Dwarf *theirs = dwarf_begin(fd, DWARF_C_READ);
    size_t compared = 0;
    Dwarf_Die unit;
    for (Dwarf_CU *next = NULL; dwarf_get_units(theirs, next, &next, NULL, NULL, &unit, NULL) == 0;) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;)
            for (uint64_t address = end - 1; start && address - start < end - start; address -= 61)
                compared += assert_same_places(source, &unit, address);
        source_rest(source, true);
        source_rest(source, true);
        g_assert_cmpuint(source_bytes(source), ==, 0);
    }
    g_assert_cmpuint(compared, >, 500);
    dwarf_end(theirs);
    source_free(source);
}

static const char *name_at(Binary *binary, FunctionTable *functions, uint64_t address) {
    Description description;
    binary_describe(binary, address, &(CfiFunction){0}, functions, &description);
    return function_table_get(functions, description.frames[0].function)->name;
}

static void test_file_changes(gconstpointer keeps_bytes) {
    Dl_info place = c_library();
    g_autoptr(GMappedFile) original = g_mapped_file_new(place.dli_fname, FALSE, NULL);
    off_t size = (off_t)g_mapped_file_get_length(original);
    g_auto(Descriptor) copy = memfd_create("copy", MFD_CLOEXEC);
    g_assert_cmpint(write(copy, g_mapped_file_get_contents(original), size), ==, size);
    g_autoptr(Binary) binary = binary_new(dup(copy), "/nowhere/libc.so.6", getpid());
    g_autoptr(FunctionTable) functions = function_table_new();
    uint64_t address = (char *)place.dli_saddr - (char *)place.dli_fbase;
    g_assert_cmpstr(name_at(binary, functions, address), ==, "getpid");

    g_assert_cmpint(ftruncate(copy, (off_t)GPOINTER_TO_SIZE(keeps_bytes)), ==, 0);
    if (!keeps_bytes) /* As `cp` does it. */
        g_assert_cmpint(ftruncate(copy, size), ==, 0);
    g_assert_false(binary_find_rules(binary, address, &(CfiFunction){0}, &(CfiRow){0}));
    g_assert_cmpstr(name_at(binary, functions, address), ==, NAME_UNKNOWN);
}

static void test_kernel_symbols(void) {
    g_autoptr(FILE) list = fopen("/proc/kallsyms", "re");
    g_autoptr(KernelSymbols) symbols = kernel_symbols_new();
    g_autoptr(FunctionTable) functions = function_table_new();
    uint32_t unknown = kernel_symbols_function(symbols, functions, 0x1234);
    g_assert_cmpstr(function_table_get(functions, unknown)->name, ==, NAME_UNKNOWN);
    uint64_t address = 0;
    for (char line[1024]; list && !address && fgets(line, sizeof line, list);)
        if (g_str_has_suffix(line, " T vfs_read\n"))
            address = g_ascii_strtoull(line, NULL, 16);
    if (!address || libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL) != 1) {
        g_test_skip("kernel names need root and BPF");
        return;
    }
    for (int round = 0; round < 2; round++) {
        uint32_t number = kernel_symbols_function(symbols, functions, address + 8);
        g_assert_cmpstr(function_table_get(functions, number)->name, ==, "vfs_read");
        function_table_clear(functions);
    }
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/native/names", test_names);
    g_test_add_func("/native/long-names", test_long_names);
    g_test_add_func("/native/rules-agree-with-libdw", test_rules_agree_with_libdw);
    g_test_add_func("/native/places-agree-with-libdw", test_places_agree_with_libdw);
    g_test_add_data_func("/native/file-rewritten", NULL, test_file_changes);
    g_test_add_data_func("/native/file-truncated", GSIZE_TO_POINTER(4096), test_file_changes);
    g_test_add_func("/native/kernel-symbols", test_kernel_symbols);
    return g_test_run();
}

/* DWARF that would cost libdw gigabytes, or hours. */
#include "daemon/native/architecture.h"
#include "daemon/native/binary_parts.h"
#include "daemon/native/source.h"
#include "include/cleanup.h"

#include <dwarf.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <zlib.h>

#define ADDRESS 0x1000
#define CONTENTS_OFFSET 4096
#define CODE_BYTES "\0\x10\0\0\0\0\0\0\x10" /* Sixteen, from ADDRESS. */
#define APPEND(string, literal) g_string_append_len(string, literal, sizeof(literal) - 1)
#define NAME "work"

typedef struct {
    size_t idle_abbreviations, empty_units; /* Come first. */
    size_t attributes;                      /* Of each member and variable. They take no room. */
    size_t members, variables;              /* Come before the function: in a structure, and beside it. */
    GString *packed_strings;
} Recipe;

static GString *make_abbreviations(Recipe recipe) {
    GString *table = g_string_new(NULL);
    for (size_t i = 0; i < recipe.idle_abbreviations; i++) {
        const uint8_t idle[] = {i | 0x80, i >> 7 | 0x80, (i >> 14) + 1, DW_TAG_member, false, 0, 0};
        g_string_append_len(table, (const char *)idle, sizeof idle);
    }
    /* clang-format off */
    const char known[] = {
        1, DW_TAG_compile_unit, true, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data1, 0, 0,
        2, DW_TAG_subprogram, false, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data1,
            DW_AT_name, DW_FORM_strp, 0, 0,
        3, DW_TAG_structure_type, true, 0, 0,
        4, DW_TAG_variable, false};
    /* clang-format on */
    g_string_append_len(table, known, sizeof known);
    for (size_t i = 0; i < recipe.attributes; i++)
        g_string_append_len(table, (const char[]){DW_AT_external, DW_FORM_flag_present}, 2);
    return APPEND(table, "\0\0\0");
}

static void append_entries(GString *units, size_t count) {
    while (count--)
        g_string_append_c(units, 4);
}

static GString *make_units(Recipe recipe) {
    GString *units = g_string_new(NULL);
    for (size_t i = 0; i < recipe.empty_units; i++)
        APPEND(units, "\x09\0\0\0\4\0\0\0\0\0\x08\3\0");
    size_t start = units->len;
    APPEND(units, "size\4\0\0\0\0\0\x08\1" CODE_BYTES "\3");
    append_entries(units, recipe.members);
    APPEND(units, "\0");
    append_entries(units, recipe.variables);
    APPEND(units, "\2" CODE_BYTES "\0\0\0\0\0");
    memcpy(units->str + start, &(uint32_t){units->len - start - sizeof(uint32_t)}, sizeof(uint32_t));
    return units;
}

static int make_file(Recipe recipe) {
    g_autoptr(GString) names = g_string_new_len("", 1), strings = g_string_new_len(NAME, sizeof NAME),
                       units = make_units(recipe), abbreviations = make_abbreviations(recipe);
    const char *titles[] = {recipe.packed_strings ? ".zdebug_str" : ".debug_str", ".debug_info",
                            ".debug_abbrev", ".shstrtab"};
    const GString *contents[] = {recipe.packed_strings ?: strings, units, abbreviations, names};
    struct {
        Elf64_Ehdr header;
        Elf64_Shdr sections[1 + G_N_ELEMENTS(titles)];
    } start = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = ELF_MACHINE,
                   .e_version = EV_CURRENT,
                   .e_shoff = sizeof(Elf64_Ehdr),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 1 + G_N_ELEMENTS(titles),
                   .e_shstrndx = G_N_ELEMENTS(titles)}};
    int fd = memfd_create("costly", MFD_CLOEXEC);
    for (size_t i = 0, offset = CONTENTS_OFFSET; i < G_N_ELEMENTS(titles); offset += contents[i++]->len) {
        Elf64_Shdr *section = &start.sections[1 + i];
        *section = (Elf64_Shdr){.sh_name = names->len,
                                .sh_type = contents[i] == names ? SHT_STRTAB : SHT_PROGBITS,
                                .sh_offset = offset};
        g_string_append_len(names, titles[i], (gssize)strlen(titles[i]) + 1);
        section->sh_size = contents[i]->len;
        g_assert_cmpint(pwrite(fd, contents[i]->str, section->sh_size, (off_t)offset), ==, section->sh_size);
    }
    g_assert_cmpint(pwrite(fd, &start, sizeof start, 0), ==, sizeof start);
    return fd;
}

/* Whatever becomes of the DWARF, the rest of the file stays in use. */
static bool is_found(Recipe recipe) {
    g_auto(Descriptor) fd = make_file(recipe);
    g_autoptr(ElfFile) file = elf_file_new(fd);
    Source *source = source_new(file, &(Origin){0});
    Place place = {0};
    size_t count = source ? source_find(source, ADDRESS, &place, 1) : 0;
    bool is_named = g_strcmp0(place.symbol, NAME) == 0;
    g_assert_true(is_named || !place.symbol);
    g_assert_false(elf_file_is_damaged(file));
    places_clear(&place, count);
    g_clear_pointer(&source, source_free);
    return is_named;
}

/* libdw would inflate the old GNU kind in memory, up to a thousandfold. */
static void test_compressed_by_name(void) {
    static const char PLAIN[256] = NAME;
    uint8_t packed[sizeof PLAIN];
    uLongf packed_bytes = sizeof packed;
    g_assert_cmpint(compress(packed, &packed_bytes, (const uint8_t *)PLAIN, sizeof PLAIN), ==, Z_OK);
    g_autoptr(GString) strings = g_string_new("ZLIB");
    g_string_append_len(strings, (const char *)&(uint64_t){GUINT64_TO_BE(sizeof PLAIN)}, sizeof(uint64_t));
    g_string_append_len(strings, (const char *)packed, (gssize)packed_bytes);
    g_assert_false(is_found((Recipe){.packed_strings = strings}));
}

static const Recipe ENDLESS = {.members = 1 << 20, .attributes = 1 << 20};

static void test_endless_step(void) {
    g_assert_true(is_found((Recipe){.members = 10, .attributes = 10}));
    g_assert_false(is_found(ENDLESS));
}

/* libdw keeps a copy of the table for each unit. */
static void test_one_table_for_many_units(void) {
    g_assert_true(is_found((Recipe){.empty_units = 10, .idle_abbreviations = 10}));
    g_assert_false(is_found((Recipe){.empty_units = 10000, .idle_abbreviations = 1 << 20}));
    struct rusage usage;
    g_assert_cmpint(getrusage(RUSAGE_SELF, &usage), ==, 0);
    g_assert_cmpint(usage.ru_maxrss, <, 512 << 10);
}

static void test_size_limits(void) {
    g_assert_true(is_found((Recipe){.empty_units = 16383}));
    g_assert_false(is_found((Recipe){.empty_units = 16384}));
    g_assert_true(is_found((Recipe){.variables = 262000}));
    g_assert_false(is_found((Recipe){.variables = 262144}));
}

static bool is_named_for(Recipe recipe, uint32_t account, Deadline *deadline) {
    g_autoptr(FunctionTable) functions = function_table_new();
    g_autoptr(Binary) binary = binary_new(make_file(recipe), "costly.so", getpid());
    binary_set_owner(binary, account, account, deadline);
    Description description;
    binary_describe(binary, ADDRESS, &(CfiFunction){0}, functions, &description);
    return g_str_equal(function_table_get(functions, description.frames[0].function)->name, NAME);
}

static void test_ration(void) {
    Deadline *deadline = deadline_new();
    g_assert_true(is_named_for((Recipe){0}, 1000, deadline));
    for (size_t files = 0; is_named_for((Recipe){0}, 1000, deadline); files++) {
        g_assert_cmpuint(files, <, 100);
        g_assert_false(is_named_for(ENDLESS, 1000, deadline));
    }
    g_assert_true(is_named_for((Recipe){0}, 1001, deadline));
    deadline_free(deadline);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/costly-dwarf/compressed-by-name", test_compressed_by_name);
    g_test_add_func("/costly-dwarf/endless-step", test_endless_step);
    g_test_add_func("/costly-dwarf/one-table-for-many-units", test_one_table_for_many_units);
    g_test_add_func("/costly-dwarf/size-limits", test_size_limits);
    g_test_add_func("/costly-dwarf/ration", test_ration);
    return g_test_run();
}

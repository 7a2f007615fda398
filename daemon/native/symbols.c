/* An index of symbol numbers by address bucket, three or four bytes a function; the table stays in the file.
 */
#include "daemon/native/symbols.h"

#include "daemon/native/architecture.h"

#define MAX_SYMBOLS (4 << 20)
#define MAX_STEPS_PER_SEARCH 16384
#define MAX_RELOCATIONS_PER_SEARCH (1 << 17)
#define SYMBOLS_PER_BUCKET 8

struct Symbols {
    Bytes table, names;
    uint64_t lowest;
    unsigned shift;
    size_t bucket_count;
    uint32_t *bucket_starts; /* Into `numbers`; one more than there are buckets. */
    uint16_t *numbers;
    uint8_t *high_numbers; /* Their upper bits, in a table so large as to have any. */
};

G_STATIC_ASSERT(MAX_SYMBOLS <= 1 << 24);

static void set_number(Symbols *symbols, size_t position, uint32_t number) {
    symbols->numbers[position] = number;
    if (symbols->high_numbers)
        symbols->high_numbers[position] = number >> 16;
}

static uint32_t number_at(const Symbols *symbols, size_t position) {
    return symbols->numbers[position] | (symbols->high_numbers ? symbols->high_numbers[position] << 16 : 0);
}

static bool read_symbol(Bytes table, size_t number, Elf64_Sym *symbol) {
    return bytes_copy(table, number * sizeof *symbol, symbol, sizeof *symbol);
}

/* Assembly often gives its functions no type. Local ones without a size are mere labels. */
static bool read_function(const Symbols *symbols, size_t number, Elf64_Sym *symbol) {
    if (!read_symbol(symbols->table, number, symbol) || symbol->st_shndx == SHN_UNDEF ||
        symbol->st_shndx == SHN_ABS)
        return false;
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ||
           (ELF64_ST_TYPE(symbol->st_info) == STT_NOTYPE &&
            (symbol->st_size || ELF64_ST_BIND(symbol->st_info) != STB_LOCAL));
}

/* bucket_count if the symbol has no place in the index. */
static size_t bucket_of(const Symbols *symbols, size_t number) {
    Elf64_Sym symbol;
    if (!read_function(symbols, number, &symbol))
        return symbols->bucket_count;
    return MIN((symbol.st_value - symbols->lowest) >> symbols->shift, symbols->bucket_count);
}

static void size_buckets(Symbols *symbols, const ElfFile *file, size_t count) {
    uint64_t highest = 0;
    symbols->lowest = UINT64_MAX;
    Elf64_Shdr section;
    for (size_t i = 0; elf_file_section(file, i, &section); i++)
        if (section.sh_flags & SHF_EXECINSTR) {
            symbols->lowest = MIN(symbols->lowest, section.sh_addr);
            highest = MAX(highest, section.sh_addr + section.sh_size);
        }
    uint64_t span = highest - symbols->lowest;
    while (span >> symbols->shift > count / SYMBOLS_PER_BUCKET + 1)
        symbols->shift++;
    symbols->bucket_count = (span >> symbols->shift) + 1;
}

Symbols *symbols_new(const ElfFile *file, const char *section_name) {
    Elf64_Shdr section;
    if (!elf_file_find_section(file, section_name, &section))
        return NULL;
    Symbols symbols = {.table = elf_file_contents(file, &section),
                       .names = elf_file_linked_contents(file, &section)};
    size_t count = symbols.table.size / sizeof(Elf64_Sym);
    if (count == 0 || count > MAX_SYMBOLS)
        return NULL;
    size_buckets(&symbols, file, count);

    /* A counting sort: first each bucket's end, which filling it backwards turns into its start. */
    uint32_t *starts = symbols.bucket_starts = g_new0(uint32_t, symbols.bucket_count + 1);
    for (size_t number = 0; number < count; number++)
        starts[bucket_of(&symbols, number)]++;
    starts[symbols.bucket_count] = 0;
    for (size_t bucket = 1; bucket <= symbols.bucket_count; bucket++)
        starts[bucket] += starts[bucket - 1];
    symbols.numbers = g_new0(uint16_t, starts[symbols.bucket_count]);
    if (count > UINT16_MAX)
        symbols.high_numbers = g_new0(uint8_t, starts[symbols.bucket_count]);
    for (size_t number = 0; number < count; number++) {
        size_t bucket = bucket_of(&symbols, number);
        if (bucket < symbols.bucket_count && starts[bucket] > 0) /* The file may have changed meanwhile. */
            set_number(&symbols, --starts[bucket], number);
    }
    return g_memdup2(&symbols, sizeof symbols);
}

void symbols_free(Symbols *symbols) {
    g_free(symbols->bucket_starts);
    g_free(symbols->numbers);
    g_free(symbols->high_numbers);
    g_free(symbols);
}

/* Lower is better: `write` before `__write`, an exported name before a local one, then the shorter. */
static size_t awkwardness(const Symbols *symbols, const Elf64_Sym *symbol) {
    g_autofree char *name = bytes_string(symbols->names, symbol->st_name, 255);
    bool is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    bool is_obsolete = strchr(name, '@') && !strstr(name, "@@");
    return strspn(name, "_") << 10 | is_local << 9 | is_obsolete << 8 | strcspn(name, "@");
}

static bool is_better(const Symbols *symbols, const Elf64_Sym *one, const Elf64_Sym *other) {
    if (!one->st_size != !other->st_size)
        return one->st_size;
    if (one->st_value != other->st_value)
        return one->st_value > other->st_value;
    return awkwardness(symbols, one) < awkwardness(symbols, other);
}

bool symbols_find(const Symbols *symbols, uint64_t address, uint64_t function_start, Symbol *symbol) {
    size_t bucket = (address - symbols->lowest) >> symbols->shift;
    if (bucket >= symbols->bucket_count)
        return false;
    Elf64_Sym best = {0}, candidate;
    /* Goes back until it has been through a bucket in which some function starts before the address. */
    size_t stop = 0, position = symbols->bucket_starts[bucket + 1];
    for (size_t step = 0; position > stop && step < MAX_STEPS_PER_SEARCH; step++) {
        if (!read_function(symbols, number_at(symbols, --position), &candidate) ||
            candidate.st_value > address)
            continue;
        if (candidate.st_size)
            stop =
                symbols->bucket_starts[MIN((candidate.st_value - symbols->lowest) >> symbols->shift, bucket)];
        bool holds = candidate.st_size ? address - candidate.st_value < candidate.st_size
                                       : candidate.st_value == function_start;
        if (holds && (!best.st_name || is_better(symbols, &candidate, &best)))
            best = candidate;
    }
    if (best.st_name)
        *symbol = (Symbol){best.st_value, bytes_string(symbols->names, best.st_name, MAX_SYMBOL_BYTES)};
    return best.st_name;
}

static char *relocated_name(const ElfFile *file, const char *section_name, uint64_t slot) {
    Elf64_Shdr section, table;
    if (!elf_file_find_section(file, section_name, &section) ||
        !elf_file_section(file, section.sh_link, &table))
        return NULL;
    Bytes relocations = elf_file_contents(file, &section);
    Elf64_Rela relocation;
    Elf64_Sym symbol;
    /* From the end: linkers put the relative relocations, which are most, first. */
    for (size_t i = 1;
         i <= MAX_RELOCATIONS_PER_SEARCH &&
         bytes_copy(relocations, relocations.size - i * sizeof relocation, &relocation, sizeof relocation);
         i++)
        if (relocation.r_offset == slot &&
            read_symbol(elf_file_contents(file, &table), ELF64_R_SYM(relocation.r_info), &symbol) &&
            symbol.st_name)
            return bytes_string(elf_file_linked_contents(file, &table), symbol.st_name, MAX_SYMBOL_BYTES);
    return NULL;
}

bool symbols_find_stub(const ElfFile *file, uint64_t address, Symbol *symbol) {
    Elf64_Shdr section;
    for (size_t i = 0; elf_file_section(file, i, &section); i++) {
        if (!(section.sh_flags & SHF_EXECINSTR) || address - section.sh_addr >= section.sh_size)
            continue;
        bool is_bound_early = elf_file_section_is(file, &section, ".plt.got");
        if (!is_bound_early && !elf_file_section_is(file, &section, ".plt") &&
            !elf_file_section_is(file, &section, ".plt.sec"))
            return false;
        uint64_t stub_bytes = is_bound_early && section.sh_entsize != 16 ? 8 : 16;
        uint64_t start = address - (address - section.sh_addr) % stub_bytes;
        uint64_t slot = code_stub_slot(elf_file_at(file, start), start);
        char *name = slot ? relocated_name(file, is_bound_early ? ".rela.dyn" : ".rela.plt", slot) : NULL;
        if (name)
            *symbol = (Symbol){start, name};
        return name;
    }
    return false;
}

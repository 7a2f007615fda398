/* Recognises a Python interpreter from its ELF file. */
#include "daemon/python/python.h"

#include "daemon/python/machine_code.h"

#include <glib.h>
#include <string.h>

typedef enum {
    GET_INTERPRETERS,
    RUNTIME,
    VERSION,
    EVAL,
    OLD_EVAL,
    CURRENT_THREAD,
    CODE_TYPE,
    PYTHON_2_STRING,
    TRACED_REFERENCES,
    PYPY,
    /* Local symbols, which stripping removes. */
    INTERPRETERS,
    CODE_COUNTER,
    SYMBOL_COUNT,
} SymbolName;

static const char *const SYMBOL_NAMES[SYMBOL_COUNT] = {
    [GET_INTERPRETERS] = "PyInterpreterState_Head",
    [RUNTIME] = "_PyRuntime",
    [VERSION] = "Py_Version",
    [EVAL] = "_PyEval_EvalFrameDefault",
    [OLD_EVAL] = "PyEval_EvalFrameEx",
    [CURRENT_THREAD] = "_PyThreadState_Current",
    [CODE_TYPE] = "PyCode_Type",
    [PYTHON_2_STRING] = "PyString_FromString",
    [TRACED_REFERENCES] = "_Py_PrintReferenceAddresses",
    [PYPY] = "pypy_setup_home",
    [INTERPRETERS] = "interp_head",
    [CODE_COUNTER] = "_Py_next_func_version",
};

#define DEBUG_COOKIE "xdebugpy"
#define FINAL_RELEASE 0xf
/* 3.7.4 moved the GIL and the collector inside _PyRuntime. This is its size since then, on x86-64. */
#define RUNTIME_BYTES_OF_3_7_4 1520

typedef struct {
    const ElfFile *elf;
    Elf64_Sym symbols[SYMBOL_COUNT];
    Region runtime;
    uint16_t version;
    bool is_final;
} Inspection;

#define refuse(python, ...) (g_snprintf((python)->problem, sizeof(python)->problem, __VA_ARGS__), false)

static uint64_t address_of(const Inspection *inspection, SymbolName name) {
    return inspection->symbols[name].st_value;
}

static bool has_debug_table(const Inspection *inspection) {
    return inspection->runtime.data &&
           inspection->runtime.bytes >= (DEBUG_FREE_THREADED + 1) * sizeof(uint64_t) &&
           memcmp(inspection->runtime.data, DEBUG_COOKIE, strlen(DEBUG_COOKIE)) == 0;
}

/* The number after `prefix` in a constant string that goes on with one of `endings` or ends; else -1. */
static int number_after(Region constants, const char *prefix, const char *endings) {
    if (!constants.data)
        return -1;
    const char *at = (const char *)constants.data, *end = at + constants.bytes;
    while ((at = memmem(at, end - at, prefix, strlen(prefix)))) {
        const char *digits = at += strlen(prefix);
        int number = 0;
        while (at < end && at < digits + 2 && g_ascii_isdigit(*at))
            number = 10 * number + *at++ - '0';
        if (at > digits && at < end && strchr(endings, *at))
            return number;
    }
    return -1;
}

/* Up to 3.10 the version is only in strings: the tag of extension modules, and the version's own. */
static void find_version_in_strings(Inspection *inspection, Python *python) {
    Region constants = image_section(inspection->elf, ".rodata");
    int major = address_of(inspection, PYTHON_2_STRING) ? 2 : 3;
    int minor = major == 2 ? 7 : number_after(constants, "cpython-3", "-dm");
    g_autofree char *series = g_strdup_printf("%d.%d.", major, minor);
    int patch = number_after(constants, series, "+r");
    if (minor < 0 || (major == 2 && patch < 0))
        return;
    inspection->version = PYTHON_VERSION(major, minor);
    inspection->is_final = true;
    g_snprintf(python->version, sizeof python->version, "%s%d", series, patch);
    if (patch < 0)
        python->version[strlen(series) - 1] = '\0';
}

static void find_version(Inspection *inspection, Python *python) {
    Region constant = address_of(inspection, VERSION)
                          ? image_at(inspection->elf, address_of(inspection, VERSION))
                          : (Region){0};
    bool free_threaded = false;
    uint32_t hex;
    if (has_debug_table(inspection)) {
        hex = FIELD(u32, inspection->runtime.data, DEBUG_VERSION * sizeof(uint64_t));
        free_threaded = FIELD(u64, inspection->runtime.data, DEBUG_FREE_THREADED * sizeof(uint64_t));
    } else if (constant.bytes >= sizeof hex) {
        hex = FIELD(u32, constant.data, 0);
    } else {
        find_version_in_strings(inspection, python);
        return;
    }
    inspection->version = hex >> 16;
    inspection->is_final = (hex >> 4 & 0xf) == FINAL_RELEASE;
    g_snprintf(python->version, sizeof python->version, "%u.%u.%u%s", hex >> 24, hex >> 16 & 0xff,
               hex >> 8 & 0xff, free_threaded ? "t" : "");
}

static bool find_layout(const Inspection *inspection, Python *python, RuntimeOffsets *runtime) {
    struct python_layout *layout = &python->interpreter.layout;
    if (!inspection->version)
        return refuse(python, "the version of this CPython cannot be told from its file");
    if (inspection->version > NEWEST_KNOWN_VERSION)
        return refuse(python, "CPython %s is newer than this Smolder knows: upgrade Smolder",
                      python->version);
    if (!inspection->is_final)
        return refuse(python, "this is a pre-release of CPython %s, whose layout may differ",
                      python->version);
    if (inspection->version >= PYTHON_VERSION(3, 13))
        return (has_debug_table(inspection) &&
                layout_from_table(inspection->version, inspection->runtime.data, inspection->runtime.bytes,
                                  &python->debug_offsets, layout, runtime)) ||
               refuse(python, "this CPython %s has no usable table of offsets", python->version);
    if (address_of(inspection, TRACED_REFERENCES))
        return refuse(python, "this CPython was built with Py_TRACE_REFS, which moves every field");
    return layout_of_version(inspection->version, layout, runtime) ||
           refuse(python, "CPython %s is not supported: 2.7 and 3.6 to 3.15 are", python->version);
}

/* Without it the walker reads each code object at each sample, which is slower and just as right. */
static void find_code_counter(const Inspection *inspection, struct interpreter *interpreter) {
    CodeCounter counter = {.address = address_of(inspection, CODE_COUNTER)};
    if (!counter.address && elf_file_header(inspection->elf)->e_machine == EM_X86_64 &&
        interpreter->layout.code_version && !interpreter->layout.interpreter_code_counter)
        counter = machine_code_code_counter(image_section(inspection->elf, ".text"),
                                            interpreter->layout.code_version);
    if (inspection->version == PYTHON_VERSION(3, 12))
        interpreter->variables.code_counter = counter.address;
    else if (inspection->version == PYTHON_VERSION(3, 13) && counter.interpreter_offset <= UINT16_MAX)
        interpreter->layout.interpreter_code_counter = counter.interpreter_offset;
}

static bool find_variables(const Inspection *inspection, const RuntimeOffsets *offsets, Python *python) {
    struct python_variables *variables = &python->interpreter.variables;
    uint64_t runtime = inspection->runtime.address;
    if (inspection->version < PYTHON_VERSION(3, 7)) {
        Region getter = image_at(inspection->elf, address_of(inspection, GET_INTERPRETERS));
        variables->interpreters =
            address_of(inspection, INTERPRETERS)
                ?: machine_code_returned_variable(getter, elf_file_header(inspection->elf)->e_machine);
        variables->gil_holder = address_of(inspection, CURRENT_THREAD);
    } else if (runtime) {
        variables->interpreters = runtime + offsets->interpreters;
        if (inspection->version > PYTHON_VERSION(3, 7) ||
            inspection->symbols[RUNTIME].st_size >= RUNTIME_BYTES_OF_3_7_4) {
            variables->gil_holder = offsets->gil_holder ? runtime + offsets->gil_holder : 0;
            variables->collecting = offsets->collecting ? runtime + offsets->collecting : 0;
        }
    }
    variables->code_type = address_of(inspection, CODE_TYPE);
    find_code_counter(inspection, &python->interpreter);
    return variables->interpreters ||
           refuse(python, "this CPython %s hides its list of interpreters", python->version);
}

static bool inspect(Inspection *inspection, Python *python) {
    if (address_of(inspection, PYPY))
        return refuse(python, "PyPy is not CPython");
    find_version(inspection, python);
    RuntimeOffsets runtime;
    return find_layout(inspection, python, &runtime) && find_variables(inspection, &runtime, python);
}

bool python_recognise(const ElfFile *elf, Python *python) {
    Inspection inspection = {.elf = elf};
    if (!elf)
        return false;
    inspection.runtime = image_section(elf, ".PyRuntime");
    bool is_dynamic = image_find_symbols(elf, SHT_DYNSYM, SYMBOL_NAMES, inspection.symbols, SYMBOL_COUNT);
    /* The full table is large, so it is read only where it may matter. */
    if (!is_dynamic || inspection.runtime.data || address_of(&inspection, GET_INTERPRETERS))
        (void)image_find_symbols(elf, SHT_SYMTAB, SYMBOL_NAMES, inspection.symbols, SYMBOL_COUNT);
    if (!inspection.runtime.data && !address_of(&inspection, GET_INTERPRETERS) &&
        !address_of(&inspection, PYPY))
        return false;
    if (!inspection.runtime.data)
        inspection.runtime.address = address_of(&inspection, RUNTIME);

    *python = (Python){.eval_address = address_of(&inspection, EVAL) ?: address_of(&inspection, OLD_EVAL)};
    if (!inspect(&inspection, python))
        python->interpreter = (struct interpreter){0};
    python->interpreter.text_shift = image_text_shift(elf, python->eval_address);
    return true;
}

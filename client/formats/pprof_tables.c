/* Reads pprof's strings, mappings, functions and locations, which may come in any order. */
#include "client/formats/pprof_tables.h"

#include "client/formats/input.h"
#include "client/views/names.h"
#include "include/text.h"

#include <inttypes.h>

bool pprof_check_end(Wire wire, GError **error) {
    return wire.at == wire.end ||
           fail(error, ERROR_FAILED, "it is neither folded text in UTF-8 nor a whole pprof profile");
}

bool pprof_numbers(Wire message, Numbers *numbers, GError **error) {
    *numbers = (Numbers){0};
    for (WireField field; wire_field(&message, &field);)
        if (field.number < FIELD_COUNT)
            numbers->of[field.number] = field.value;
    return pprof_check_end(message, error);
}

const char *pprof_string(const PprofTables *tables, uint64_t number, GError **error) {
    if (number < tables->strings->len)
        return g_array_index(tables->strings, const char *, number);
    g_set_error(error, SMOLDER_ERROR, ERROR_FAILED, "it refers to string %" PRIu64 ", which it does not hold",
                number);
    return NULL;
}

static int compare_ids(const void *one, const void *other) {
    return COMPARE(((const TableEntry *)one)->id, ((const TableEntry *)other)->id);
}

const TableEntry *pprof_search(const PprofTable *table, uint64_t id, GError **error) {
    guint position;
    if (g_array_binary_search(table->entries, &(TableEntry){.id = id}, compare_ids, &position))
        return &g_array_index(table->entries, TableEntry, position);
    g_set_error(error, SMOLDER_ERROR, ERROR_FAILED, "it refers to %s %" PRIu64 ", which it does not hold",
                table->name, id);
    return NULL;
}

static bool append_within_limit(GArray *array, const void *element, GError **error) {
    if (array->len >= MAX_ENTRIES)
        return fail(error, ERROR_LIMIT, "one of its tables has more than the limit of %d entries",
                    MAX_ENTRIES);
    g_array_append_vals(array, element, 1);
    return true;
}

static bool add_entry(PprofTable *table, Wire message, GError **error) {
    Numbers numbers;
    return pprof_numbers(message, &numbers, error) &&
           append_within_limit(table->entries, &(TableEntry){.id = numbers.of[ENTRY_ID], .message = message},
                               error);
}

static bool sort_entries(PprofTable *table, GError **error) {
    g_array_sort(table->entries, compare_ids);
    uint64_t last = 0;
    for (guint i = 0; i < table->entries->len; i++) {
        uint64_t id = g_array_index(table->entries, TableEntry, i).id;
        if (id == last)
            return fail(error, ERROR_FAILED, "the %s ID %" PRIu64 " is zero or used twice", table->name, id);
        last = id;
    }
    return true;
}

static bool add_string(PprofTables *tables, Wire bytes, GError **error) {
    if (bytes.end - bytes.at > MAX_LABEL_BYTES)
        return fail(error, ERROR_LIMIT, "a string is longer than the limit of %d bytes", MAX_LABEL_BYTES);
    g_autofree char *text = text_printable((const char *)bytes.at, bytes.end - bytes.at);
    const char *string = profile_add_string(tables->profile, text);
    return append_within_limit(tables->strings, (const void *)&string, error);
}

static bool add_field(PprofTables *tables, const WireField *field, GError **error) {
    switch (field->number) {
    case PROFILE_SAMPLE_TYPE:
        return append_within_limit(tables->sample_types, &field->bytes, error);
    case PROFILE_COMMENT:
        return append_within_limit(tables->comments, &field->bytes, error);
    case PROFILE_MAPPING:
        return add_entry(&tables->mappings, field->bytes, error);
    case PROFILE_FUNCTION:
        return add_entry(&tables->functions, field->bytes, error);
    case PROFILE_LOCATION:
        return add_entry(&tables->locations, field->bytes, error);
    case PROFILE_STRING:
        return add_string(tables, field->bytes, error);
    case PROFILE_PERIOD_TYPE:
        tables->period_type = field->bytes;
        return true;
    default:
        if (field->number < FIELD_COUNT)
            tables->numbers.of[field->number] = field->value;
        return true;
    }
}

static bool entry_numbers(const PprofTable *table, uint64_t id, Numbers *numbers, GError **error) {
    const TableEntry *entry = pprof_entry(table, id, error);
    return entry && pprof_numbers(entry->message, numbers, error);
}

static void set_kind_and_object(Function *function, const char *mapping) {
    for (function->kind = 0; *mapping == '[' && function->kind < KIND_COUNT; function->kind++) {
        char prefix[32];
        int length = g_snprintf(prefix, sizeof prefix, KIND_PREFIX_FORMAT, KIND_NAMES[function->kind]);
        if (g_str_has_prefix(mapping, prefix) && (!mapping[length] || mapping[length] == '/')) {
            function->object = mapping + length + (mapping[length] == '/');
            return;
        }
    }
    const char *slash = strrchr(mapping, '/');
    function->object = slash ? slash + 1 : mapping;
    function->kind = guess_kind(function);
    if (function->kind == KIND_PYTHON)
        function->object = "";
}

static uint32_t line_number(uint64_t number) {
    return number <= UINT32_MAX ? (uint32_t)number : 0;
}

static bool add_frame(PprofTables *tables, Function function, const char *mapping, uint64_t line,
                      GError **error) {
    set_kind_and_object(&function, mapping);
    Frame frame = {profile_add_function(tables->profile, &function), line_number(line)};
    return append_within_limit(tables->frames, &frame, error);
}

static bool add_line(PprofTables *tables, Wire message, const char *mapping, GError **error) {
    Numbers line, numbers;
    if (!pprof_numbers(message, &line, error) ||
        !entry_numbers(&tables->functions, line.of[LINE_FUNCTION], &numbers, error))
        return false;
    uint64_t name = numbers.of[numbers.of[FUNCTION_NAME] ? FUNCTION_NAME : FUNCTION_SYSTEM_NAME];
    Function function = {.first_line = line_number(numbers.of[FUNCTION_FIRST_LINE])};
    function.name = pprof_string(tables, name, error);
    function.file = function.name ? pprof_string(tables, numbers.of[FUNCTION_FILE], error) : NULL;
    return function.file && add_frame(tables, function, mapping, line.of[LINE_NUMBER], error);
}

/* A location has a line for each inlined call, or none if no one has named its address. */
static bool resolve_location(PprofTables *tables, TableEntry *location, GError **error) {
    Numbers numbers, mapping_numbers = {0};
    if (!pprof_numbers(location->message, &numbers, error))
        return false;
    if (numbers.of[LOCATION_MAPPING] &&
        !entry_numbers(&tables->mappings, numbers.of[LOCATION_MAPPING], &mapping_numbers, error))
        return false;
    const char *mapping = pprof_string(tables, mapping_numbers.of[MAPPING_FILE], error);
    if (!mapping)
        return false;
    location->first_frame = tables->frames->len;
    Wire message = location->message;
    for (WireField field; wire_field(&message, &field);)
        if (field.number == LOCATION_LINE && !add_line(tables, field.bytes, mapping, error))
            return false;
    location->frame_count = MAX(tables->frames->len - location->first_frame, 1);
    if (tables->frames->len > location->first_frame)
        return true;
    g_autofree char *address = g_strdup_printf("0x%" PRIx64, numbers.of[LOCATION_ADDRESS]);
    return add_frame(tables, (Function){.name = address, .file = ""}, mapping, 0, error);
}

static PprofTable new_table(const char *name) {
    return (PprofTable){g_array_new(FALSE, FALSE, sizeof(TableEntry)), name};
}

bool pprof_tables_read(PprofTables *tables, Profile *profile, Wire message, GError **error) {
    *tables = (PprofTables){
        .profile = profile,
        .sample_types = g_array_new(FALSE, FALSE, sizeof(Wire)),
        .comments = g_array_new(FALSE, FALSE, sizeof(Wire)),
        .strings = g_array_new(FALSE, FALSE, sizeof(const char *)),
        .mappings = new_table("mapping"),
        .functions = new_table("function"),
        .locations = new_table("location"),
        .frames = g_array_new(FALSE, FALSE, sizeof(Frame)),
    };
    for (WireField field; wire_field(&message, &field);)
        if (!add_field(tables, &field, error))
            return false;
    if (!pprof_check_end(message, error) || !sort_entries(&tables->mappings, error) ||
        !sort_entries(&tables->functions, error) || !sort_entries(&tables->locations, error))
        return false;
    for (guint i = 0; i < tables->locations.entries->len; i++)
        if (!resolve_location(tables, &g_array_index(tables->locations.entries, TableEntry, i), error))
            return false;
    return true;
}

void pprof_tables_clear(PprofTables *tables) {
    GArray *arrays[] = {tables->sample_types,     tables->comments,         tables->strings,
                        tables->frames,           tables->mappings.entries, tables->functions.entries,
                        tables->locations.entries};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_clear_pointer(&arrays[i], g_array_unref);
}

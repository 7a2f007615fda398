/* Code objects as the kernel side described them. */
#include "daemon/python/code.h"

#include "daemon/python/line_table.h"
#include "daemon/python/objects.h"

#include <string.h>
#include <xxhash.h>

#define MAX_FETCHED_BYTES (4 << 20)
/* A reference is mostly an entry in a process's hash table. */
#define REFERENCE_BYTES 32

struct CodePool {
    FunctionTable *functions;
    Deadline *deadline;
    GHashTable *codes; /* A set of Code, by digest. */
    uint64_t seed;     /* Secret, so that no program can forge another's digest. */
    size_t bytes;
};

/* The numbers in a code object. Offsets are bytes from the start of the object; 0 up to 3.10. */
typedef struct {
    uint32_t version, first_line;
    int32_t start, first_traceable, end;
} Shape;

struct Code {
    uint32_t function, generation;
    Shape shape;
    uint32_t references;
    XXH128_hash_t digest;
    CodePool *pool;
    char *name, *file; /* The file is a GRefString. */
    uint32_t table_bytes;
    uint8_t table[];
};

typedef struct {
    const uint8_t *data; /* NULL if missing. */
    size_t bytes;
    uint32_t width;
} Part;

static guint hash_code(gconstpointer code) {
    return (guint)((const Code *)code)->digest.low64;
}

static gboolean equal_codes(gconstpointer one, gconstpointer other) {
    return XXH128_isEqual(((const Code *)one)->digest, ((const Code *)other)->digest);
}

CodePool *code_pool_new(FunctionTable *functions, Deadline *deadline) {
    CodePool *pool = g_new(CodePool, 1);
    uint64_t seed = (uint64_t)g_random_int() << 32 | g_random_int();
    *pool = (CodePool){functions, deadline, g_hash_table_new(hash_code, equal_codes), seed, 0};
    return pool;
}

void code_pool_free(CodePool *pool) {
    code_pool_trim(pool);
    g_hash_table_unref(pool->codes);
    g_free(pool);
}

size_t code_pool_bytes(const CodePool *pool) {
    return pool->bytes;
}

static size_t code_bytes(const Code *code) {
    return sizeof *code + code->table_bytes + strlen(code->name) + strlen(code->file);
}

static Shape shape_of(const struct python_layout *layout, const struct object_copy *object) {
    Shape shape = {.version = layout->version, .first_line = FIELD(u32, object, layout->code_first_line)};
    if (layout->code_bytecode) {
        shape.start = layout->code_bytecode;
        shape.first_traceable = (int32_t)(shape.start + 2 * FIELD(u32, object, layout->code_first_traceable));
        shape.end = (int32_t)(shape.start + 2 * FIELD(u32, object, layout->object_size));
    }
    return shape;
}

static Code *share_code(CodePool *pool, Shape shape, const Part *parts) {
    Code wanted = {.digest = XXH3_128bits_withSeed(&shape, sizeof shape, pool->seed)};
    for (int i = 0; i < CODE_PART_COUNT; i++) {
        XXH128_hash_t pair[] = {wanted.digest, XXH3_128bits_withSeed(parts[i].data ?: (const uint8_t *)"",
                                                                     parts[i].bytes, pool->seed)};
        wanted.digest = XXH3_128bits_withSeed(pair, sizeof pair, parts[i].width);
    }
    Code *code = g_hash_table_lookup(pool->codes, &wanted);
    if (!code) {
        const Part *name = &parts[CODE_NAME], *file = &parts[CODE_FILE], *table = &parts[CODE_LINE_TABLE];
        g_autofree char *name_text = objects_decode_text(name->data, name->bytes, name->width);
        g_autofree char *file_text = objects_decode_text(file->data, file->bytes, file->width);
        code = g_malloc(sizeof *code + table->bytes);
        *code = (Code){.shape = shape, .digest = wanted.digest, .pool = pool, .table_bytes = table->bytes};
        code->name = g_strdup(name_text);
        code->file = g_ref_string_new_intern(file_text);
        if (table->data)
            memcpy(code->table, table->data, table->bytes);
        g_hash_table_add(pool->codes, code);
        pool->bytes += code_bytes(code);
    }
    code->references++;
    pool->bytes += REFERENCE_BYTES;
    return code;
}

void code_release(Code *code) {
    if (!code)
        return;
    code->pool->bytes -= REFERENCE_BYTES;
    code->references--;
}

static gboolean free_if_unused(gpointer key, G_GNUC_UNUSED gpointer value, G_GNUC_UNUSED gpointer unused) {
    Code *code = key;
    if (code->references)
        return FALSE;
    code->pool->bytes -= code_bytes(code);
    g_ref_string_release(code->file);
    g_free(code->name);
    g_free(code);
    return TRUE;
}

void code_pool_trim(CodePool *pool) {
    g_hash_table_foreach_remove(pool->codes, free_if_unused, NULL);
}

/* Reads a code object's parts from outside, when some were paged out or too large for the kernel side. */
typedef struct {
    struct python_layout layout;
    pid_t pid;
    uint64_t address;
    struct object_copy object;
    GBytes *parts[CODE_PART_COUNT];
    uint32_t widths[CODE_PART_COUNT];
    bool same_object;
} Fetch;

static void clear_fetch(gpointer job) {
    for (int i = 0; i < CODE_PART_COUNT; i++)
        g_clear_pointer(&((Fetch *)job)->parts[i], g_bytes_unref);
}

static void fetch_parts(void *job) {
    Fetch *fetch = job;
    const struct python_layout *layout = &fetch->layout;
    const uint16_t fields[CODE_PART_COUNT] = {layout->code_name, layout->code_file, layout->code_line_table};
    for (int i = 0; i < CODE_PART_COUNT; i++)
        fetch->parts[i] = objects_read_contents(fetch->pid, layout, FIELD(u64, &fetch->object, fields[i]),
                                                i != CODE_LINE_TABLE, MAX_FETCHED_BYTES, &fetch->widths[i]);
    struct object_copy now = {0};
    fetch->same_object =
        objects_read(fetch->pid, fetch->address, &now, MIN(layout->code_bytes, OBJECT_BYTES)) &&
        FIELD(u64, &now, layout->object_type) == FIELD(u64, &fetch->object, layout->object_type) &&
        code_fields_hash(layout, &now) == code_fields_hash(layout, &fetch->object);
}

/* Parts that both sides read must agree, or the address has passed to another object. */
static void fill_in_parts(const Fetch *fetch, Part *parts) {
    Part fetched[CODE_PART_COUNT] = {0};
    for (int i = 0; i < CODE_PART_COUNT; i++) {
        if (fetch->parts[i])
            fetched[i] = (Part){g_bytes_get_data(fetch->parts[i], NULL) ?: "",
                                g_bytes_get_size(fetch->parts[i]), fetch->widths[i]};
        if (parts[i].data && (!fetched[i].data || fetched[i].bytes < parts[i].bytes ||
                              memcmp(fetched[i].data, parts[i].data, parts[i].bytes) != 0))
            return;
    }
    for (int i = 0; i < CODE_PART_COUNT; i++)
        if (!parts[i].data)
            parts[i] = fetched[i];
}

Code *code_from_record(CodePool *pool, const CodeOwner *owner, const struct code_record *record,
                       size_t bytes) {
    Part parts[CODE_PART_COUNT] = {0};
    for (int i = 0; i < CODE_PART_COUNT; i++) {
        if (record->parts[i].bytes == PART_MISSING)
            continue;
        if (sizeof *record + record->parts[i].offset + record->parts[i].bytes > bytes)
            return NULL;
        parts[i] =
            (Part){record->data + record->parts[i].offset, record->parts[i].bytes, record->parts[i].width};
    }

    Fetch *fetch = NULL;
    if (owner->pid && !(parts[CODE_NAME].data && parts[CODE_FILE].data && parts[CODE_LINE_TABLE].data)) {
        fetch = g_atomic_rc_box_new(Fetch);
        *fetch = (Fetch){*owner->layout, owner->pid, record->address, record->object, {0}, {0}, false};
        if (deadline_run_rationed(pool->deadline, owner->account, fetch_parts, fetch, clear_fetch) &&
            fetch->same_object)
            fill_in_parts(fetch, parts);
    }
    /* Without its table a code still has a name, and no lines. */
    Code *code = parts[CODE_NAME].data && parts[CODE_FILE].data
                     ? share_code(pool, shape_of(owner->layout, &record->object), parts)
                     : NULL;
    if (fetch)
        g_atomic_rc_box_release_full(fetch, clear_fetch);
    return code;
}

/* Up to 3.9 a function of one line has an empty table. */
bool code_has_lines(const Code *code) {
    return code->table_bytes || code->shape.version < PYTHON_VERSION(3, 10);
}

static uint32_t find_line(const Code *code, int32_t instruction) {
    const Shape *shape = &code->shape;
    LineTable table = {shape->version, shape->first_line, code->table, code->table_bytes};
    /* 3.10 counts instructions, which are two bytes each. */
    int64_t offset =
        shape->version == PYTHON_VERSION(3, 10) ? INT64_C(2) * instruction : instruction - shape->start;
    return line_table_find(&table, offset);
}

Place code_locate(Code *code, const struct python_frame *sampled, Frame *frame) {
    const Shape *shape = &code->shape;
    int32_t instruction = sampled->instruction;
    /* Before its first instruction a frame points one short of the start. */
    if (instruction < shape->start - 2 || (shape->end && instruction >= shape->end))
        return PLACE_INVALID;
    if (shape->start && instruction < shape->first_traceable && !(sampled->code & FRAME_OF_GENERATOR))
        return PLACE_HIDDEN;

    FunctionTable *functions = code->pool->functions;
    if (code->generation != function_table_generation(functions)) {
        code->generation = function_table_generation(functions);
        code->function = function_table_intern(
            functions, &(Function){KIND_PYTHON, shape->first_line, code->name, code->file, ""});
    }
    *frame = (Frame){code->function, find_line(code, instruction)};
    return PLACE_FOUND;
}

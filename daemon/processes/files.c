/* The files that processes map, each opened and judged once. */
#include "daemon/processes/files.h"

#include "daemon/processes/open_mapped.h"

#include <string.h>
#include <xxhash.h>

/* Each open file is a mapping of the daemon's, and the kernel's table holds MAX_FILES verdicts. */
#define MAX_OPEN_FILES (MAX_FILES / 2)
#define MAX_CLOSED_FILES (MAX_FILES / 4)
/* A file that keeps slipping away is given up until the next trim, since each try costs a wake-up. */
#define MAX_MISSES 64

typedef struct {
    struct file_identity identity;
    Binary *binary;   /* NULL while closed. */
    Binary *nameless; /* Stands in where the file could not be opened. */
    Python *python;
    bool judged, asked_for;
    unsigned misses;
} File;

struct Files {
    Sampler *sampler;
    Deadline *deadline;
    GHashTable *files; /* struct file_identity -> File */
    Binary *vdso, *overflow;
    unsigned open_count;
};

static guint hash_identity(gconstpointer identity) {
    return (guint)XXH3_64bits(identity, sizeof(struct file_identity));
}

static gboolean equal_identities(gconstpointer one, gconstpointer other) {
    return memcmp(one, other, sizeof(struct file_identity)) == 0;
}

static void free_file(gpointer data) {
    File *file = data;
    g_clear_pointer(&file->binary, binary_free);
    g_clear_pointer(&file->nameless, binary_free);
    g_free(file->python);
    g_free(file);
}

Files *files_new(Sampler *sampler, Deadline *deadline) {
    Files *files = g_new(Files, 1);
    *files = (Files){sampler,
                     deadline,
                     g_hash_table_new_full(hash_identity, equal_identities, NULL, free_file),
                     binary_new_vdso(),
                     binary_new(-1, NAME_UNKNOWN, 0),
                     0};
    return files;
}

void files_free(Files *files) {
    g_hash_table_unref(files->files);
    binary_free(files->vdso);
    binary_free(files->overflow);
    g_free(files);
}

static void publish_verdict(Files *files, const File *file) {
    struct file_verdict verdict = {
        .is_open = file->binary || file->misses >= MAX_MISSES,
        .is_interpreter = file->python != NULL,
    };
    if (file->python)
        verdict.interpreter = file->python->interpreter;
    sampler_judge_file(files->sampler, &file->identity, &verdict);
    sampler_controls(files->sampler)->new_interpreters += verdict.is_interpreter;
}

static void judge(File *file) {
    Python python;
    if (!file->judged && file->identity.bytes >= MIN_INTERPRETER_BYTES &&
        python_recognise(binary_elf(file->binary), &python))
        file->python = g_memdup2(&python, sizeof python);
    file->judged = true;
    if (file->python)
        binary_mark_interpreter(file->binary, file->python->eval_address);
}

static void open_file(Files *files, File *file, const struct process_record *process,
                      const struct mapping_record *mapping) {
    if (file->binary || file->misses >= MAX_MISSES)
        return;
    int descriptor = -1;
    g_autofree char *path = NULL;
    OpenOutcome outcome =
        files->open_count < MAX_OPEN_FILES
            ? open_mapped(files->sampler, files->deadline, process, mapping, &descriptor, &path)
            : OPEN_FAILED;
    if (outcome == OPEN_DONE) {
        file->binary = binary_new(descriptor, path, (pid_t)process->key.pid);
        binary_set_owner(file->binary, process->uid, files->deadline);
        files->open_count++;
        judge(file);
    } else {
        file->misses = outcome == OPEN_FAILED ? MAX_MISSES : file->misses + 1;
    }
    if (file->binary || file->misses >= MAX_MISSES)
        publish_verdict(files, file);
}

static File *find_file(Files *files, const struct file_identity *identity) {
    File *file = g_hash_table_lookup(files->files, identity);
    if (!file && g_hash_table_size(files->files) < MAX_FILES) {
        file = g_new0(File, 1);
        file->identity = *identity;
        g_hash_table_insert(files->files, &file->identity, file);
    }
    if (file)
        file->asked_for = true;
    return file;
}

Binary *files_binary(Files *files, const struct process_record *process,
                     const struct mapping_record *mapping) {
    if (!mapping->file.inode)
        return files->vdso;
    File *file = find_file(files, &mapping->file);
    if (!file)
        return files->overflow;
    open_file(files, file, process, mapping);
    if (!file->binary && !file->nameless) {
        g_autofree char *name = g_strndup(mapping->name, sizeof mapping->name);
        file->nameless = binary_new(-1, name, 0);
    }
    return file->binary ?: file->nameless;
}

const Python *files_python(Files *files, const struct process_record *process,
                           const struct mapping_record *mapping) {
    File *file = mapping->file.bytes >= MIN_INTERPRETER_BYTES ? find_file(files, &mapping->file) : NULL;
    if (file && !file->judged)
        open_file(files, file, process, mapping);
    return file ? file->python : NULL;
}

/* Returns whether the file is worth remembering. */
static bool trim_file(Files *files, File *file, GHashTable *kept, bool has_room) {
    bool was_asked_for = file->asked_for, was_given_up = file->misses >= MAX_MISSES;
    file->asked_for = false;
    file->misses = 0;
    if (file->nameless && !g_hash_table_contains(kept, file->nameless))
        g_clear_pointer(&file->nameless, binary_free);
    if (file->binary && (was_asked_for || g_hash_table_contains(kept, file->binary))) {
        binary_trim(file->binary);
        return true;
    }
    bool was_open = file->binary;
    files->open_count -= was_open;
    g_clear_pointer(&file->binary, binary_free);
    /* The verdict on a large file saves a wake-up whenever a new process maps it. */
    bool keeps_verdict =
        file->python || (file->judged && has_room && file->identity.bytes >= MIN_INTERPRETER_BYTES);
    if (!keeps_verdict)
        sampler_judge_file(files->sampler, &file->identity, NULL);
    else if (was_open || was_given_up)
        publish_verdict(files, file);
    if (was_given_up && !file->judged)
        sampler_controls(files->sampler)->generation++;
    return keeps_verdict || file->nameless;
}

void files_trim(Files *files, GHashTable *kept) {
    bool has_room = g_hash_table_size(files->files) - files->open_count < MAX_CLOSED_FILES;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, files->files);
    for (gpointer file; g_hash_table_iter_next(&iterator, NULL, &file);)
        if (!trim_file(files, file, kept, has_room))
            g_hash_table_iter_remove(&iterator);
}

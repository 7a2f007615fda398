/* The files that processes map, each opened and judged once. */
#include "daemon/processes/files.h"

#include "daemon/processes/open_mapped.h"

#include <linux/magic.h>
#include <malloc.h>
#include <string.h>
#include <xxhash.h>

/* Each open file is a mapping of the daemon's, and the kernel's table holds MAX_FILES verdicts. */
#define MAX_OPEN_FILES (MAX_FILES / 2)
#define MAX_CLOSED_FILES (MAX_FILES / 4)
/* Files of FUSE are copied to memory, so that they cannot hang a page fault. */
#define MAX_COPIED_BYTES (256 << 20)
/* A file that keeps slipping away is given up until the next trim, since each try costs a wake-up. */
#define MAX_MISSES 64
/* For the debug information of all files together. Past it, files that are at rest give theirs up. */
#define DEBUG_BUDGET_BYTES (4 << 20)

typedef struct {
    struct file_identity identity;
    Binary *binary;   /* NULL while closed. */
    Binary *nameless; /* Stands in where the file could not be opened. */
    Python *python;
    bool judged, asked_for;
    unsigned misses;
    struct taker opener; /* Whose shares it counts against. */
    uint32_t copied_bytes;
} File;

struct Files {
    Sampler *sampler;
    Deadline *deadline;
    GHashTable *files; /* struct file_identity -> File */
    Binary *vdso, *overflow;
    unsigned open_count;
    int64_t copied_bytes;
    struct shares entries, openings, copies; /* Of the three limits. */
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
    *files = (Files){
        .sampler = sampler,
        .deadline = deadline,
        .files = g_hash_table_new_full(hash_identity, equal_identities, NULL, free_file),
        .vdso = binary_new_vdso(),
        .overflow = binary_new(-1, NAME_UNKNOWN, 0),
    };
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

static struct taker taker_of(const struct process_record *process) {
    return (struct taker){process->header.process, process->account};
}

static void count_as_open(Files *files, const File *file) {
    files->open_count++;
    files->copied_bytes += file->copied_bytes;
    shares_take(&files->openings, file->opener, 1);
    shares_take(&files->copies, file->opener, file->copied_bytes);
}

static bool may_copy(Files *files, struct taker taker, uint64_t bytes) {
    int64_t room_bytes = MAX_COPIED_BYTES - files->copied_bytes;
    return !bytes || (bytes < (uint64_t)room_bytes && shares_allow(&files->copies, taker, room_bytes));
}

/* One who is past their share of open files leaves the file as it is, for the next who maps it. */
static void open_file(Files *files, File *file, const struct process_record *process,
                      const struct mapping_record *mapping) {
    if (file->binary || file->misses >= MAX_MISSES ||
        !shares_allow(&files->openings, taker_of(process), MAX_OPEN_FILES - files->open_count))
        return;
    uint64_t copied_bytes = mapping->file_system == FUSE_SUPER_MAGIC ? mapping->file.bytes : 0;
    int descriptor = -1;
    g_autofree char *path = NULL;
    OpenOutcome outcome =
        may_copy(files, taker_of(process), copied_bytes)
            ? open_mapped(files->sampler, files->deadline, process, mapping, &descriptor, &path)
            : OPEN_FAILED;
    if (outcome == OPEN_DONE) {
        file->binary = binary_new(descriptor, path, (pid_t)process->key.pid);
        binary_set_owner(file->binary, process->uid, process->account, files->deadline);
        file->opener = taker_of(process);
        file->copied_bytes = copied_bytes;
        count_as_open(files, file);
        int64_t began_us = g_get_monotonic_time();
        judge(file);
        deadline_charge(files->deadline, process->account, began_us);
    } else if (outcome != OPEN_PUT_OFF) {
        file->misses = outcome == OPEN_FAILED ? MAX_MISSES : file->misses + 1;
    }
    if (file->binary || file->misses >= MAX_MISSES)
        publish_verdict(files, file);
}

static File *find_file(Files *files, const struct process_record *process,
                       const struct file_identity *identity) {
    File *file = g_hash_table_lookup(files->files, identity);
    if (!file &&
        shares_allow(&files->entries, taker_of(process), MAX_FILES - g_hash_table_size(files->files))) {
        file = g_new(File, 1);
        *file = (File){.identity = *identity, .opener = taker_of(process)};
        shares_take(&files->entries, file->opener, 1);
        g_hash_table_insert(files->files, &file->identity, file);
    }
    if (file)
        file->asked_for = true;
    return file;
}

Binary *files_binary(Files *files, const struct process_record *process, const struct mapping_record *mapping,
                     bool *is_missed) {
    if (!mapping->file.inode)
        return files->vdso;
    File *file = find_file(files, process, &mapping->file);
    if (file)
        open_file(files, file, process, mapping);
    *is_missed = !file || !file->binary;
    if (!file)
        return files->overflow;
    if (!file->binary && !file->nameless) {
        g_autofree char *name = g_strndup(mapping->name, sizeof mapping->name);
        file->nameless = binary_new(-1, name, 0);
    }
    return file->binary ?: file->nameless;
}

const Python *files_python(Files *files, const struct process_record *process,
                           const struct mapping_record *mapping) {
    File *file =
        mapping->file.bytes >= MIN_INTERPRETER_BYTES ? find_file(files, process, &mapping->file) : NULL;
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
        count_as_open(files, file);
        return true;
    }
    bool was_open = file->binary;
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
    /* What stays is counted afresh. */
    files->open_count = files->copied_bytes = 0;
    files->entries.round = files->openings.round = ++files->copies.round;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, files->files);
    for (File *file; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&file);)
        if (trim_file(files, file, kept, has_room))
            shares_take(&files->entries, file->opener, 1);
        else
            g_hash_table_iter_remove(&iterator);
}

void files_rest(Files *files) {
    size_t bytes = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, files->files);
    for (File *file; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&file);)
        bytes += file->binary ? binary_debug_bytes(file->binary) : 0;
    bool is_over = bytes > DEBUG_BUDGET_BYTES;
    g_hash_table_iter_init(&iterator, files->files);
    for (File *file; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&file);)
        if (file->binary)
            binary_rest(file->binary, is_over);
    if (is_over)
        (void)malloc_trim(0);
}

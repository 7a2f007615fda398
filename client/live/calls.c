/* Lays out the hook that counts calls, and reads what it leaves. */
#include "client/live/calls.h"

#include "client/embed.h"

#include <ftw.h>
#include <stdio.h>

#define RECORD_FIELDS 8
#define MAX_CALLS ((uint64_t)1 << 40)

EMBED(calls_hook, "client/live/sitecustomize.py")
extern const char calls_hook[];

struct CallCounter {
    char *directory;
};

CallCounter *call_counter_new(char ***environment, GError **error) {
    g_autofree char *directory = g_dir_make_tmp("smolder-calls-XXXXXX", error);
    if (!directory)
        return NULL;
    g_autoptr(CallCounter) counter = g_new(CallCounter, 1);
    counter->directory = g_canonicalize_filename(directory, NULL);
    g_autofree char *hook = g_build_filename(directory, "sitecustomize.py", NULL);
    if (!g_file_set_contents_full(hook, calls_hook, -1, G_FILE_SET_CONTENTS_NONE, 0600, error))
        return NULL;
    /* An empty entry would stand for the current folder. */
    const char *earlier = g_environ_getenv(*environment, "PYTHONPATH");
    g_autofree char *path = g_strjoin(":", counter->directory, earlier && *earlier ? earlier : NULL, NULL);
    *environment = g_environ_setenv(*environment, "PYTHONPATH", path, TRUE);
    return g_steal_pointer(&counter);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status, G_GNUC_UNUSED int type,
                        G_GNUC_UNUSED struct FTW *place) {
    (void)remove(path);
    return 0;
}

void call_counter_free(CallCounter *counter) {
    (void)nftw(counter->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    g_free(counter->directory);
    g_free(counter);
}

static uint32_t add_function(Profile *profile, const char *const *fields) {
    Function function = {.kind = *fields[1] ? KIND_PYTHON : KIND_INTERPRETER,
                         .name = fields[0],
                         .file = fields[1],
                         .first_line = g_ascii_strtoull(fields[2], NULL, 10)};
    return profile_add_function(profile, &function);
}

static int64_t read_count(const char *field) {
    return MIN(g_ascii_strtoull(field, NULL, 10), MAX_CALLS);
}

bool calls_read(Profile *profile, const char *content, size_t size) {
    if (size == 0 || content[size - 1] != '\0')
        return false;
    g_autoptr(GPtrArray) fields = g_ptr_array_new();
    for (const char *field = content; field < content + size; field += strlen(field) + 1)
        g_ptr_array_add(fields, (char *)field);
    if (fields->len % RECORD_FIELDS != 1 || !g_str_equal(fields->pdata[fields->len - 1], "end"))
        return false;
    for (guint i = 0; i + RECORD_FIELDS < fields->len; i += RECORD_FIELDS) {
        const char *const *record = (const char *const *)fields->pdata + i;
        CallCount count = {.calls = read_count(record[0]),
                           .primitive_calls = read_count(record[1]),
                           .function = add_function(profile, record + 2),
                           .caller = *record[5] ? add_function(profile, record + 5) : NO_CALLER};
        g_array_append_val(profile->calls, count);
    }
    return true;
}

void call_counter_collect(CallCounter *counter, Profile *profile) {
    g_autoptr(GDir) directory = g_dir_open(counter->directory, 0, NULL);
    unsigned processes = 0, missing = 0;
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        if (!g_str_has_suffix(name, ".calls"))
            continue;
        g_autofree char *path = g_build_filename(counter->directory, name, NULL);
        g_autofree char *content = NULL;
        size_t size;
        processes++;
        missing += !g_file_get_contents(path, &content, &size, NULL) || !calls_read(profile, content, size);
    }
    if (processes == 0)
        fputs("smolder: no calls were counted: Python must read PYTHONPATH and import site, "
              "which -E, -I and -S prevent\n",
              stderr);
    else if (missing)
        fprintf(stderr, "smolder: the calls of %u of %u processes are missing: killed, or still running\n",
                missing, processes);
}

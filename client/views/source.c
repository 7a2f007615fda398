/* Finds a source file where its process saw it, and splits it into lines. */
#include "client/views/source.h"

#include "client/views/access.h"
#include "include/cleanup.h"
#include "include/errors.h"
#include "include/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define NOBODY 65534
#define TAB_WIDTH 8
#define MAX_LINE_BYTES 1000
#define START_TIME_FIELD 20 /* Of /proc/PID/stat, counted from the end of the name. */
#define START_TIME_SLACK_US (2 * G_USEC_PER_SEC)

/* A PID may have been reused, or be another machine's. */
static bool is_running(const ProfileProcess *process) {
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", process->pid);
    g_autofree char *text = NULL;
    struct timespec uptime;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !strrchr(text, ')') ||
        clock_gettime(CLOCK_BOOTTIME, &uptime) != 0)
        return false;
    g_auto(GStrv) fields = g_strsplit(strrchr(text, ')'), " ", START_TIME_FIELD + 2);
    if (g_strv_length(fields) <= START_TIME_FIELD)
        return false;
    double age = (double)uptime.tv_sec + (double)uptime.tv_nsec / 1e9 -
                 g_ascii_strtod(fields[START_TIME_FIELD], NULL) / (double)sysconf(_SC_CLK_TCK);
    double started_us = (double)g_get_real_time() - age * G_USEC_PER_SEC;
    return ABS(started_us - (double)process->started_us) < START_TIME_SLACK_US;
}

static bool we_are_in(const char *container) {
    g_autofree char *groups = NULL;
    return g_file_get_contents("/proc/self/cgroup", &groups, NULL, NULL) && strstr(groups, container);
}

/* A saved profile can claim any owner for its processes, so the profile's own owner must have the right too.
 */
static int open_as_owners(const Profile *profile, const ProfileProcess *process, int root, const char *path) {
    if (process->uid < 0 && profile->file_uid < 0)
        return open_as_user(root, path, NOBODY, NOBODY);
    g_auto(Descriptor) first = -1;
    if (profile->file_uid >= 0 &&
        (first = open_as_user(root, path, profile->file_uid, profile->file_gid)) < 0)
        return -1;
    return process->uid < 0
               ? g_steal_fd(&first)
               : open_as_user(root, path, process->uid, process->gid < 0 ? NOBODY : process->gid);
}

static bool open_source(const Profile *profile, const ProfileProcess *process, const char *path,
                        Descriptor *file, GError **error) {
    if (*path == '<' || !*path)
        return fail(error, ERROR_NOT_FOUND, "the code did not come from a file");
    g_autofree char *root_link = g_strdup_printf("/proc/%d/root", process->pid);
    g_autofree char *directory_link = g_strdup_printf("/proc/%d/cwd", process->pid);
    g_auto(Descriptor) root = is_running(process) ? open(root_link, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (root < 0 && *process->container && !we_are_in(process->container))
        return fail(error, ERROR_NOT_FOUND,
                    "it is in a container, which only root can look into, while the process runs");
    g_autofree char *directory = root >= 0 && *path != '/' ? g_file_read_link(directory_link, NULL) : NULL;
    g_autofree char *full_path = g_build_filename(directory ? directory : "", path, NULL);
    if ((*file = open_as_owners(profile, process, root, full_path)) >= 0)
        return true;
    return fail(error, ERROR_FAILED, "%s",
                errno == EACCES   ? "either you or the profiled process's owner may not read it"
                : errno == EINVAL ? "it is not a regular file"
                : errno == ENOENT ? "the file is missing"
                                  : g_strerror(errno));
}

/* Reads no more than the stated size, which is zero for the files of /proc. */
static bool read_text(GString *text, int file, struct stat *facts, GError **error) {
    if (fstat(file, facts) != 0)
        return fail_errno(error, "cannot read it");
    if (facts->st_size > MAX_SOURCE_BYTES)
        return fail(error, ERROR_LIMIT, "it is larger than the limit of %d MiB", MAX_SOURCE_BYTES >> 20);
    g_string_set_size(text, facts->st_size);
    ssize_t length = text->len ? read(file, text->str, text->len) : 0;
    g_string_truncate(text, MAX(length, 0));
    return length >= 0 || fail_errno(error, "cannot read it");
}

/* Python ends a line at LF, CRLF or CR. */
static void find_lines(Source *source) {
    const char *text = source->text->str;
    guint start = g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0;
    for (guint at = start; at < source->text->len; at++)
        if (text[at] == '\n' || (text[at] == '\r' && text[at + 1] != '\n') || at + 1 == source->text->len) {
            g_array_append_val(source->starts, start);
            start = at + 1;
        }
}

Source *source_read(const Profile *profile, uint32_t process_number, const char *path) {
    Source *source = g_new(Source, 1);
    *source = (Source){NULL, g_string_new(NULL), g_array_new(FALSE, FALSE, sizeof(guint))};
    const ProfileProcess *process = profile_process(profile, process_number);
    g_auto(Descriptor) file = -1;
    g_autoptr(GError) error = NULL;
    struct stat facts;
    if (!open_source(profile, process, path, &file, &error) ||
        !read_text(source->text, file, &facts, &error)) {
        source->note = g_strdup_printf("No source: %s.", error->message);
        return source;
    }
    find_lines(source);
    int64_t started_us = process->started_us ? process->started_us : profile->span.since_us;
    /* A start time is known to a clock tick. */
    double changed_us = (double)facts.st_mtim.tv_sec * G_USEC_PER_SEC + (double)facts.st_mtim.tv_nsec / 1000;
    if (started_us && changed_us > (double)started_us + G_USEC_PER_SEC / (double)sysconf(_SC_CLK_TCK))
        source->note = g_strdup("The file is newer than the process: its lines may have moved.");
    return source;
}

void source_free(Source *source) {
    g_free(source->note);
    g_string_free(source->text, TRUE);
    g_array_unref(source->starts);
    g_free(source);
}

char *source_line(const Source *source, uint32_t number) {
    if (number == 0 || number > source->starts->len)
        return NULL;
    g_autoptr(GString) line = g_string_new(NULL);
    const char *at = source->text->str + g_array_index(source->starts, guint, number - 1);
    for (; !strchr("\r\n", *at) && line->len < MAX_LINE_BYTES; at++)
        if (*at == '\t')
            g_string_append_printf(line, "%*s", (int)(TAB_WIDTH - line->len % TAB_WIDTH), "");
        else
            g_string_append_c(line, *at);
    return text_printable(line->str, line->len);
}

/* Writes to a temporary file beside the destination, and renames it. */
#include "client/output.h"

#include "include/cleanup.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool is_standard_output(const struct stat *file) {
    struct stat standard;
    return fstat(STDOUT_FILENO, &standard) == 0 && standard.st_dev == file->st_dev &&
           standard.st_ino == file->st_ino;
}

static bool attach(Output *output, Descriptor *descriptor, GError **error) {
    output->stream = fdopen(*descriptor, "w");
    if (!output->stream)
        return fail_errno(error, "cannot write %s", output->path);
    *descriptor = -1;
    return true;
}

static char *temporary_path_beside(const char *path) {
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *unique = g_uuid_string_random();
    return g_strdup_printf("%s/.smolder-%s", directory, unique);
}

/* A file without a name leaves nothing behind even if we are killed. NFS, for one, has no such files. */
static int create_temporary(Output *output, mode_t mode) {
    g_autofree char *directory = g_path_get_dirname(output->path);
    int descriptor = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    output->replaces = true;
    if (descriptor >= 0 || errno != EOPNOTSUPP)
        return descriptor;
    output->temporary_path = temporary_path_beside(output->path);
    return open(output->temporary_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
}

static bool name_temporary(Output *output) {
    if (output->temporary_path)
        return true;
    output->temporary_path = temporary_path_beside(output->path);
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fileno(output->stream));
    return linkat(AT_FDCWD, link, AT_FDCWD, output->temporary_path, AT_SYMLINK_FOLLOW) == 0;
}

/* `old` is the file to be replaced, or NULL. */
static bool open_temporary(Output *output, const struct stat *old, GError **error) {
    g_auto(Descriptor) descriptor = create_temporary(output, old ? 0600 : 0666);
    if (descriptor < 0)
        return fail_errno(error, "cannot write %s", output->path);
    if (old) {
        /* Only root may give a file away. Under another group, the old group's rights would be a gift. */
        bool same_group = fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
                          fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
        (void)fchmod(descriptor, old->st_mode & (same_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
    }
    return attach(output, &descriptor, error);
}

static bool open_path(Output *output, GError **error) {
    /* Opening what is there lets the kernel judge permissions and symbolic links. */
    g_auto(Descriptor) descriptor = open(output->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0 && errno == ENOENT && *output->path)
        return open_temporary(output, NULL, error);
    struct stat old;
    if (descriptor < 0 || fstat(descriptor, &old) != 0)
        return fail_errno(error, "cannot write %s", output->path);
    if (!S_ISREG(old.st_mode))
        return attach(output, &descriptor, error);
    if (is_standard_output(&old)) {
        output->stream = stdout;
        return true;
    }
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", descriptor);
    char *real_path = g_file_read_link(link, error);
    if (!real_path)
        return false;
    g_free(output->path);
    output->path = real_path;
    return open_temporary(output, &old, error);
}

Output *output_open(const char *path, GError **error) {
    g_autoptr(Output) output = g_new0(Output, 1);
    bool standard = !path || g_str_equal(path, "-");
    output->path = g_strdup(standard ? "the result" : path);
    if (standard)
        output->stream = stdout;
    else if (!open_path(output, error))
        return NULL;
    return g_steal_pointer(&output);
}

bool output_commit(Output *output, GError **error) {
    if (fflush(output->stream) != 0 || ferror(output->stream))
        return fail_errno(error, "cannot write %s", output->path);
    if (!output->replaces)
        return true;
    if (fdatasync(fileno(output->stream)) != 0 || !name_temporary(output) ||
        rename(output->temporary_path, output->path) != 0)
        return fail_errno(error, "cannot write %s", output->path);
    g_clear_pointer(&output->temporary_path, g_free);
    return true;
}

void output_free(Output *output) {
    if (output->stream && output->stream != stdout)
        (void)fclose(output->stream);
    if (output->temporary_path)
        (void)unlink(output->temporary_path);
    g_free(output->path);
    g_free(output->temporary_path);
    g_free(output);
}

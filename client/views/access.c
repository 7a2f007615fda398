/* Root asks the kernel, as that user. Anyone else cannot, and goes by the permission bits. */
#include "client/views/access.h"

#include "include/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

typedef struct {
    int root;
    const char *path;
    uid_t uid;
    gid_t gid;
    int descriptor, failure;
} Request;

static char *path_of(int descriptor) {
    return g_strdup_printf("/proc/self/fd/%d", descriptor);
}

/* Looks before it opens: merely opening a device or a pipe can block, or set something off. */
static int open_regular(const Request *request) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_NO_MAGICLINKS | (request->root >= 0 ? RESOLVE_IN_ROOT : 0)};
    g_auto(Descriptor) found = (int)syscall(SYS_openat2, request->root >= 0 ? request->root : AT_FDCWD,
                                            request->path, &how, sizeof how);
    struct stat file;
    if (found < 0 || fstat(found, &file) != 0)
        return -1;
    if (!S_ISREG(file.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    g_autofree char *path = path_of(found);
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Credentials belong to a thread; the C library's wrappers would change every thread's. */
static gpointer open_with_credentials(gpointer data) {
    Request *request = data;
    if (syscall(SYS_setgroups, 0, NULL) == 0 && syscall(SYS_setfsgid, request->gid) >= 0 &&
        syscall(SYS_setfsuid, request->uid) >= 0 && syscall(SYS_setfsgid, -1) == request->gid &&
        syscall(SYS_setfsuid, -1) == request->uid) {
        request->descriptor = open_regular(request);
        request->failure = errno;
    }
    return NULL;
}

static bool bits_allow(const Request *request, const struct stat *file, mode_t bit_for_others) {
    int shift = file->st_uid == request->uid ? 6 : file->st_gid == request->gid ? 3 : 0;
    return file->st_mode & bit_for_others << shift;
}

static bool bits_allow_reading(const Request *request, int descriptor) {
    g_autofree char *link = path_of(descriptor);
    g_autofree char *path = g_file_read_link(link, NULL);
    struct stat file;
    if (!path || fstat(descriptor, &file) != 0 || !bits_allow(request, &file, S_IROTH))
        return false;
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        slash[1] = '\0';
        if (stat(path, &file) != 0 || !bits_allow(request, &file, S_IXOTH))
            return false;
    }
    return true;
}

int open_as_user(int root, const char *path, int64_t uid, int64_t gid) {
    Request request = {root, path, (uid_t)uid, (gid_t)gid, -1, EACCES};
    if (uid == 0 || uid == geteuid())
        return open_regular(&request);
    if (geteuid() == 0) {
        g_thread_join(g_thread_new("source", open_with_credentials, &request));
        errno = request.failure;
        return request.descriptor;
    }
    int descriptor = open_regular(&request);
    if (descriptor < 0 || bits_allow_reading(&request, descriptor))
        return descriptor;
    close(descriptor);
    errno = EACCES;
    return -1;
}

/* Binds the daemon's socket. */
#include "daemon/server/listener.h"

#include "include/cleanup.h"
#include "include/socket_address.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool remove_stale_socket(const struct sockaddr_un *address, GError **error) {
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return fail(error, ERROR_FAILED, "%s exists and is not a socket: choose another --socket", path);
    g_auto(Descriptor) probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN)
        return fail(error, ERROR_FAILED, "another daemon listens on %s: stop it, or choose another --socket",
                    path);
    return (errno == ECONNREFUSED && unlink(path) == 0) ||
           fail_errno(error, "cannot replace the socket %s", path);
}

int listener_bind(const char *path, GError **error) {
    struct sockaddr_un address;
    if (!socket_address(path, &address, error) || !remove_stale_socket(&address, error))
        return -1;
    g_autofree char *directory = g_path_get_dirname(path);
    g_auto(Descriptor) listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (g_mkdir_with_parents(directory, 0755) < 0 || listener < 0 ||
        bind(listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(AT_FDCWD, path, 0666, AT_SYMLINK_NOFOLLOW) < 0 || listen(listener, SOMAXCONN) < 0) {
        (void)fail_errno(error, "cannot listen on %s", path);
        return -1;
    }
    int bound = listener;
    listener = -1;
    return bound;
}

/* Finds the installed daemon, or starts a private one. */
#include "client/live/link.h"

#include "include/cleanup.h"
#include "include/socket_address.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Where systemd's socket activation passes a listening socket. */
#define ACTIVATION_DESCRIPTOR 3
#define LOG_TAIL_BYTES 1000

/* It runs as root, so neither PATH nor the current folder has a say. */
static char *find_daemon(void) {
    g_autofree char *client = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = g_path_get_dirname(client ? client : "/usr/bin/smolder");
    const char *places[] = {"smolderd", "/usr/local/bin/smolderd", "/usr/bin/smolderd"};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_canonicalize_filename(places[i], directory);
        if (g_file_test(path, G_FILE_TEST_IS_EXECUTABLE))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* The socket loses its name before the daemon starts: nobody else can connect, and no file is left. */
static bool connect_privately(Link *link, int listener, GError **error) {
    g_autofree char *directory = g_dir_make_tmp("smolder-XXXXXX", error);
    if (!directory)
        return false;
    g_autofree char *path = g_build_filename(directory, "socket", NULL);
    struct sockaddr_un address;
    if (socket_address(path, &address, error)) {
        if (bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0)
            link->connection = connection_new(path, error);
        else
            (void)fail_errno(error, "cannot listen on %s", path);
    }
    (void)unlink(path);
    (void)rmdir(directory);
    return link->connection != NULL;
}

G_GNUC_NORETURN static void become_daemon(char *path, pid_t client, pid_t subject, int listener, int log) {
    /* Out of reach of the terminal's signals, and gone with the client however that ends. */
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != client)
        _exit(EXIT_FAILURE);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    dup2(listener, ACTIVATION_DESCRIPTOR);
    fcntl(ACTIVATION_DESCRIPTOR, F_SETFD, 0);
    closefrom(ACTIVATION_DESCRIPTOR + 1);
    char *arguments[] = {path, "--in-memory", g_strdup_printf("--descendants-of=%d", subject), NULL};
    char *environment[] = {"LISTEN_FDS=1", g_strdup_printf("LISTEN_PID=%d", getpid()), NULL};
    execve(path, arguments, environment);
    perror(path);
    _exit(EXIT_FAILURE);
}

static bool start_private_daemon(Link *link, pid_t subject, GError **error) {
    if (geteuid() != 0)
        return fail(error, ERROR_DENIED,
                    "no daemon is running, and a private one needs root: use sudo, "
                    "or start the service with `sudo systemctl start smolder`");
    g_autofree char *path = find_daemon();
    if (!path)
        return fail(error, ERROR_NOT_FOUND, "smolderd is neither beside this program nor installed");
    g_auto(Descriptor) listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    link->log = memfd_create("smolderd-log", MFD_CLOEXEC);
    if (listener < 0 || link->log < 0)
        return fail_errno(error, "cannot start %s", path);
    if (!connect_privately(link, listener, error))
        return false;
    pid_t client = getpid(), daemon = fork();
    if (daemon < 0)
        return fail_errno(error, "cannot start %s", path);
    if (daemon == 0)
        become_daemon(path, client, subject, listener, link->log);
    link->private_daemon = pidfd_open(daemon, 0);
    return true;
}

Link *link_new(const char *socket_path, pid_t subject, GError **error) {
    g_autoptr(Link) link = g_new(Link, 1);
    g_autoptr(GError) cause = NULL;
    *link = (Link){.connection = connection_new(socket_path, &cause), .private_daemon = -1, .log = -1};
    if (link->connection)
        return g_steal_pointer(&link);
    if (socket_path || cause->code != ERROR_NO_DAEMON) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    return start_private_daemon(link, subject, error) ? g_steal_pointer(&link) : NULL;
}

void link_free(Link *link) {
    g_clear_pointer(&link->connection, connection_free);
    g_auto(Descriptor) daemon = link->private_daemon;
    G_GNUC_UNUSED g_auto(Descriptor) log = link->log;
    /* It has nothing to save, and the kernel unloads its programs. */
    if (daemon >= 0 && pidfd_send_signal(daemon, SIGKILL, NULL, 0) == 0)
        (void)waitid(P_PIDFD, daemon, &(siginfo_t){0}, WEXITED);
    g_free(link);
}

bool link_explain(const Link *link, GError **error) {
    if (link->log < 0 || !g_error_matches(*error, SMOLDER_ERROR, ERROR_NO_DAEMON))
        return false;
    /* It closes its sockets before it says why. */
    (void)waitid(P_PIDFD, link->private_daemon, &(siginfo_t){0}, WEXITED | WNOWAIT);
    char tail[LOG_TAIL_BYTES + 1] = "";
    off_t size = lseek(link->log, 0, SEEK_END);
    if (pread(link->log, tail, LOG_TAIL_BYTES, MAX(size - LOG_TAIL_BYTES, 0)) <= 0)
        return false;
    g_clear_error(error);
    return fail(error, ERROR_FAILED, "%s", g_strdelimit(g_strstrip(tail), "\n", ' '));
}

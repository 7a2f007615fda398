/* Who is at the other end of a connection. */
#include "daemon/server/peer.h"

#include "include/errors.h"

#include <grp.h>
#include <sys/socket.h>

gid_t peer_find_trusted_group(void) {
    const struct group *group = getgrnam("smolder");
    return group ? group->gr_gid : NO_GROUP;
}

static bool has_other_group(int socket, gid_t wanted) {
    socklen_t size = 0;
    (void)getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size); /* Fails, and gives the size. */
    g_autofree gid_t *groups = g_malloc(size);
    if (!size || getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof(gid_t); i++)
        if (groups[i] == wanted)
            return true;
    return false;
}

bool peer_identify(int socket, gid_t trusted_group, Peer *peer) {
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
        return false;
    bool sees_all = credentials.uid == 0 ||
                    (trusted_group != NO_GROUP &&
                     (credentials.gid == trusted_group || has_other_group(socket, trusted_group)));
    *peer = (Peer){{credentials.uid, credentials.gid, sees_all}, credentials.pid};
    return true;
}

/* How many PID namespaces number the process, from that of /proc down; 0 if it is not there. */
static int namespace_depth(const char *process) {
    g_autofree char *path = g_strconcat("/proc/", process, "/status", NULL);
    g_autofree char *status = NULL;
    const char *at = g_file_get_contents(path, &status, NULL, NULL) ? strstr(status, "\nNSpid:") : NULL;
    int depth = 0;
    while (at && *++at && *at != '\n')
        depth += *at == '\t';
    return depth;
}

/* The kernel gave a PID, so the peer is in our namespace or below it; the depth tells which. */
bool peer_check_pid_namespace(const Peer *peer, GError **error) {
    g_autofree char *pid = g_strdup_printf("%d", peer->pid);
    if (peer->pid && namespace_depth(pid) == namespace_depth("self"))
        return true;
    return fail(error, ERROR_DENIED,
                "you are in another PID namespace than the daemon, where that PID is another process: "
                "ask from the daemon's namespace, or use --service or --container");
}

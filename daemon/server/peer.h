/* Who is at the other end of a connection, as the kernel tells it. */
#pragma once

#include "daemon/history/record.h"

#define NO_GROUP ((gid_t)-1)

typedef struct {
    Viewer viewer;
    pid_t pid; /* 0 if it is outside the daemon's PID namespace. */
} Peer;

/* The group whose members see everything; NO_GROUP if this host has none. */
gid_t peer_find_trusted_group(void);
bool peer_identify(int socket, gid_t trusted_group, Peer *peer);

/* Fails if a PID means another process to the peer than to the daemon. */
bool peer_check_pid_namespace(const Peer *peer, GError **error);

/* Answers requests on the Unix socket, as docs/protocol.md describes. Main thread only. */
#pragma once

#include "daemon/history/history.h"
#include "daemon/profiler.h"

typedef struct Server Server;

/* Takes over `listener`, a listening socket from socket activation. If that is -1, it binds
 * settings->socket_path for everyone, in place of a stale socket but never of a live one, and removes it when
 * freed. The other arguments must outlive the server. Starts threads: block signals first. */
Server *server_new(const Settings *settings, int listener, sd_event *loop, FunctionTable *functions,
                   Profiler *profiler, History *history, int64_t started_us, GError **error);
/* Ends every connection, recording and query. */
void server_free(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_free)

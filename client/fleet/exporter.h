/* What `smolder serve` answers: /metrics and /debug/pprof/profile. */
#pragma once

#include "client/fleet/metrics.h"
#include "client/http/server.h"

#define DEFAULT_PROFILE_SECONDS 30
#define MAX_PROFILE_SECONDS 300
#define MAX_PROFILE_REQUESTS 16 /* At one time. */

typedef struct {
    const char *socket_path;
    Metrics *metrics;
    bool has_token, shows_functions;
    int profile_requests; /* Atomic. */
    GMutex encoding;      /* One profile is in memory at a time. */
} Exporter;

/* An HttpHandler, whose data is an Exporter. */
bool exporter_answer(HttpRequest *request, HttpReply *reply, void *exporter, GError **error);

/* The daemon's state as Prometheus metrics. */
#pragma once

#include "client/fleet/exposition.h"
#include "include/errors.h"

/* A daemon that takes longer counts as down. Prometheus waits for 10 seconds by default. */
#define METRICS_TIMEOUT_SECONDS 4

typedef struct Metrics Metrics;

/* `socket_path` may be NULL, and must outlive the result. */
Metrics *metrics_new(const char *socket_path, unsigned functions_per_service);
void metrics_free(Metrics *metrics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Metrics, metrics_free)

/* If the daemon is down, writes just that, and fails. Any thread may call it. */
bool metrics_write(Metrics *metrics, bool with_functions, Exposition *exposition, GError **error);

/* Carry the functions' counters from one run to the next. A file that does not exist is no failure. */
bool metrics_load(Metrics *metrics, const char *path, GError **error);
bool metrics_save(const Metrics *metrics, const char *path, GError **error);

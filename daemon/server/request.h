/* Reads one line from a caller into a checked request. */
#pragma once

#include "daemon/history/selection.h"
#include "include/errors.h"

#define MAX_REQUEST_BYTES (16 << 10)

typedef enum {
    REQUEST_STATUS,
    REQUEST_PROCESSES,
    REQUEST_PROFILE,
    REQUEST_TIMELINE,
    REQUEST_COUNTERS,
    REQUEST_WINDOW,
    REQUEST_CLOSE_WINDOW,
    REQUEST_RECORD,
    REQUEST_STOP,
    REQUEST_DUMP,
    REQUEST_KIND_COUNT,
} RequestKind;

typedef struct {
    RequestKind kind;
    Criteria criteria; /* Without the viewer and the absence. */
    bool packed, by_thread, descendants;
    unsigned points, frequency_hz;
    Mode mode;
    char *reader;
} Request;

/* Clear the request whether this succeeds or not. */
bool request_parse(Request *request, const char *line, size_t length, GError **error);
void request_clear(Request *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

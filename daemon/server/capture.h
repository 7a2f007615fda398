/* Turns the samples of a recording or a dump into profile replies, as far as the viewer may see them.
 * Main thread only. */
#pragma once

#include "daemon/functions.h"
#include "daemon/server/reply.h"

typedef struct Capture Capture;

Capture *capture_new(const FunctionTable *functions, const Viewer *viewer);
void capture_free(Capture *capture);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Capture, capture_free)

/* It lives as long as the capture. */
const SampleSink *capture_sink(Capture *capture);

/* The samples since the last call. Takes over `heading`, as profile_reply_line does. */
GString *capture_take_line(Capture *capture, json_t *heading, bool packed);
/* The name of the first process that it saw, or NULL. */
const char *capture_first_name(const Capture *capture);

/* Moves windows from the daemon's history, through the outbox, to the server. */
#pragma once

#include "client/fleet/exposition.h"
#include "client/fleet/pieces.h"
#include "client/fleet/sender.h"
#include "client/views/view.h"

/* With this many doubtful profiles the pusher reads no further; history holds the rest. */
#define MAX_DOUBTFUL_PROFILES 1000
#define MAX_FAILURES_WHEN_ONCE 5

typedef struct {
    const char *socket_path;
    char *state_dir;
    SenderSettings sender;
    PieceSettings pieces;
    View view;
    int64_t since_us;    /* Where to begin if there is no cursor yet. */
    int64_t patience_us; /* For a profile that draws errors while others are accepted. */
    gboolean once;       /* Ends when all that was sampled before the start is sent. */
} PusherSettings;

typedef struct Pusher Pusher;

/* The settings must outlive the pusher. */
Pusher *pusher_new(const PusherSettings *settings, GError **error);
void pusher_free(Pusher *pusher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pusher, pusher_free)

/* Runs until it is stopped. Unless `once` is set, only trouble with the state directory makes it fail. */
bool pusher_run(Pusher *pusher, GError **error);

/* These two are for other threads. A stop lets the request that is under way finish. */
void pusher_stop(Pusher *pusher);
void pusher_write_metrics(Pusher *pusher, Exposition *exposition);

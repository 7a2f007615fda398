/* The pusher's durable state: its place in history, the requests that are under way, and its totals.
 * A request is stored before it is first sent, so a resend is the same to the byte, whatever restarts. */
#pragma once

#include "client/fleet/pieces.h"

typedef struct Outbox Outbox;

/* Fails if another pusher uses the file. After any failure of the functions below, the outbox must be freed.
 */
Outbox *outbox_open(const char *path, GError **error);
void outbox_free(Outbox *outbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Outbox, outbox_free)

typedef struct {
    int64_t profiles, samples, bytes;
} Totals;

typedef struct {
    int64_t cursor; /* 0 before the first window. */
    Totals accepted, refused;
    int64_t fresh, doubtful; /* How many are pending. A doubtful one has had an unclear answer. */
    int64_t oldest_us;       /* The time of the oldest that is pending, or 0. */
} OutboxState;

bool outbox_state(Outbox *outbox, OutboxState *state, GError **error);

/* Stores an array of Piece and moves the cursor: both, or neither. */
bool outbox_add(Outbox *outbox, const GArray *pieces, int64_t cursor, GError **error);

typedef struct {
    int64_t id;
    Piece piece;
    int64_t first_doubt_us, last_doubt_us; /* Since the Unix epoch; 0 for a fresh one. */
} Pending;

void pending_clear(Pending *pending);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pending, pending_clear)

/* Fresh requests come first, by age, then the doubtful ones that have waited longest. There must be more
 * than `skipped`. */
bool outbox_next(Outbox *outbox, int skipped, Pending *pending, GError **error);
bool outbox_doubt(Outbox *outbox, const Pending *pending, int64_t now_us, GError **error);
/* Counts the request and forgets it. */
bool outbox_settle(Outbox *outbox, const Pending *pending, bool accepted, GError **error);

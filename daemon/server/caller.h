/* What the server's files share: the server, and its callers. Main thread only. */
#pragma once

#include "daemon/server/capture.h"
#include "daemon/server/peer.h"
#include "daemon/server/query.h"
#include "daemon/server/server.h"

/* Below the profiler's and history's, so that no crowd of callers delays them. */
#define SERVER_PRIORITY (SD_EVENT_PRIORITY_NORMAL + 10)
#define MAX_UNSENT_BYTES_PER_USER (32 << 20)

typedef struct Scheduler Scheduler;
typedef struct Stream Stream;

/* What the callers of one uid have in common. */
typedef struct {
    uid_t uid;
    unsigned callers, recordings;
    size_t unsent_bytes;
    int64_t last_turn_us;
} User;

struct Server {
    sd_event *loop;
    FunctionTable *functions;
    Profiler *profiler;
    History *history;
    Scheduler *scheduler;
    int64_t started_us, closed_window_us;
    char *bound_path;
    gid_t trusted_group;
    sd_event_source *listener, *retry_timer;
    GQueue callers;    /* The longest idle first. */
    GHashTable *users; /* uid -> User, while they have callers. */
    unsigned max_callers, recordings;
    size_t unsent_bytes;
};

typedef struct {
    GList link;
    Server *server;
    User *user;
    Peer peer;
    sd_event_source *source;
    GString *input;
    bool input_ended;
    GQueue output; /* GString */
    size_t sent_of_first, unsent_bytes;
    int64_t active_us; /* When it last sent or read anything, by the monotonic clock. */

    /* At most one of these is at work. A request becomes a query when its first turn comes. */
    Request *waiting;
    Query *query;
    Stream *stream;
} Caller;

/* caller.c. Takes over the socket. */
void caller_start(Server *server, int socket, const Peer *peer);
void caller_free(Caller *caller);
/* Takes over the line. It goes out from the loop. */
void caller_send(Caller *caller, GString *line);

/* answer.c */
void answer_request(Caller *caller, const char *line, size_t length);
/* Makes the waiting request a query, over the samples up to now. */
void answer_start_query(Caller *caller);

/* stream.c: a recording and its replies. */
bool stream_start(Caller *caller, const Request *request, GError **error);
/* Ends it, with a last reply if `reply` is set. */
void stream_stop(Caller *caller, bool reply);

/* scheduler.c: gives the callers' queries turns on a few threads. */
Scheduler *scheduler_new(Server *server, GError **error);
/* Waits for the steps that are running. */
void scheduler_free(Scheduler *scheduler);
/* To be called when a caller may have become ready for a step. */
void scheduler_poke(Scheduler *scheduler);
/* Frees the caller's query, now or when its step ends. */
void scheduler_abandon(Scheduler *scheduler, Caller *caller);

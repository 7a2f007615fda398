/* Answers the requests that read history, in steps that can run on any thread. */
#pragma once

#include "daemon/server/reply.h"
#include "daemon/server/request.h"

#define MAX_LISTED_PROCESSES 20000

typedef struct {
    Request request;
    Selection *selection;
    int64_t period_ns;
    GString *line; /* The last step's reply, for the caller to take. */
    bool finished;
} Query;

/* Main thread. Takes over the request's contents, and what history has in memory now. */
Query *query_new(Request *request, History *history);
void query_free(Query *query);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Query, query_free)

void query_step(Query *query);

/* The kinds of query. Each reads an open selection. The first adds a part, and says whether more follow. */
bool profile_query(Selection *selection, ProfileReply *reply, int64_t *period_ns);
json_t *timeline_query(Selection *selection, unsigned points);
json_t *processes_query(Selection *selection);

/* The server's side of the page of `smolder web`. client/web/api.js is the other side. */
#pragma once

#include "client/http/server.h"
#include "client/query.h"
#include "client/views/view.h"

typedef struct {
    const Profile *saved; /* NULL to ask the daemon. */
    const char *socket_path;
    View view;
    GMutex lock; /* One query at a time bounds the memory. */
} Explorer;

/* An HttpHandler for an Explorer. Everything needs the token. */
bool explorer_answer(HttpRequest *request, HttpReply *reply, void *data, GError **error);

/* The end of a URL that opens the page on this selection. */
char *explorer_fragment(const Selector *selector);

/* The reverse: reads `all`, `pid:N`, `tree:N` (with descendants), `service:NAME`, `unit:NAME` or
 * `container:ID`. The selector points into `text`. Fails with ERROR_USAGE. */
bool explorer_parse_target(const char *text, Selector *selector, GError **error);
/* Reads SINCE-UNTIL, in seconds since the Unix epoch. Either, or all of it, may be left out. */
bool explorer_parse_span(const char *text, Span *span, GError **error);

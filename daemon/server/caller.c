/* One connection: lines in, lines out, and never a wait. */
#include "daemon/server/caller.h"

#include <sys/socket.h>

static void free_line(gpointer line) {
    g_string_free(line, TRUE);
}

static void count_unsent(Caller *caller, ssize_t bytes) {
    caller->unsent_bytes += bytes;
    caller->user->unsent_bytes += bytes;
    caller->server->unsent_bytes += bytes;
}

void caller_free(Caller *caller) {
    Server *server = caller->server;
    if (caller->stream)
        stream_stop(caller, false);
    scheduler_abandon(server->scheduler, caller);
    count_unsent(caller, -(ssize_t)caller->unsent_bytes);
    g_queue_clear_full(&caller->output, free_line);
    g_queue_unlink(&server->callers, &caller->link);
    if (--caller->user->callers == 0)
        g_hash_table_remove(server->users, GUINT_TO_POINTER(caller->user->uid));
    sd_event_source_disable_unref(caller->source);
    g_string_free(caller->input, TRUE);
    g_free(caller);
}

static void mark_active(Caller *caller) {
    caller->active_us = g_get_monotonic_time();
    g_queue_unlink(&caller->server->callers, &caller->link);
    g_queue_push_tail_link(&caller->server->callers, &caller->link);
}

/* The first request's length with its line break; 0 if it is not all here. The last needs no line break. */
static size_t request_length(const Caller *caller) {
    const GString *input = caller->input;
    const char *end = memchr(input->str, '\n', input->len);
    return end ? (size_t)(end + 1 - input->str) : caller->input_ended ? input->len : 0;
}

/* A caller that does not read gets no more answers, except that it can always stop its recording. */
static bool can_answer(const Caller *caller) {
    return !caller->waiting && !caller->query && (!caller->unsent_bytes || caller->stream);
}

/* Asking to write is also how a caller with another request ready gets its next turn in the loop. */
static void choose_events(Caller *caller) {
    bool has_request = request_length(caller) > 0;
    sd_event_source_set_io_events(
        caller->source, (has_request || caller->input_ended ? 0 : EPOLLIN) |
                            (caller->unsent_bytes || (has_request && can_answer(caller)) ? EPOLLOUT : 0));
}

void caller_send(Caller *caller, GString *line) {
    if (!caller->unsent_bytes)
        mark_active(caller);
    g_queue_push_tail(&caller->output, line);
    count_unsent(caller, (ssize_t)line->len);
    choose_events(caller);
}

static bool write_output(Caller *caller, int socket) {
    for (GString *line; (line = g_queue_peek_head(&caller->output));) {
        ssize_t count =
            send(socket, line->str + caller->sent_of_first, line->len - caller->sent_of_first, MSG_NOSIGNAL);
        if (count < 0)
            return errno == EAGAIN || errno == EINTR;
        mark_active(caller);
        count_unsent(caller, -count);
        caller->sent_of_first += count;
        if (caller->sent_of_first < line->len)
            break;
        caller->sent_of_first = 0;
        free_line(g_queue_pop_head(&caller->output));
    }
    return true;
}

static bool read_input(Caller *caller, int socket) {
    char bytes[MAX_REQUEST_BYTES];
    ssize_t count = recv(socket, bytes, MAX_REQUEST_BYTES - caller->input->len, 0);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR;
    mark_active(caller);
    g_string_append_len(caller->input, bytes, count);
    caller->input_ended = count == 0;
    if (caller->input->len == MAX_REQUEST_BYTES && !request_length(caller)) {
        g_autoptr(GError) error =
            g_error_new(SMOLDER_ERROR, ERROR_LIMIT, "a request may have at most %d bytes", MAX_REQUEST_BYTES);
        caller_send(caller, reply_error_line(error));
        g_string_truncate(caller->input, 0);
        caller->input_ended = true;
    }
    return true;
}

/* Answers one request at most, so that callers take turns. Says whether the connection goes on. */
static bool serve(Caller *caller, int socket, uint32_t events) {
    if (events & (EPOLLHUP | EPOLLERR) || (events & EPOLLIN && !read_input(caller, socket)))
        return false;
    size_t length = request_length(caller);
    if (length && can_answer(caller)) {
        if (strspn(caller->input->str, " \t\r\n") < length)
            answer_request(caller, caller->input->str, length);
        g_string_erase(caller->input, 0, (gssize)length);
    }
    if (!write_output(caller, socket))
        return false;
    choose_events(caller);
    return !caller->input_ended || caller->input->len || caller->stream || !can_answer(caller);
}

static int on_socket(sd_event_source *source, int socket, uint32_t events, void *data) {
    (void)source;
    Caller *caller = data;
    Scheduler *scheduler = caller->server->scheduler;
    if (!serve(caller, socket, events))
        caller_free(caller);
    scheduler_poke(scheduler);
    return 0;
}

void caller_start(Server *server, int socket, const Peer *peer) {
    sd_event_source *source;
    if (sd_event_add_io(server->loop, &source, socket, EPOLLIN, on_socket, NULL) < 0) {
        close(socket);
        return;
    }
    User *user = g_hash_table_lookup(server->users, GUINT_TO_POINTER(peer->viewer.uid));
    if (!user) {
        user = g_memdup2(&(User){.uid = peer->viewer.uid}, sizeof(User));
        g_hash_table_insert(server->users, GUINT_TO_POINTER(user->uid), user);
    }
    user->callers++;
    Caller *caller = g_new(Caller, 1);
    *caller = (Caller){
        .link.data = caller,
        .server = server,
        .user = user,
        .peer = *peer,
        .source = source,
        .input = g_string_new(NULL),
    };
    g_queue_push_tail_link(&server->callers, &caller->link);
    sd_event_source_set_userdata(source, caller);
    sd_event_source_set_io_fd_own(source, true);
    sd_event_source_set_priority(source, SERVER_PRIORITY);
}

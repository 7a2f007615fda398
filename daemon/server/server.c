/* Accepts callers, within limits that keep one user from crowding out the others. */
#include "daemon/server/caller.h"
#include "daemon/server/listener.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define MAX_CALLERS 2048
#define MAX_CALLERS_PER_USER 128
#define ACCEPT_RETRY_US (100 * G_TIME_SPAN_MILLISECOND)

/* Ends the longest idle connection of this user or, for NULL, of the user who has the most. */
static bool end_idle_caller(Server *server, const User *user) {
    Caller *chosen = NULL;
    for (GList *link = server->callers.head; link; link = link->next) {
        Caller *caller = link->data;
        if (!caller->stream && (user ? caller->user == user : true) &&
            (!chosen || caller->user->callers > chosen->user->callers) &&
            (!user || !(caller->waiting || caller->query) || caller->unsent_bytes))
            chosen = caller;
    }
    if (chosen)
        caller_free(chosen);
    return chosen != NULL;
}

static bool make_room(Server *server, const Viewer *viewer) {
    const User *user = g_hash_table_lookup(server->users, GUINT_TO_POINTER(viewer->uid));
    if (user && !viewer->sees_all && user->callers >= MAX_CALLERS_PER_USER)
        return end_idle_caller(server, user);
    return server->callers.length < server->max_callers || end_idle_caller(server, NULL);
}

static void turn_away(int socket) {
    g_autoptr(GError) error =
        g_error_new(SMOLDER_ERROR, ERROR_LIMIT, "too many connections to the daemon are at work: try again");
    g_autoptr(GString) line = reply_error_line(error);
    (void)send(socket, line->str, line->len, MSG_NOSIGNAL);
    close(socket);
}

static int on_retry(sd_event_source *source, uint64_t due_us, void *data) {
    (void)source, (void)due_us;
    return sd_event_source_set_enabled(((Server *)data)->listener, SD_EVENT_ON);
}

static int on_listener(sd_event_source *source, int listener, uint32_t events, void *data) {
    (void)events;
    Server *server = data;
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) {
        /* Out of descriptors or memory, the listener stays readable: pause, or the loop would spin. */
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED && !end_idle_caller(server, NULL)) {
            sd_event_source_set_enabled(source, SD_EVENT_OFF);
            sd_event_source_set_time_relative(server->retry_timer, ACCEPT_RETRY_US);
            sd_event_source_set_enabled(server->retry_timer, SD_EVENT_ONESHOT);
        }
        return 0;
    }
    Peer peer;
    if (peer_identify(socket, server->trusted_group, &peer) && make_room(server, &peer.viewer))
        caller_start(server, socket, &peer);
    else
        turn_away(socket);
    return 0;
}

static bool start_listening(Server *server, int listener, GError **error) {
    (void)fcntl(listener, F_SETFL, fcntl(listener, F_GETFL) | O_NONBLOCK);
    int result = sd_event_add_io(server->loop, &server->listener, listener, EPOLLIN, on_listener, server);
    if (result < 0) {
        close(listener);
    } else {
        sd_event_source_set_io_fd_own(server->listener, true);
        sd_event_source_set_priority(server->listener, SERVER_PRIORITY);
        result = sd_event_add_time(server->loop, &server->retry_timer, CLOCK_MONOTONIC, UINT64_MAX,
                                   ACCEPT_RETRY_US, on_retry, server);
    }
    errno = -result;
    return result >= 0 || fail_errno(error, "cannot watch the socket");
}

Server *server_new(const Settings *settings, int listener, sd_event *loop, FunctionTable *functions,
                   Profiler *profiler, History *history, int64_t started_us, GError **error) {
    /* Half of the descriptors stay free for sampling and for the store. */
    struct rlimit descriptors = {0};
    (void)getrlimit(RLIMIT_NOFILE, &descriptors);
    g_autoptr(Server) server = g_new(Server, 1);
    *server = (Server){
        .loop = loop,
        .functions = functions,
        .profiler = profiler,
        .history = history,
        .started_us = started_us,
        .trusted_group = peer_find_trusted_group(),
        .users = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .max_callers = MIN(descriptors.rlim_cur / 2, MAX_CALLERS),
    };
    if (listener < 0) {
        if ((listener = listener_bind(settings->socket_path, error)) < 0)
            return NULL;
        server->bound_path = g_strdup(settings->socket_path);
    }
    if (!start_listening(server, listener, error) || !(server->scheduler = scheduler_new(server, error)))
        return NULL;
    return g_steal_pointer(&server);
}

void server_free(Server *server) {
    if (server->bound_path)
        (void)unlink(server->bound_path);
    sd_event_source_disable_unref(server->listener);
    sd_event_source_disable_unref(server->retry_timer);
    while (server->callers.head)
        caller_free(server->callers.head->data);
    g_clear_pointer(&server->scheduler, scheduler_free);
    g_hash_table_unref(server->users);
    g_free(server->bound_path);
    g_free(server);
}

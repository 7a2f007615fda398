/* smolder push: reads the options, and runs the pusher until a signal comes. */
#include "client/commands.h"
#include "client/fleet/pusher.h"
#include "client/http/server.h"
#include "client/times.h"

#include <signal.h>
#include <unistd.h>

#define DEFAULT_SINCE "30m"
#define DEFAULT_TIMEOUT "30s"
#define DEFAULT_PATIENCE "1h"

typedef struct {
    PusherSettings settings;
    char **labels;
    char *since, *timeout, *patience, *frames, *by, *address;
} Options;

static void options_clear(Options *options) {
    SenderSettings *sender = &options->settings.sender;
    char *texts[] = {sender->url,
                     sender->proxy,
                     sender->ca_file,
                     sender->tenant,
                     sender->token_file,
                     sender->basic_auth_file,
                     options->since,
                     options->timeout,
                     options->patience,
                     options->frames,
                     options->by,
                     options->address,
                     options->settings.state_dir};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_strfreev(options->labels);
    g_clear_pointer(&options->settings.pieces.labels, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

static bool parse_options(Invocation *invocation, Options *options, GError **error) {
    PusherSettings *settings = &options->settings;
    SenderSettings *sender = &settings->sender;
    const GOptionEntry entries[] = {
        {"url", 0, 0, G_OPTION_ARG_STRING, &sender->url, "Pyroscope's address", "URL"},
        {"label", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->labels,
         "Add a label to every profile, or replace `host`", "NAME=VALUE"},
        {"token-file", 0, 0, G_OPTION_ARG_FILENAME, &sender->token_file, "Holds a bearer token", "FILE"},
        {"basic-auth-file", 0, 0, G_OPTION_ARG_FILENAME, &sender->basic_auth_file, "Holds USER:PASSWORD",
         "FILE"},
        {"cleartext-credentials", 0, 0, G_OPTION_ARG_NONE, &sender->cleartext_credentials,
         "Allow credentials over http:// to another host", NULL},
        {"tenant", 0, 0, G_OPTION_ARG_STRING, &sender->tenant, "Sent as X-Scope-OrgID", "ID"},
        {"ca-file", 0, 0, G_OPTION_ARG_FILENAME, &sender->ca_file,
         "Trust these certificates in place of the system's", "FILE"},
        {"proxy", 0, 0, G_OPTION_ARG_STRING, &sender->proxy, "In place of https_proxy and http_proxy", "URL"},
        {"state-dir", 0, 0, G_OPTION_ARG_FILENAME, &settings->state_dir,
         "Where to keep the cursor (default: ~/.local/state/smolder)", "DIR"},
        {"since", 0, 0, G_OPTION_ARG_STRING, &options->since,
         "Where to begin if there is no cursor yet (default: " DEFAULT_SINCE ")", "TIME"},
        {"once", 0, 0, G_OPTION_ARG_NONE, &settings->once, "Send all that was sampled so far, and exit",
         NULL},
        {"listen", 0, 0, G_OPTION_ARG_STRING, &options->address, "Serve the pusher's own /metrics",
         "HOST:PORT"},
        {"frames", 0, 0, G_OPTION_ARG_STRING, &options->frames, "python, mixed (default) or all", "WHICH"},
        {"by", 0, 0, G_OPTION_ARG_STRING, &options->by, "function (default) or line", "WHAT"},
        {"timeout", 0, 0, G_OPTION_ARG_STRING, &options->timeout,
         "For one request (default: " DEFAULT_TIMEOUT ")", "DURATION"},
        {"patience", 0, 0, G_OPTION_ARG_STRING, &options->patience,
         "For a profile that draws HTTP 500 while others pass (default: " DEFAULT_PATIENCE ")", "DURATION"},
        {"max-bytes", 0, 0, G_OPTION_ARG_INT, &settings->pieces.max_bytes,
         "Split profiles above this size, uncompressed (default: 1048576)", "N"},
        {"max-stacks", 0, 0, G_OPTION_ARG_INT, &settings->pieces.max_stacks,
         "Split profiles with more stacks (default: " G_STRINGIFY(DEFAULT_PIECE_STACKS) ")", "N"},
        G_OPTION_ENTRY_NULL,
    };
    return command_parse(invocation, entries, error, NULL);
}

static bool complete_settings(const Invocation *invocation, Options *options, GError **error) {
    PusherSettings *settings = &options->settings;
    if (!settings->sender.url || invocation->argc > 1)
        return fail(error, ERROR_USAGE, "push takes only options, and needs --url");
    if (settings->pieces.max_bytes < 1 || settings->pieces.max_stacks < 1)
        return fail(error, ERROR_USAGE, "--max-bytes and --max-stacks must be above 0");
    settings->socket_path = invocation->socket_path;
    if (!settings->state_dir)
        settings->state_dir = g_build_filename(g_get_user_state_dir(), "smolder", NULL);
    settings->pieces.labels = pieces_labels(options->labels, error);
    return settings->pieces.labels &&
           (!options->frames || view_set(&settings->view, "frames", options->frames, error)) &&
           (!options->by || view_set(&settings->view, "by", options->by, error)) &&
           parse_moment(options->since ?: DEFAULT_SINCE, g_get_real_time(), &settings->since_us, error) &&
           parse_duration(options->patience ?: DEFAULT_PATIENCE, &settings->patience_us, error) &&
           parse_duration(options->timeout ?: DEFAULT_TIMEOUT, &settings->sender.timeout_us, error) &&
           (settings->sender.timeout_us > 0 || fail(error, ERROR_USAGE, "--timeout must be above 0"));
}

static bool answer(HttpRequest *request, HttpReply *reply, void *pusher, GError **error) {
    if (!g_str_equal(http_request_path(request), "/metrics"))
        return fail(error, ERROR_NOT_FOUND, "this server has only /metrics");
    reply->content_type = EXPOSITION_CONTENT_TYPE;
    pusher_write_metrics(pusher, &(Exposition){.text = reply->body});
    return true;
}

/* Returns a GError or NULL, after waking the main thread. */
static void *work(void *pusher) {
    GError *error = NULL;
    (void)pusher_run(pusher, &error);
    (void)kill(getpid(), SIGTERM);
    return error;
}

static bool run_push(Invocation *invocation, GError **error) {
    g_auto(Options) options = {
        .settings = {.pieces = {.max_bytes = DEFAULT_PIECE_BYTES, .max_stacks = DEFAULT_PIECE_STACKS},
                     .view = {.frames = FRAMES_MIXED, .bare = true}}};
    if (!parse_options(invocation, &options, error) || !complete_settings(invocation, &options, error))
        return false;
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
    (void)signal(SIGPIPE, SIG_IGN);

    g_autoptr(Pusher) pusher = pusher_new(&options.settings, error);
    g_autoptr(HttpServer) server =
        pusher && options.address ? http_server_new(options.address, NULL, answer, pusher, error) : NULL;
    if (!pusher || (options.address && !server))
        return false;
    GThread *worker = g_thread_new("pusher", work, pusher);
    if (server) {
        fprintf(stderr, "smolder: serving %s/metrics\n", http_server_url(server));
        http_server_run(server);
    } else {
        (void)TEMP_FAILURE_RETRY(sigwaitinfo(&stop_signals, NULL));
    }
    pusher_stop(pusher);
    GError *failure = g_thread_join(worker);
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

const Command push_command = {
    .name = "push",
    .arguments = "--url URL",
    .summary = PUSH_SUMMARY,
    .examples = "  smolder push --url http://pyroscope:4040 --label region=eu\n"
                "  smolder push --url https://profiles.example.org --basic-auth-file login --tenant shop\n"
                "  smolder push --url http://localhost:4040 --since 10m --once",
    .run = run_push,
};

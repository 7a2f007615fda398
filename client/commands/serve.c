/* smolder serve: offers metrics and profiles over HTTP, or writes the metrics to a file once. */
#include "client/commands.h"
#include "client/fleet/exporter.h"
#include "client/fleet/hot_functions.h"
#include "client/fleet/secret.h"
#include "client/output.h"

#define DEFAULT_ADDRESS "127.0.0.1:9765"
#define TOP_NOT_GIVEN G_MININT

/* A daemon that is down is a result, which the file reports. */
static bool write_textfile(Metrics *metrics, const char *path, bool with_functions, GError **error) {
    g_autofree char *state_path = g_strconcat(path, ".state", NULL);
    bool keeps_state = with_functions && !g_str_equal(path, "-");
    g_autoptr(Output) output = output_open(path, error);
    if (!output || (keeps_state && !metrics_load(metrics, state_path, error)))
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GError) cause = NULL;
    if (!metrics_write(metrics, with_functions, &(Exposition){.text = text}, &cause))
        fprintf(stderr, "smolder: %s\n", cause->message);
    (void)fwrite(text->str, 1, text->len, output->stream);
    return (!keeps_state || metrics_save(metrics, state_path, error)) && output_commit(output, error);
}

static bool serve(Exporter *exporter, const char *address, const char *token_file, GError **error) {
    g_autofree char *token = token_file ? secret_read(token_file, error) : NULL;
    if (token_file && !token)
        return false;
    exporter->has_token = token != NULL;
    g_autoptr(HttpServer) server = http_server_new(address, token, exporter_answer, exporter, error);
    if (!server)
        return false;
    fprintf(stderr, "smolder: serving %s/metrics\n", http_server_url(server));
    if (token && !http_server_is_loopback(server))
        fputs("smolder: the token and the profiles cross the network unencrypted\n", stderr);
    http_server_run(server);
    return true;
}

static bool run_serve(Invocation *invocation, GError **error) {
    g_autofree char *address = NULL;
    g_autofree char *token_file = NULL;
    g_autofree char *textfile = NULL;
    int top = TOP_NOT_GIVEN;
    const GOptionEntry entries[] = {
        {"listen", 0, 0, G_OPTION_ARG_STRING, &address, "Where to serve (default: " DEFAULT_ADDRESS ")",
         "HOST:PORT"},
        {"token-file", 0, 0, G_OPTION_ARG_FILENAME, &token_file,
         "Give functions and profiles to those who bear the token in this file", "FILE"},
        {"top", 0, 0, G_OPTION_ARG_INT, &top,
         "Name this many functions of each service (default: 10; in a file, 0)", "N"},
        {"textfile", 0, 0, G_OPTION_ARG_FILENAME, &textfile,
         "Write the metrics here once, for node_exporter, and exit", "FILE.prom"},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, NULL))
        return false;
    if (textfile && (address || token_file))
        return fail(error, ERROR_USAGE,
                    "--textfile goes with neither --listen nor --token-file; --top N adds functions to it, "
                    "for all who can read the file");
    if (top == TOP_NOT_GIVEN)
        top = token_file ? DEFAULT_FUNCTIONS_PER_SERVICE : 0;
    if (top < 0 || top > MAX_FUNCTION_SERIES)
        return fail(error, ERROR_USAGE, "--top takes a number from 0 to %d", MAX_FUNCTION_SERIES);
    if (top && !textfile && !token_file)
        return fail(error, ERROR_USAGE, "function names are served only with --token-file");

    g_autoptr(Metrics) metrics = metrics_new(invocation->socket_path, top);
    if (textfile)
        return write_textfile(metrics, textfile, top > 0, error);
    Exporter exporter = {
        .socket_path = invocation->socket_path, .metrics = metrics, .shows_functions = top > 0};
    return serve(&exporter, address ? address : DEFAULT_ADDRESS, token_file, error);
}

const Command serve_command = {
    .name = "serve",
    .arguments = "",
    .summary = SERVE_SUMMARY,
    .examples = "  smolder serve\n"
                "  smolder serve --listen 0.0.0.0:9765 --token-file /etc/smolder/serve.token\n"
                "  smolder serve --textfile /var/lib/prometheus/node-exporter/smolder.prom",
    .run = run_serve,
};

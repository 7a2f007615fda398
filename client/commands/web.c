/* smolder web: serves a page for exploring the daemon's history or a saved profile. */
#include "client/commands.h"
#include "client/http/explorer.h"
#include "client/target.h"

#include <sys/random.h>

#define DEFAULT_ADDRESS "127.0.0.1:0"
#define TOKEN_BYTES 16

static char *new_token(GError **error) {
    guint8 bytes[TOKEN_BYTES];
    if (getentropy(bytes, sizeof bytes) < 0) {
        (void)fail_errno(error, "cannot make a token");
        return NULL;
    }
    GString *token = g_string_new(NULL);
    for (size_t i = 0; i < sizeof bytes; i++)
        g_string_append_printf(token, "%02x", bytes[i]);
    return g_string_free(token, FALSE);
}

/* Fails now, in the terminal, rather than later in the browser. */
static bool daemon_answers(const char *socket_path, GError **error) {
    g_autoptr(Connection) connection = connection_new(socket_path, error);
    return connection != NULL;
}

static bool run_web(Invocation *invocation, GError **error) {
    g_auto(Target) target = {0};
    Explorer explorer = {0};
    g_autofree char *address = NULL;
    const GOptionEntry entries[] = {
        {"listen", 0, 0, G_OPTION_ARG_STRING, &address, "Where to serve (default: a free port on loopback)",
         "HOST:PORT"},
        G_OPTION_ENTRY_NULL,
    };
    if (!command_parse(invocation, entries, error, target_option_group(&target),
                       view_option_group(&explorer.view), NULL))
        return false;
    Selector *selector = &target.selector;
    selector->all |= invocation->argc < 2 && !selector->service && !selector->unit && !selector->container;
    if (!target_parse(&target, invocation, error))
        return false;
    g_autoptr(Profile) saved = target.path ? target_read(&target, NULL, true, error) : NULL;
    if (target.path ? !saved : !daemon_answers(invocation->socket_path, error))
        return false;
    explorer.saved = saved;
    explorer.socket_path = invocation->socket_path;

    g_autofree char *token = new_token(error);
    g_autoptr(HttpServer) server =
        token ? http_server_new(address ? address : DEFAULT_ADDRESS, token, explorer_answer, &explorer, error)
              : NULL;
    if (!server)
        return false;
    g_autofree char *fragment = saved ? g_strdup("") : explorer_fragment(selector);
    printf("%s/?token=%s%s\n", http_server_url(server), token, fragment);
    if (fflush(stdout) != 0)
        return fail_errno(error, "cannot write the address");
    if (!http_server_is_loopback(server))
        fputs("smolder: the token and the profiles cross the network unencrypted; `ssh -L` avoids that\n",
              stderr);
    fputs("Open that address in a browser. Whoever has it sees what you see. Ctrl-C stops.\n", stderr);
    http_server_run(server);
    return true;
}

const Command web_command = {
    .name = "web",
    .arguments = "[TARGET]",
    .summary = WEB_SUMMARY,
    .examples = "  smolder web\n"
                "  smolder web --service shop --since 02:30 --until 03:30\n"
                "  smolder web report.pb.gz --listen 8080",
    .run = run_web,
};

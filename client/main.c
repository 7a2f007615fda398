/* smolder: finds the subcommand, runs it and reports its error. */
#include "client/commands.h"
#include "include/text.h"

#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define COMMAND_ADDRESS(name) &name##_command,
static const Command *const COMMANDS[] = {FOR_EACH_COMMAND(COMMAND_ADDRESS) NULL};

static void print_help(FILE *stream) {
    fputs("Usage: smolder [--socket PATH] COMMAND [ARGUMENT...]\n\nCommands:\n", stream);
    for (const Command *const *command = COMMANDS; *command; command++)
        fprintf(stream, "  %-8s %s\n", (*command)->name, (*command)->summary);
    fputs("\n`smolder COMMAND --help` gives a command's options and examples.\n", stream);
}

static const Command *find_command(const char *name) {
    const Command *const *command = COMMANDS;
    while (*command && !g_str_equal((*command)->name, name))
        command++;
    return *command;
}

/* Moves a leading --socket behind the command's name, where the command's parser finds it. */
static void move_name_first(int argc, char **argv) {
    int name_at = g_str_equal(argv[1], "--socket") ? 3 : g_str_has_prefix(argv[1], "--socket=") ? 2 : 1;
    if (name_at >= argc)
        return;
    char *name = argv[name_at];
    memmove(argv + 2, argv + 1, (name_at - 1) * sizeof *argv);
    argv[1] = name;
}

static bool dispatch(Invocation *invocation, GError **error) {
    const char *name = invocation->argv[0];
    invocation->command = find_command(name);
    if (!invocation->command)
        return fail(error, ERROR_USAGE, "there is no command '%s'", name);
    g_autofree char *program = g_strconcat("smolder ", name, NULL);
    g_set_prgname(program);
    if (!invocation->command->run(invocation, error))
        return false;
    return (fflush(stdout) == 0 && !ferror(stdout)) || fail_errno(error, "cannot write the result");
}

/* Otherwise a socket or file would get a closed stream's number, and with it our messages. */
static void occupy_closed_streams(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            (void)open("/dev/null", O_PATH | O_CLOEXEC);
}

int main(int argc, char **argv) {
    occupy_closed_streams();
    setlocale(LC_CTYPE, "C.UTF-8"); /* All our text is UTF-8, but libraries would go by the locale. */
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    move_name_first(argc, argv);
    if (argc == 3 && g_str_equal(argv[1], "help") && !g_str_equal(argv[2], "help")) {
        argv[1] = argv[2];
        argv[2] = (char *)"--help";
    }
    if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1])) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (g_str_equal(argv[1], "--version")) {
        puts("smolder " SMOLDER_VERSION);
        return EXIT_SUCCESS;
    }

    g_set_prgname("smolder");
    Invocation invocation = {.argc = argc - 1, .argv = argv + 1};
    g_autoptr(GError) error = NULL;
    bool succeeded = dispatch(&invocation, &error);
    g_free(invocation.socket_path);
    if (succeeded)
        return invocation.exit_status;
    g_autofree char *message = text_printable(error->message, strlen(error->message));
    fprintf(stderr, "smolder: %s\n", message);
    if (!g_error_matches(error, SMOLDER_ERROR, ERROR_USAGE))
        return EXIT_FAILURE;
    fprintf(stderr, "Try `%s --help`.\n", g_get_prgname());
    return EXIT_USAGE;
}

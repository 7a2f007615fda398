/* The main process under systemd, which ends when the daemon has finished. */
#include "daemon/stand_in.h"

#include "include/errors.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define DISMISSAL SIGUSR1
#define EXIT_WAIT_SECONDS 1

G_GNUC_NORETURN static void stand_in_for(pid_t daemon, const sigset_t *signals) {
    closefrom(STDERR_FILENO + 1);
    (void)prctl(PR_SET_NAME, "(smolderd)");
    int status = EXIT_FAILURE;
    for (siginfo_t event;;) {
        int number = sigwaitinfo(signals, &event);
        if (number == SIGALRM) {
            g_message("leaving a thread behind: it waits for a file system that does not answer");
            _exit(status);
        } else if (number == DISMISSAL && event.si_pid == daemon) {
            status = event.si_value.sival_int;
            alarm(EXIT_WAIT_SECONDS);
        } else if (number == SIGCHLD && waitpid(daemon, &status, WNOHANG) == daemon) {
            if (WIFSIGNALED(status))
                g_critical("the daemon has ended: %s", g_strsignal(WTERMSIG(status)));
            _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
        } else if (number == SIGTERM || number == SIGINT || number == SIGHUP) {
            (void)kill(daemon, number);
        }
    }
}

bool stand_in_start(pid_t *stand_in, GError **error) {
    if (!g_getenv("NOTIFY_SOCKET"))
        return true;
    static const int HANDLED[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGALRM, DISMISSAL};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(HANDLED); i++)
        sigaddset(&signals, HANDLED[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    pid_t parent = getpid(), daemon = fork();
    if (daemon < 0)
        return fail_errno(error, "cannot fork");
    if (daemon > 0)
        stand_in_for(daemon, &signals);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    g_unsetenv("WATCHDOG_PID"); /* The signs of life are the daemon's to give. */
    *stand_in = parent;
    return true;
}

void stand_in_dismiss(pid_t stand_in, int status) {
    if (stand_in)
        (void)sigqueue(stand_in, DISMISSAL, (union sigval){.sival_int = status});
}

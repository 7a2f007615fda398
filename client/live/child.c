/* Starts the command, passes signals to it and measures it. */
#include "client/live/child.h"

#include "client/live/user.h"
#include "include/cleanup.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_BY_SIGNAL 128

/* The signals that stop a job are left alone: they reach the whole process group. */
static const int HELD_SIGNALS[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                   SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD};

Child *child_new(GError **error) {
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < G_N_ELEMENTS(HELD_SIGNALS); i++)
        sigaddset(&held, HELD_SIGNALS[i]);
    int signals = signalfd(-1, &held, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        (void)fail_errno(error, "cannot watch over a command");
        return NULL;
    }
    Child *child = g_new0(Child, 1);
    child->signals = signals;
    sigprocmask(SIG_BLOCK, &held, &child->earlier_mask);
    /* Were SIGCHLD ignored, the exit status would be lost. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->earlier_child_action);
    return child;
}

void child_free(Child *child) {
    child_attend(child);
    close(child->signals);
    sigprocmask(SIG_SETMASK, &child->earlier_mask, NULL);
    g_free(child);
}

G_GNUC_NORETURN static void become_command(const Child *child, char **command, char **environment,
                                           int report) {
    sigaction(SIGCHLD, &child->earlier_child_action, NULL);
    sigprocmask(SIG_SETMASK, &child->earlier_mask, NULL);
    /* So that the search uses the command's PATH. */
    environ = environment;
    if (user_commit())
        execvp(command[0], command);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) > 0 && cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

bool child_start(Child *child, char **command, char **environment, GError **error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot run %s", command[0]);
    g_auto(Descriptor) report = ends[0];
    child->usage = (Usage){0};
    child->started_us = g_get_monotonic_time();
    pid_t pid = fork();
    if (pid == 0)
        become_command(child, command, environment, ends[1]);
    int cause = errno;
    close(ends[1]);
    if (pid > 0 && read(report, &cause, sizeof cause) <= 0) {
        child->pid = pid;
        return true;
    }
    if (pid > 0)
        waitpid(pid, &child->status, 0);
    return fail(error, ERROR_FAILED, "cannot run %s: %s%s", command[0], g_strerror(cause),
                g_str_has_suffix(command[0], ".py") ? "; put its interpreter first, such as python3" : "");
}

static int64_t nanoseconds(struct timeval time) {
    return (time.tv_sec * G_USEC_PER_SEC + time.tv_usec) * 1000;
}

static void reap(Child *child) {
    int status;
    struct rusage used;
    for (pid_t ended; child->pid && (ended = wait4(-1, &status, WNOHANG, &used)) > 0;) {
        child->usage.user_ns += nanoseconds(used.ru_utime);
        child->usage.system_ns += nanoseconds(used.ru_stime);
        child->usage.peak_bytes = MAX(child->usage.peak_bytes, used.ru_maxrss * 1024);
        if (ended == child->pid) {
            child->usage.real_ns = (g_get_monotonic_time() - child->started_us) * 1000;
            child->status = status;
            child->pid = 0;
        }
    }
}

/* The terminal signals its whole foreground group, except that a hang-up goes to the session's leader. */
static bool reached_command(const Child *child, const struct signalfd_siginfo *signal) {
    if (signal->ssi_code != SI_KERNEL)
        return (pid_t)signal->ssi_pid == child->pid;
    bool for_leader = signal->ssi_signo == SIGHUP && getsid(0) == getpid();
    return !for_leader && signal->ssi_signo != SIGALRM && getpgid(child->pid) == getpgrp();
}

void child_attend(Child *child) {
    struct signalfd_siginfo signal;
    while (read(child->signals, &signal, sizeof signal) > 0) {
        int number = signal.ssi_signo;
        child->interrupted |= number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM;
        if (number == SIGCHLD)
            reap(child);
        else if (child->pid && !reached_command(child, &signal))
            kill(child->pid, number);
    }
}

int child_pass_on(int status) {
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    int number = WTERMSIG(status);
    (void)fflush(NULL);
    /* A core file of this program would take the place of the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    (void)signal(number, SIG_DFL);
    (void)raise(number);
    return EXIT_BY_SIGNAL + number;
}

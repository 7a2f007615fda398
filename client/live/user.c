/* Takes on the identity and the environment of the user behind sudo. */
#include "client/live/user.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

/* (id_t)-1 unless this is root by way of sudo. */
static id_t sudo_id(const char *variable) {
    const char *text = g_getenv(variable);
    guint64 id;
    bool known = getuid() == 0 && text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32, &id, NULL);
    return known ? id : (id_t)-1;
}

bool user_assume(GError **error) {
    uid_t uid = sudo_id("SUDO_UID");
    gid_t gid = sudo_id("SUDO_GID");
    if (uid == (uid_t)-1 || uid == 0)
        return true;
    if (gid == (gid_t)-1)
        return fail(error, ERROR_FAILED, "SUDO_UID is set, and SUDO_GID names no group");
    const struct passwd *account = getpwuid(uid);
    if ((account ? initgroups(account->pw_name, gid) : setgroups(0, NULL)) < 0 || setegid(gid) < 0 ||
        seteuid(uid) < 0)
        return fail_errno(error, "cannot become user %u", uid);
    return true;
}

bool user_commit(void) {
    uid_t uid = geteuid();
    gid_t gid = getegid();
    return setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0;
}

static char *read_parent_file(const char *name, size_t *size) {
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", getppid(), name);
    char *content = NULL;
    return g_file_get_contents(path, &content, size, NULL) ? content : NULL;
}

/* With `sudo env PATH=... smolder` or in a root shell, the environment is the one that the user meant. */
static bool started_by_sudo_itself(void) {
    g_autofree char *parent = read_parent_file("comm", NULL);
    const char *command = g_getenv("SUDO_COMMAND");
    return parent && g_str_has_prefix(parent, "sudo") && command &&
           g_regex_match_simple("^([^ ]*/)?smolder ", command, 0, 0);
}

/* sudo drops most variables and replaces PATH, which would lose a virtual environment. The kernel still has
 * the ones that sudo was started with. Those set on sudo's command line stay. */
static char **restore_variables(char **environment) {
    size_t size = 0;
    g_autofree char *original = read_parent_file("environ", &size);
    for (size_t at = 0; original && at < size; at += strlen(original + at) + 1) {
        g_auto(GStrv) parts = g_strsplit(original + at, "=", 2);
        const char *const replaced[] = {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "MAIL", NULL};
        if (g_strv_length(parts) == 2)
            environment =
                g_environ_setenv(environment, parts[0], parts[1], g_strv_contains(replaced, parts[0]));
    }
    return environment;
}

char **user_environment(void) {
    char **environment = g_get_environ();
    uid_t uid = sudo_id("SUDO_UID");
    if (uid == (uid_t)-1)
        return environment;
    const struct passwd *account = getpwuid(uid);
    if (account) {
        environment = g_environ_setenv(environment, "HOME", account->pw_dir, TRUE);
        environment = g_environ_setenv(environment, "USER", account->pw_name, TRUE);
        environment = g_environ_setenv(environment, "LOGNAME", account->pw_name, TRUE);
    }
    const char *const added[] = {"SUDO_UID", "SUDO_GID", "SUDO_USER", "SUDO_COMMAND", "SUDO_HOME", "MAIL"};
    for (size_t i = 0; i < G_N_ELEMENTS(added); i++)
        environment = g_environ_unsetenv(environment, added[i]);
    return started_by_sudo_itself() ? restore_variables(environment) : environment;
}

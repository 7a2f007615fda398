/* What a process is called, from its command line and its cgroup. */
#include "daemon/processes/placement.h"
#include "daemon/processes/program_name.h"

#include <string.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void test_program_names(void) {
    const struct {
        const char *line, *name;
    } cases[] = {
        {"/usr/bin/python3|/srv/app/manage.py|--password=x|", "manage.py"},
        {"python3.12|-uO|-X|importtime|-W|ignore|tool.py|", "tool.py"},
        {"python|-m|http.server|8000|", "http.server"},
        {"python|-Imcelery|worker|", "celery"},
        {"/my apps/python|--check-hash-based-pycs|never|--|-odd.py|", "-odd.py"},
        {"python|-c|from multiprocessing.spawn import spawn_main|", NAME_MULTIPROCESSING},
        {"python|-c|secret|secret.py|", NULL},
        {"python|-|secret|", NULL},
        {"python|-m|", NULL},
        {"python|cut_off_by_the_lim", NULL},
        {"uwsgi|secret|", NULL},
        {"python worker: secret|secret|", NULL},
        {"/opt/python/bin/vault|secret|", NULL},
        {"python-vault-client|secret|", NULL},
        {"", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *arguments = g_strdelimit(g_strdup(cases[i].line), "|", '\0');
        g_autofree char *name = program_name_from_arguments(arguments, strlen(cases[i].line));
        g_assert_cmpstr(name, ==, cases[i].name);
    }
}

static void test_placements(void) {
    const struct {
        const char *text, *expected;
    } cases[] = {
        {"1:name=systemd:/other.service\n0::/system.slice/web.service\n", "web|web.service||"},
        {"0::/system.slice/system-app.slice/app@2.service/worker\n", "app@2|app@2.service||"},
        {"0::/user.slice/user-1000.slice/user@1000.service/app.slice/term.scope\n", "|term.scope||"},
        {"0::/user.slice/user-1000.slice/user@1000.service/app.slice/sync.service\n", "sync|sync.service||"},
        {"0::/system.slice/docker-" ID ".scope\n", "0123456789ab|docker-" ID ".scope|" ID "|"},
        {"0::/docker/" ID "/system.slice/db.service\n", "db|db.service|" ID "|"},
        {"0::/kubepods.slice/kubepods-burstable-pod12345678_1234_1234_1234_123456789abc.slice/" ID "\n",
         "0123456789ab||" ID "|12345678-1234-1234-1234-123456789abc"},
        {"0::/lxc.payload.shop\n", "shop||shop|"},
        {"0::/\n", "|||"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Placement) found = placement_new(cases[i].text);
        g_autofree char *text =
            g_strjoin("|", found->service, found->unit, found->container, found->pod, NULL);
        g_assert_cmpstr(text, ==, cases[i].expected);
    }
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/names/programs", test_program_names);
    g_test_add_func("/names/placements", test_placements);
    return g_test_run();
}

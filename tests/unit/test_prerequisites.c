/* The checks of the host, on the facts of hosts that are not at hand. */
#include "include/prerequisites.h"

static void assert_verdict(bool (*check)(const Host *, GError **), const Host *host, const char *complaint) {
    g_autoptr(GError) error = NULL;
    bool passed = check(host, &error);
    if (passed != !complaint || (complaint && !strstr(error->message, complaint)))
        g_error("%s: expected '%s', got '%s'", host->kernel.release, complaint ?: "",
                passed ? "" : error->message);
}

static void test_kernels(void) {
    const struct {
        Host host;
        const char *complaint;
    } cases[] = {
        {{.kernel.release = "5.15.0-91-generic"}, "too old"},
        {{.kernel.release = "6.0.19"}, "too old"},
        {{.kernel.release = "6.1.35-70.145.amzn2023.x86_64"}, "lock up"},
        {{.kernel.release = "6.1.35", .boot_options = "quiet hardened_usercopy=off"}, NULL},
        {{.kernel.release = "6.1.36"}, NULL},
        {{.kernel.release = "6.2.15-300.fc38.x86_64"}, "lock up"},
        {{.kernel.release = "6.3.9-arch1-1"}, "lock up"},
        {{.kernel.release = "6.3.10"}, NULL},
        {{.kernel.release = "6.4-rc1"}, NULL},
        {{.kernel.release = "7.0.0"}, NULL},
        {{.kernel = {.release = "6.1.0-9-amd64", .version = "#1 SMP Debian 6.1.27-1 (2023-05-08)"}},
         "6.1.27"},
        {{.kernel = {.release = "6.1.0-10-amd64", .version = "#1 SMP Debian 6.1.37-1 (2023-07-03)"}}, NULL},
        {{.kernel = {.release = "6.1.0-rpi7-rpi-v8", .version = "#1 SMP Debian 1:6.1.63-1+rpt1"}}, NULL},
        {{.kernel = {.release = "6.8.12-4", .version = "#1 SMP Debian custom"}}, NULL},
        {{.kernel.release = "6.1.0-1015-oem", .ubuntu_signature = "Ubuntu 6.1.0-1015.15-oem 6.1.33"},
         "6.1.33"},
        {{.kernel.release = "6.1.0-1036-oem", .ubuntu_signature = "Ubuntu 6.1.0-1036.36-oem 6.1.79"}, NULL},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++)
        assert_verdict(host_check_kernel, &cases[index].host, cases[index].complaint);
}

static void test_privileges(void) {
    const uint64_t ptrace = 1 << CAP_SYS_PTRACE, bpf = 1ULL << CAP_BPF, perfmon = 1ULL << CAP_PERFMON;
    assert_verdict(host_check_privileges, &(Host){0}, "(CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE): use sudo");
    assert_verdict(host_check_privileges, &(Host){.capabilities = bpf | ptrace}, "(CAP_PERFMON)");
    assert_verdict(host_check_privileges, &(Host){.capabilities = bpf | perfmon | ptrace}, NULL);
    assert_verdict(host_check_privileges, &(Host){.capabilities = 1 << CAP_SYS_ADMIN | ptrace}, NULL);
    assert_verdict(host_check_privileges, &(Host){.capabilities = -1, .uid_map = "0   1000   1"}, "rootless");
}

static void test_missing_features(void) {
    assert_verdict(host_check_btf, &(Host){0}, "CONFIG_DEBUG_INFO_BTF");
    Host host = {.bpf_errno = E2BIG, .perf_event_paranoid = "3"};
    assert_verdict(host_check_system_calls, &host, NULL);
    host.perf_errno = EACCES;
    assert_verdict(host_check_system_calls, &host, "kernel.perf_event_paranoid=2");
    host.perf_errno = ENOSYS;
    assert_verdict(host_check_system_calls, &host, "call perf_event_open is refused");
    host.bpf_errno = EPERM;
    assert_verdict(host_check_system_calls, &host, "call bpf is refused");
    assert_verdict(host_check_system_calls, &(Host){.lockdown = "none integrity [confidentiality]"},
                   "lockdown");
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/prerequisites/kernels", test_kernels);
    g_test_add_func("/prerequisites/privileges", test_privileges);
    g_test_add_func("/prerequisites/missing-features", test_missing_features);
    return g_test_run();
}

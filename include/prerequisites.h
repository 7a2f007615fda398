/* What sampling needs from the host. smolderd checks it at start, and `smolder doctor` on request. */
#pragma once

#include "include/cleanup.h"
#include "include/errors.h"

#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"
#define LINUX(major, minor, patch) ((major)*1000000 + (minor)*1000 + (patch))

/* The facts that the checks judge. */
typedef struct {
    struct utsname kernel;
    char ubuntu_signature[256];
    char boot_options[4096];
    char perf_event_paranoid[16];
    char uid_map[128];
    char lockdown[64];
    bool has_btf;
    int bpf_errno, perf_errno; /* From a trial call of each. */
    uint64_t capabilities;     /* This process's effective ones. */
} Host;

static inline void host_read_line(const char *path, char *line, size_t size) {
    g_autofree char *text = NULL;
    g_strlcpy(line, g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : "", size);
}

static inline void host_read(Host *host) {
    uname(&host->kernel);
    host_read_line("/proc/version_signature", host->ubuntu_signature, sizeof host->ubuntu_signature);
    host_read_line("/proc/cmdline", host->boot_options, sizeof host->boot_options);
    host_read_line("/proc/sys/kernel/perf_event_paranoid", host->perf_event_paranoid,
                   sizeof host->perf_event_paranoid);
    host_read_line("/proc/self/uid_map", host->uid_map, sizeof host->uid_map);
    host_read_line("/sys/kernel/security/lockdown", host->lockdown, sizeof host->lockdown);
    host->bpf_errno = syscall(SYS_bpf, -1, NULL, 0) < 0 ? errno : 0;
    struct perf_event_attr idle = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = 1};
    g_auto(Descriptor) event = (int)syscall(SYS_perf_event_open, &idle, -1, sched_getcpu(), -1, 0);
    host->perf_errno = event < 0 ? errno : 0;
    host->has_btf = access(KERNEL_BTF_PATH, R_OK) == 0;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    (void)syscall(SYS_capget, &header, sets);
    host->capabilities = sets[0].effective | (uint64_t)sets[1].effective << 32;
}

/* The upstream release. Debian and Ubuntu keep `uname -r` at X.Y.0, and give the real one elsewhere. */
static inline int host_upstream_version(const Host *host) {
    g_autofree char *names =
        g_strjoin("\n", host->kernel.version, host->ubuntu_signature, host->kernel.release, NULL);
    g_auto(GStrv) parts =
        g_regex_split_simple("(?:Debian (?:\\d:)?|^Ubuntu \\S+ |^)(\\d{1,3})\\.(\\d{1,3})\\.?(\\d{0,3})",
                             names, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
    return g_strv_length(parts) < 4 ? 0 : LINUX(atoi(parts[1]), atoi(parts[2]), atoi(parts[3]));
}

static inline bool host_check_kernel(const Host *host, GError **error) {
    int version = host_upstream_version(host);
    if (version < LINUX(6, 1, 0))
        return fail(error, ERROR_FAILED,
                    "Linux %s is too old: boot 6.1.36 or later (on Ubuntu 22.04, linux-generic-hwe-22.04)",
                    host->kernel.release);
    /* With hardened usercopy, reading user memory from an interrupt takes vmap_area_lock, which the
     * interrupted code may hold. "mm: Fix copy_from_user_nofault()" (d319f344561d) is in 6.4, 6.3.10
     * and 6.1.36; the 6.2 series had ended by then. */
    bool locks_up = version < LINUX(6, 1, 36) || (version >= LINUX(6, 2, 0) && version < LINUX(6, 3, 10));
    if (locks_up && !strstr(host->boot_options, "hardened_usercopy=off"))
        return fail(error, ERROR_FAILED,
                    "Linux %s (upstream %d.%d.%d) can lock up when a profiler reads a program's memory: boot "
                    "6.1.36 or a later 6.1, or 6.3.10 or later, or boot with hardened_usercopy=off",
                    host->kernel.release, version / 1000000, version / 1000 % 1000, version % 1000);
    return true;
}

static inline bool host_check_btf(const Host *host, GError **error) {
    return host->has_btf ||
           fail(error, ERROR_FAILED,
                "the kernel's type information, " KERNEL_BTF_PATH ", is missing: mount /sys, or "
                "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as distributions' are");
}

static inline bool host_has_capability(const Host *host, int capability) {
    return host->capabilities >> capability & 1;
}

static inline bool host_check_privileges(const Host *host, GError **error) {
    if (*host->uid_map && !g_regex_match_simple("^0 +0 +4294967295$", host->uid_map, G_REGEX_RAW, 0))
        return fail(
            error, ERROR_DENIED,
            "a user namespace, such as a rootless container, cannot load BPF programs: run smolderd on "
            "the host, where it sees containers too");
    bool administers = host_has_capability(host, CAP_SYS_ADMIN);
    g_autofree char *missing =
        g_strconcat(administers || host_has_capability(host, CAP_BPF) ? "" : ", CAP_BPF",
                    administers || host_has_capability(host, CAP_PERFMON) ? "" : ", CAP_PERFMON",
                    host_has_capability(host, CAP_SYS_PTRACE) ? "" : ", CAP_SYS_PTRACE", NULL);
    return !*missing ||
           fail(error, ERROR_DENIED,
                "sampling needs privileges that this process lacks (%s): use sudo, or the service "
                "(`sudo systemctl start smolder`); in a container, add those capabilities",
                missing + strlen(", "));
}

static inline bool is_refusal(int number) {
    return number == EPERM || number == EACCES || number == ENOSYS;
}

static inline bool host_check_system_calls(const Host *host, GError **error) {
    if (strstr(host->lockdown, "[confidentiality]"))
        return fail(error, ERROR_DENIED,
                    "the kernel's lockdown forbids BPF tracing: boot with lockdown=integrity");
    /* Levels above 2 are a patch of Debian's and Ubuntu's that ignores CAP_PERFMON; other kernels take them
     * for 2. */
    if (host->perf_errno == EACCES && atoi(host->perf_event_paranoid) > 2 &&
        !host_has_capability(host, CAP_SYS_ADMIN))
        return fail(error, ERROR_DENIED,
                    "kernel.perf_event_paranoid is %s, so sampling needs CAP_SYS_ADMIN: grant that, or run "
                    "`sudo sysctl kernel.perf_event_paranoid=2`",
                    host->perf_event_paranoid);
    bool no_bpf = is_refusal(host->bpf_errno);
    if (no_bpf || is_refusal(host->perf_errno))
        return fail(error, ERROR_DENIED,
                    "the system call %s is refused (%s): allow it in the seccomp or security policy, on a "
                    "kernel built with CONFIG_BPF_SYSCALL and CONFIG_PERF_EVENTS",
                    no_bpf ? "bpf" : "perf_event_open",
                    g_strerror(no_bpf ? host->bpf_errno : host->perf_errno));
    return true;
}

static inline bool host_check_permission(const Host *host, GError **error) {
    return host_check_privileges(host, error) && host_check_system_calls(host, error);
}

static inline bool host_check(GError **error) {
    Host host;
    host_read(&host);
    return host_check_kernel(&host, error) && host_check_btf(&host, error) &&
           host_check_permission(&host, error);
}

/* A software perf event on each online CPU. */
#include "daemon/sampling/cpu_events.h"

#include "include/cleanup.h"
#include "include/errors.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

struct CpuEvents {
    int program;
    unsigned kind;
    int64_t period;
    int cpu_count;
    Descriptor descriptors[];
};

CpuEvents *cpu_events_new(int program, unsigned kind, int64_t period, GError **error) {
    int cpu_count = libbpf_num_possible_cpus();
    CpuEvents *events = g_malloc(sizeof *events + cpu_count * sizeof *events->descriptors);
    *events = (CpuEvents){program, kind, period, cpu_count};
    for (int cpu = 0; cpu < cpu_count; cpu++)
        events->descriptors[cpu] = -1;
    if (!cpu_events_reopen(events, error))
        g_clear_pointer(&events, cpu_events_free);
    return events;
}

void cpu_events_free(CpuEvents *events) {
    for (int cpu = 0; cpu < events->cpu_count; cpu++)
        if (events->descriptors[cpu] >= 0)
            close(events->descriptors[cpu]);
    g_free(events);
}

static bool open_event(CpuEvents *events, int cpu, GError **error) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = events->kind,
        .sample_period = events->period,
        .sample_type = PERF_SAMPLE_ADDR,
        .exclude_idle = true,
    };
    g_auto(Descriptor) event =
        (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0 && errno != ENODEV) /* ENODEV: it is offline. */
        return fail_errno(error, "cannot open a perf event on CPU %d (`smolder doctor` checks the host)",
                          cpu);
    G_GNUC_UNUSED g_auto(Descriptor) replaced = events->descriptors[cpu];
    events->descriptors[cpu] = g_steal_fd(&event);
    return events->descriptors[cpu] < 0 ||
           ioctl(events->descriptors[cpu], PERF_EVENT_IOC_SET_BPF, events->program) == 0 ||
           fail_errno(error, "cannot attach to a perf event on CPU %d", cpu);
}

bool cpu_events_reopen(CpuEvents *events, GError **error) {
    bool all_opened = true;
    for (int cpu = 0; cpu < events->cpu_count; cpu++)
        all_opened &= open_event(events, cpu, all_opened ? error : NULL);
    return all_opened;
}

void cpu_events_set_period(CpuEvents *events, int64_t period) {
    if (period == events->period)
        return;
    events->period = period;
    for (int cpu = 0; cpu < events->cpu_count; cpu++)
        if (events->descriptors[cpu] >= 0)
            (void)ioctl(events->descriptors[cpu], PERF_EVENT_IOC_PERIOD, &period);
}

unsigned cpu_events_count(const CpuEvents *events) {
    unsigned count = 0;
    for (int cpu = 0; cpu < events->cpu_count; cpu++)
        count += events->descriptors[cpu] >= 0;
    return count;
}

/* A CPU-clock perf event on each online CPU. */
#include "daemon/sampling/timers.h"

#include "include/cleanup.h"
#include "include/errors.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

struct Timers {
    int program;
    int64_t period_ns;
    int cpu_count;
    Descriptor events[];
};

Timers *timers_new(int program, int64_t period_ns, GError **error) {
    int cpu_count = libbpf_num_possible_cpus();
    Timers *timers = g_malloc(sizeof *timers + cpu_count * sizeof *timers->events);
    *timers = (Timers){program, period_ns, cpu_count};
    for (int cpu = 0; cpu < cpu_count; cpu++)
        timers->events[cpu] = -1;
    if (!timers_reopen(timers, error))
        g_clear_pointer(&timers, timers_free);
    return timers;
}

void timers_free(Timers *timers) {
    for (int cpu = 0; cpu < timers->cpu_count; cpu++)
        if (timers->events[cpu] >= 0)
            close(timers->events[cpu]);
    g_free(timers);
}

static bool open_timer(Timers *timers, int cpu, GError **error) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = timers->period_ns,
        .exclude_idle = true,
    };
    g_auto(Descriptor) event =
        (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0 && errno != ENODEV) /* ENODEV: it is offline. */
        return fail_errno(error, "cannot open the timer of CPU %d (`smolder doctor` checks the host)", cpu);
    G_GNUC_UNUSED g_auto(Descriptor) replaced = timers->events[cpu];
    timers->events[cpu] = g_steal_fd(&event);
    return timers->events[cpu] < 0 ||
           ioctl(timers->events[cpu], PERF_EVENT_IOC_SET_BPF, timers->program) == 0 ||
           fail_errno(error, "cannot attach to the timer of CPU %d", cpu);
}

bool timers_reopen(Timers *timers, GError **error) {
    bool all_opened = true;
    for (int cpu = 0; cpu < timers->cpu_count; cpu++)
        all_opened &= open_timer(timers, cpu, all_opened ? error : NULL);
    return all_opened;
}

void timers_set_period(Timers *timers, int64_t period_ns) {
    if (period_ns == timers->period_ns)
        return;
    timers->period_ns = period_ns;
    for (int cpu = 0; cpu < timers->cpu_count; cpu++)
        if (timers->events[cpu] >= 0)
            (void)ioctl(timers->events[cpu], PERF_EVENT_IOC_PERIOD, &period_ns);
}

unsigned timers_count(const Timers *timers) {
    unsigned count = 0;
    for (int cpu = 0; cpu < timers->cpu_count; cpu++)
        count += timers->events[cpu] >= 0;
    return count;
}

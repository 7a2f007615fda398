/* What differs between x86-64 and arm64 on the kernel side. */
#pragma once

#include "bpf/kernel_types.h"

/* The start of struct bpf_perf_event_data. */
struct timer_context {
#ifdef __TARGET_ARCH_x86
    __u64 before_pc[16], pc;
#else
    __u64 before_pc[32], pc;
#endif
};

/* How far below the thread pointer pthread_self() may lie: arm64's C libraries put the thread just under it.
 */
#ifdef __TARGET_ARCH_x86
#define THREAD_POINTER_SLACK 0
#else
#define THREAD_POINTER_SLACK 4096
#endif

static __always_inline __u64 thread_pointer(struct task_struct *task) {
#ifdef __TARGET_ARCH_x86
    return task->thread.fsbase;
#else
    return task->thread.uw.tp_value;
#endif
}

/* What differs between x86-64 and arm64 on the kernel side. */
#pragma once

#include "bpf/kernel_types.h"
#include "include/registers.h"

/* The start of struct bpf_perf_event_data. */
struct event_context {
#ifdef __TARGET_ARCH_x86
    __u64 before_pc[16], pc, after_pc[4];
#else
    __u64 before_pc[32], pc, after_pc[1];
#endif
    __u64 period, fault_address;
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

#ifdef __TARGET_ARCH_x86
enum {
    CALL_MMAP = 9,
    CALL_MUNMAP = 11,
    CALL_BRK = 12,
    CALL_MREMAP = 25,
    CALL_MADVISE = 28
};
#else
enum {
    CALL_BRK = 214,
    CALL_MUNMAP = 215,
    CALL_MREMAP = 216,
    CALL_MMAP = 222,
    CALL_MADVISE = 233
};
#endif

/* The system call that a task is in. Its number is -1 in a page fault. */
struct system_call {
    __s32 number;
    __u64 arguments[3];
};

static __always_inline struct system_call system_call_of(struct task_struct *task) {
    const struct user_registers *registers = (const void *)bpf_task_pt_regs(task);
#ifdef __TARGET_ARCH_x86
    return (struct system_call){(__s32)registers->system_call, {registers->di, registers->si, registers->dx}};
#else
    return (struct system_call){registers->system_call,
                                {registers->original_x0, registers->x[1], registers->x[2]}};
#endif
}

/* The user registers of a sample, in the order of the start of the kernel's struct pt_regs. */
#pragma once

#include <linux/types.h>

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
struct user_registers {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    __u64 system_call, pc, cs, flags, sp;
};
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
struct user_registers {
    __u64 x[31];
    __u64 sp, pc, pstate, original_x0;
    __s32 system_call;
    __u32 unused;
};
#else
#error "Smolder runs on x86-64 and arm64"
#endif

/* Small tools for code that must pass the verifier, and also compile for the host. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

enum {
    LOOP_ON,
    LOOP_DONE
};

/* Hides what the compiler knows, so that the register that is checked is the register that is used. */
#define opaque(variable) asm volatile("" : "+r"(variable))

static __always_inline __u64 at_most(__u64 value, const __u64 limit) {
    opaque(value);
#ifdef __bpf__
    asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "r"(limit));
#else
    value = value <= limit ? value : limit;
#endif
    return value;
}

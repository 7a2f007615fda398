/* A hash that is cheap enough for the kernel side. */
#pragma once

#include <linux/types.h>

static inline __attribute__((always_inline)) __u64 mix(__u64 hash, __u64 value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

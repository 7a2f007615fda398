/* Shares out something limited, so that one process or user who floods it leaves room for the others.
 * Each may take only so many times what is still free. That needs no fixed quota, and holds for any number of
 * floods at once (Choudhury and Hahne's dynamic thresholds). Both the kernel side and the daemon use it. */
#pragma once

#include "include/mix.h"

/* Takers that fall in one slot count as one. */
#define PROCESS_SHARES 1024
#define USER_SHARES 256
/* So a process alone gets three quarters, and a user seven eighths. */
#define PROCESS_TIMES_FREE 3
#define USER_TIMES_FREE 7

struct share {
    __u32 round, taken;
};

struct shares {
    __u32 round; /* A change forgets all that was taken. */
    struct share processes[PROCESS_SHARES], users[USER_SHARES];
};

/* An account stands for a user and all the uids that they can take on: see account_of in bpf/scope.h. */
struct taker {
    __u32 process, account;
};

#define SHARES_INLINE static inline __attribute__((always_inline))

SHARES_INLINE __u64 user_slot(__u32 account) {
    return mix(0, account) % USER_SHARES;
}

SHARES_INLINE struct share *share_in_round(struct share *share, __u32 round) {
    share->taken *= share->round == round;
    share->round = round;
    return share;
}

SHARES_INLINE struct share *share_of_process(struct shares *shares, struct taker taker) {
    return share_in_round(&shares->processes[taker.process % PROCESS_SHARES], shares->round);
}

SHARES_INLINE struct share *share_of_user(struct shares *shares, struct taker taker) {
    return share_in_round(&shares->users[user_slot(taker.account)], shares->round);
}

SHARES_INLINE int shares_allow(struct shares *shares, struct taker taker, __s64 free) {
    return share_of_process(shares, taker)->taken < PROCESS_TIMES_FREE * free &&
           share_of_user(shares, taker)->taken < USER_TIMES_FREE * free;
}

SHARES_INLINE void shares_take(struct shares *shares, struct taker taker, __u32 amount) {
    share_of_process(shares, taker)->taken += amount;
    share_of_user(shares, taker)->taken += amount;
}

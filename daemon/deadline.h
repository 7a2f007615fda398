/* Runs calls that a profiled program can make hang (its memory, its files) where they cannot stall the
 * daemon. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define DEADLINE_US G_USEC_PER_SEC

typedef struct Deadline Deadline;

Deadline *deadline_new(void);
void deadline_free(Deadline *deadline);

/* Runs `work` on another thread and waits for it, DEADLINE_US at most. `job` is a GAtomicRcBox: work that is
 * late keeps a reference, and releases it with `clear`, if not NULL. False if the work is late, and at once
 * while earlier work for the same `account` still is, so that one user cannot hold up the others. */
bool deadline_run(Deadline *deadline, uint32_t account, void (*work)(void *job), void *job,
                  GDestroyNotify clear);

/* The same, for calls that a program can cause without end, each just within the deadline. After a burst of
 * two deadlines, it refuses so many that one account's take at most half of the caller's time. */
bool deadline_run_rationed(Deadline *deadline, uint32_t account, void (*work)(void *job), void *job,
                           GDestroyNotify clear);

/* Counts the time since `began_us`, on the monotonic clock, against the account's ration. */
void deadline_charge(Deadline *deadline, uint32_t account, int64_t began_us);
bool deadline_has_ration(const Deadline *deadline, uint32_t account, int64_t now_us);

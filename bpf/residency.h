/* Turns changes of the kernel's count of resident pages into samples. */
#pragma once

#include "bpf/maps.h"

/* A prime, so that buffers of round sizes do not fall in step with it. */
#define PAGES_PER_SAMPLE 127
#define SWAPPED_PAGES 2 /* MM_SWAPENTS: the one kind of four that is not resident. */

/* CO-RE follows only indexes that are written as literals. */
#define COUNTED_PAGES(memory, kind)                                                               \
    (bpf_core_type_exists(struct mm_rss_stat)                                                     \
         ? BPF_CORE_READ((struct mm_struct___before_6_2 *)(memory), rss_stat.count[kind].counter) \
         : (memory)->rss_stat[kind].count)

static __always_inline __s64 take_whole_samples(__s64 *pages) {
    __s64 owed = *pages;
    if (owed < PAGES_PER_SAMPLE)
        return 0;
    owed -= (__s64)((__u64)owed % PAGES_PER_SAMPLE);
    __sync_fetch_and_add(pages, -owed);
    return owed;
}

/* The count moves in batches, but the hook runs for each change. So a change that does not show is presumed
 * to be one more page, and set right at the next batch: otherwise a slow leak would be charged to whichever
 * line fills the batch. Gains and releases are summed apart for the same reason. */
static __always_inline void note_count(struct residency *residency, const int kind, __s64 pages) {
    if (pages == residency->kinds[kind].seen) {
        __sync_fetch_and_add(&residency->kinds[kind].presumed, 1);
        __sync_fetch_and_add(&residency->gained, 1);
        return;
    }
    __s64 change = pages - __sync_lock_test_and_set(&residency->kinds[kind].seen, pages);
    __s64 presumed = __sync_lock_test_and_set(&residency->kinds[kind].presumed, 0);
    if (change >= 0)
        __sync_fetch_and_add(&residency->gained, change - presumed);
    else
        __sync_fetch_and_add(&residency->released, presumed - change);
}

/* The pages that a sample here would stand for: negative when released, and mostly 0. */
static __always_inline __s64 pages_to_sample(struct residency *residency, struct mm_struct *memory,
                                             __u32 kind) {
    if (residency->generation != controls.memory_generation) {
        *residency = (struct residency){.generation = controls.memory_generation};
        residency->kinds[0].seen = COUNTED_PAGES(memory, 0);
        residency->kinds[1].seen = COUNTED_PAGES(memory, 1);
        residency->kinds[3].seen = COUNTED_PAGES(memory, 3);
    }
    if (kind == 0)
        note_count(residency, 0, COUNTED_PAGES(memory, 0));
    else if (kind == 1)
        note_count(residency, 1, COUNTED_PAGES(memory, 1));
    else if (kind != SWAPPED_PAGES)
        note_count(residency, 3, COUNTED_PAGES(memory, 3));
    __s64 released = take_whole_samples(&residency->released);
    return released ? -released : take_whole_samples(&residency->gained);
}

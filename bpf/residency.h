/* Samples resident memory. The kernel's count says how much, a page fault says where a page was gained, and a
 * system call says which pages were given back. */
#pragma once

#include "bpf/faults.h"
#include "bpf/sample.h"

/* A prime, so that buffers of round sizes do not fall in step with it. */
#define PAGES_PER_SAMPLE 127
/* More faults than this without a change of the count gained nothing: they copied pages, or read zeros. */
#define MAX_PRESUMED_PAGES 96
#define MAX_TALLIED_FAULTS 32
#define TALLY_SLOTS 256
/* Further than any heap reaches above its break, and short of the mappings above it. */
#define MAX_HEAP_BYTES (64ULL << 30)
#define MADV_DONTNEED 4
#define MADV_REMOVE 9
#define SWAPPED_PAGES 2

/* Page faults in a row that neither moved the count of pages nor made a sample due. They are only counted,
 * which spares them the table of processes. */
struct fault_tally {
    __u64 memory;
    __s64 seen, faults, room;
} __attribute__((aligned(64)));

/* By process, not by CPU: faults that are left behind at a sleep would be charged to a later line. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, TALLY_SLOTS);
    __type(key, __u32);
    __type(value, struct fault_tally);
} fault_tallies SEC(".maps");

/* Before 6.2 a thread sums its faults up, and the tracepoint fires once for 64 of them. */
static __always_inline bool each_fault_is_traced(void) {
    return !bpf_core_type_exists(struct mm_rss_stat);
}

/* At a limit on memory a task reclaims its own pages, and the tracepoint fires for each of those too. */
static __always_inline bool may_be_fault(struct task_struct *task) {
    return each_fault_is_traced() && !(task->flags & PF_MEMALLOC);
}

/* CO-RE follows only indexes that are written as literals. */
#define COUNTED_PAGES(memory, kind)                                                               \
    (bpf_core_type_exists(struct mm_rss_stat)                                                     \
         ? BPF_CORE_READ((struct mm_struct___before_6_2 *)(memory), rss_stat.count[kind].counter) \
         : (memory)->rss_stat[kind].count)

/* File, anonymous and shared pages. */
static __always_inline __s64 resident_pages(struct mm_struct *memory) {
    return COUNTED_PAGES(memory, 0) + COUNTED_PAGES(memory, 1) + COUNTED_PAGES(memory, 3);
}

/* The count moves in batches. So a fault that does not show in it is presumed to gain one page, and set right
 * at the next batch: otherwise a slow leak would be charged to whichever line fills the batch. Gains and
 * releases are summed apart for the same reason. A gain as large as a huge page is returned instead, to be a
 * sample of its own. */
static __always_inline __s64 note_count(struct residency *residency, struct mm_struct *memory, __s64 faults,
                                        bool is_call) {
    __s64 pages = resident_pages(memory);
    if (residency->generation != controls.memory_generation)
        *residency = (struct residency){.seen = pages, .generation = controls.memory_generation};
    if (residency->presumed < MAX_PRESUMED_PAGES) {
        __sync_fetch_and_add(&residency->presumed, faults);
        __sync_fetch_and_add(&residency->gained, faults);
    }
    if (pages == residency->seen)
        return 0;
    __s64 change = pages - __sync_lock_test_and_set(&residency->seen, pages);
    /* Outside a memory call, a fall is of pages that were copied, truncated or reclaimed. The tracepoint
     * fires for those as for faults, so what has been presumed waits for a rise to set it right. */
    __s64 presumed = change > 0 || is_call ? __sync_lock_test_and_set(&residency->presumed, 0) : 0;
    if (change - presumed >= 2 * PAGES_PER_SAMPLE)
        return change - presumed;
    if (change >= 0)
        __sync_fetch_and_add(&residency->gained, change - presumed);
    else
        __sync_fetch_and_add(&residency->released, presumed - change);
    return 0;
}

static __always_inline __s64 take_whole_samples(__s64 *pages) {
    __s64 owed = *pages;
    if (owed < PAGES_PER_SAMPLE)
        return 0;
    owed -= (__s64)((__u64)owed % PAGES_PER_SAMPLE);
    __sync_fetch_and_add(pages, -owed);
    return owed;
}

/* What a sample is to stand for. */
struct page_change {
    __s64 pages;
    __u64 address;
};

static __always_inline void sample_pages(struct scratch *scratch, struct task_struct *task,
                                         struct page_change change) {
    __u64 now_ns = change.pages ? bpf_ktime_get_boot_ns() : 0;
    struct process_state *process = change.pages ? admit(scratch, task, now_ns, 0) : 0;
    if (!process)
        return;
    struct sample_record *sample = begin_sample(&scratch->sample.record, task, process, now_ns);
    sample->source = FROM_MEMORY;
    sample->value = change.pages * controls.page_bytes;
    sample->address = change.address;
    send_sample(sample, process, add_user_stacks(scratch, task, process));
}

static __always_inline bool is_watched(const struct process_state *process, struct task_struct *task) {
    return process && process->recordings & controls.memory_recordings &&
           process->image == task->self_exec_id && !(task->flags & PF_EXITING);
}

static __always_inline struct fault_tally *tally_of(struct task_struct *task) {
    return bpf_map_lookup_elem(&fault_tallies, &(__u32){(__u32)task->tgid % TALLY_SLOTS});
}

/* Returns the faults that it held for this address space. */
static __always_inline __s64 close_tally(struct fault_tally *tally, struct mm_struct *memory) {
    __s64 faults = __sync_lock_test_and_set(&tally->faults, 0);
    tally->room = 0;
    return tally->memory == (__u64)memory ? faults : 0;
}

/* Returns the pages that are due for a sample. */
static __always_inline __s64 note_page_fault(struct scratch *scratch, struct task_struct *task) {
    struct fault_tally *tally = tally_of(task);
    if (!tally)
        return 0;
    __s64 seen = resident_pages(task->mm);
    if (tally->memory == (__u64)task->mm && tally->seen == seen && tally->faults < tally->room) {
        __sync_fetch_and_add(&tally->faults, 1);
        return 0;
    }
    __s64 faults = close_tally(tally, task->mm) + 1;
    tally->memory = (__u64)task->mm;
    tally->seen = seen;
    tally->room = MAX_TALLIED_FAULTS;

    /* A new process cannot wait for the timer to find it: it can fill any amount of memory before that. */
    struct process_state *process = find_process(task->tgid);
    if (!process || process->image != task->self_exec_id)
        process = admit(scratch, task, bpf_ktime_get_boot_ns(), 0);
    if (!is_watched(process, task))
        return 0;
    struct residency *residency = &process->residency;
    __s64 pages = note_count(residency, task->mm, faults, false) ?: take_whole_samples(&residency->gained);
    residency->last_range = 0;
    tally->room = at_most(PAGES_PER_SAMPLE - 1 - residency->gained, MAX_TALLIED_FAULTS);
    return pages;
}

/* The count changes several times in one call, and one record is enough. */
static __always_inline void send_range(struct process_state *process, struct task_struct *task, __u64 start,
                                       __u64 end, __u64 moved_into) {
    __u64 hash = mix(mix(mix(0, start), end), moved_into);
    if (start >= end || process->residency.last_range == hash)
        return;
    process->residency.last_range = hash;
    struct range_record record = {
        {RECORD_RANGE, task->tgid, bpf_ktime_get_boot_ns()}, start, end, moved_into, process->recordings};
    if (!send(&record, sizeof record, false)) {
        count(taken);
        count(lost_to_full_ring);
    }
}

static __always_inline bool is_memory_call(__s32 number) {
    return number == CALL_MUNMAP || number == CALL_MADVISE || number == CALL_BRK || number == CALL_MREMAP ||
           number == CALL_MMAP;
}

static __always_inline struct page_change note_memory_call(struct task_struct *task,
                                                           const struct system_call *call) {
    struct process_state *process = find_process(task->tgid);
    struct fault_tally *tally = tally_of(task);
    if (!tally || !is_watched(process, task))
        return (struct page_change){0};
    __u64 start = call->arguments[0], end = start + call->arguments[1], third = call->arguments[2];
    if (call->number == CALL_BRK)
        end = start + MAX_HEAP_BYTES;
    else if (call->number == CALL_MREMAP)
        start += third; /* What lies past the new size. */
    else if (call->number == CALL_MMAP ||
             (call->number == CALL_MADVISE && third != MADV_DONTNEED && third != MADV_REMOVE))
        end = start;
    send_range(process, task, start, end, 0);

    /* These calls gain pages only when asked to fill a mapping at once. */
    struct residency *residency = &process->residency;
    __s64 pages = note_count(residency, task->mm, close_tally(tally, task->mm), true)
                      ?: -take_whole_samples(&residency->released);
    if (!pages && start == end)
        pages = take_whole_samples(&residency->gained);
    return (struct page_change){pages, start ? start : residency->last_mapping};
}

/* The kernel may go on to align the mapping within `room`. The end of the padding lies inside it either way.
 */
static __always_inline void take_new_mapping(struct process_state *process, struct task_struct *task,
                                             __u64 address, __u64 room) {
    struct system_call call = system_call_of(task);
    bool is_move = call.number == CALL_MREMAP;
    __u64 inside = address + room - (is_move ? call.arguments[2] : call.arguments[1]);
    process->residency.last_mapping = inside;
    if (is_move)
        send_range(process, task, call.arguments[0], call.arguments[0] + call.arguments[1], inside);
}

/* The maps and globals that the programs share. They are weak, so that linking leaves one of each. */
#pragma once

#include "bpf/architecture.h"
#include "bpf/walk.h"

#define THREAD_SLOTS 8192
#define JUDGED_SLOTS 4096

struct controls controls __weak;
struct counters counters __weak;
/* A round ends with each of the daemon's drains. */
struct shares ring_shares __weak;
/* Set before loading: the size of `described_code`, a power of two, less one. */
const volatile __u32 described_mask __weak;

/* The daemon sizes the maps that have no max_entries here. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps") __weak;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_PROCESSES);
    __type(key, __u32);
    __type(value, struct process_state);
} processes SEC(".maps") __weak;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_FILES);
    __type(key, struct file_identity);
    __type(value, struct file_verdict);
} files SEC(".maps") __weak;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 2 * MAX_CGROUPS);
    __type(key, __u64);
    __type(value, __u32);
} cgroups SEC(".maps") __weak;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct described);
} described_code SEC(".maps") __weak;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, THREAD_SLOTS);
    __type(key, __u32);
    __type(value, __u64);
} thread_states SEC(".maps") __weak;

/* How many entries of `processes` have an id with these low bits. Most of a host's processes are not Python,
 * and this spares them the hash table. */
#define PRESENCE_SLOTS 512
__u32 presence[PRESENCE_SLOTS] __weak;

static __always_inline struct process_state *find_process(__u32 id) {
    return presence[id % PRESENCE_SLOTS] ? bpf_map_lookup_elem(&processes, &id) : 0;
}

/* A process that was found not to be Python, or out of scope. Slots are shared, so none needs clearing. */
struct judged {
    __u64 tag;
    __u64 executable_pages;
    __u64 survey_after_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, JUDGED_SLOTS);
    __type(key, __u32);
    __type(value, struct judged);
} judged SEC(".maps") __weak;

/* The state of one look at a process: its ancestry and its mappings. */
struct survey {
    __u64 cursor; /* A kernel pointer, or an address in the process. */
    __u64 facts_hash, mappings_hash;
    __u32 pid_level, in_scope;
    __u64 root, executable, node_end, slot, slot_count;
    __u64 pages, visited;
    __u32 finished, found_in_executable, has_unjudged, has_unopened;
    __u64 node[32];
    struct process_state state;
};

struct process_buffer {
    struct process_record record;
    struct mapping_record mappings[MAX_MAPPINGS];
};

struct scratch {
    __u32 busy;
    __u32 ticks;
    struct sample_record time_alone;
    struct walk walk;
    struct survey survey;
    struct code_buffer code;
    union {
        struct process_buffer process;
        struct sample_buffer sample;
    };
};

/* One for the scan, then one for each CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps") __weak;

static __always_inline struct scratch *scratch_at(__u32 index) {
    return bpf_map_lookup_elem(&scratches, &index);
}

static __always_inline struct scratch *scratch_of_cpu(void) {
    return scratch_at(SCRATCH_OF_FIRST_CPU + bpf_get_smp_processor_id());
}

/* For the programs that the timer can interrupt. NULL if one of them is under way on this CPU. */
static __always_inline struct scratch *claim_scratch(void) {
    struct scratch *scratch = scratch_of_cpu();
    if (!scratch || scratch->busy)
        return 0;
    *(volatile __u32 *)&scratch->busy = true;
    asm volatile("" ::: "memory");
    return scratch;
}

static __always_inline void release_scratch(struct scratch *scratch) {
    asm volatile("" ::: "memory");
    *(volatile __u32 *)&scratch->busy = false;
}

#define count(counter) __sync_fetch_and_add(&counters.counter, 1)

static __always_inline bool ring_is_filling(void) {
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >= controls.wake_at_bytes;
}

/* A wake-up costs more than a sample, so the daemon sleeps until the ring fills or something cannot wait. */
static __always_inline bool send(void *record, __u64 bytes, bool urgent) {
    __u64 flags = urgent || ring_is_filling() ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    return bpf_ringbuf_output(&ring, record, bytes, flags) == 0;
}

/* For records that a program can cause without end. Shares are reckoned only once the ring is filling. */
static __always_inline bool send_share(struct record_header *record, __u64 bytes, bool urgent,
                                       __u32 account) {
    if (!ring_is_filling())
        return send(record, bytes, urgent);
    struct taker taker = {record->process, account};
    __s64 free = bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) - bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
    if (!shares_allow(&ring_shares, taker, free))
        return false;
    shares_take(&ring_shares, taker, bytes);
    return send(record, bytes, true);
}

/* An iterator's output is one byte that makes the daemon's read return, so that it can drain the ring. */
static __always_inline void pause_if_ring_is_filling(struct bpf_iter__task *context) {
    char pause = 0;
    if (ring_is_filling())
        bpf_seq_write(context->meta->seq, &pause, sizeof pause);
}

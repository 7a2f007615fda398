/* Builds one sample of a task: registers, C stack and Python frames. The includer defines read_memory. */
#pragma once

#include "bpf/admit.h"
#include "bpf/walk_frames.h"

#define STACK_PAGE_BYTES 4096
/* Further than this below both known tops, the stack is a coroutine's or a signal's, of unknown extent. */
#define MAX_STACK_DEPTH_BYTES (256 << 20)
#define UNKNOWN_STACK_BYTES (32 << 10)

static __always_inline struct described *described_slot(__u64 index) {
    __u32 key = index & described_mask;
    return bpf_map_lookup_elem(&described_code, &key);
}

static __always_inline __u64 *thread_slot(__u64 index) {
    __u32 key = index % THREAD_SLOTS;
    return bpf_map_lookup_elem(&thread_states, &key);
}

static __always_inline bool send_code(const struct walker *walker, __u64 bytes, bool urgent) {
    return send_share(&walker->code->record.header, bytes, urgent, walker->walk->account);
}

/* One page of one piece. A page that was never touched is absent, and reads as zeros. */
static long copy_stack_page(__u64 step, struct walker *walker) {
    struct walk *walk = walker->walk;
    const struct sample_record *sample = &walker->sample->record;
    __u64 copied = walk->frames_offset - walk->stack_offset, within = copied % walk->piece_bytes;
    __u64 address = walk->stack_pointer + copied / walk->piece_bytes * sample->stack_stride + within;
    __u64 bytes = STACK_PAGE_BYTES - address % STACK_PAGE_BYTES;
    (void)step;
    if (bytes > walk->piece_bytes - within)
        bytes = walk->piece_bytes - within;
    __u8 *to = walker->sample->data + at_most(walk->frames_offset, MAX_FRAMES_OFFSET);
    (void)read_memory(walker, to, at_most(bytes, STACK_PAGE_BYTES), address);
    walk->frames_offset += bytes;
    return copied + bytes >= sample->stack_bytes;
}

/* The main stack ends under the arguments, which are never copied. A thread's ends at its descriptor. */
static __always_inline __u64 stack_bytes_in_use(const struct walk *walk, struct task_struct *task) {
    __u64 main = task->mm->start_stack - walk->stack_pointer,
          thread = walk->thread_pointer - walk->stack_pointer;
    __u64 bytes = main < thread ? main : thread;
    return (bytes > MAX_STACK_DEPTH_BYTES ? UNKNOWN_STACK_BYTES : bytes) & ~7ULL;
}

/* Some functions, OpenBLAS's for one, keep half a megabyte of locals, and recurse. With n such frames and r
 * bytes of others, every return address lies in the first r bytes after a multiple of the giant's size. */
static __noinline void skip_giant_frames(struct walker *walker, __u64 bytes, __u64 stride) {
    struct sample_record *sample = &walker->sample->record;
    if (!stride || bytes < stride || bytes / stride >= MAX_STACK_PIECES)
        return;
    __u64 pieces = bytes / stride + 1, piece_bytes = bytes % stride;
    if (piece_bytes && piece_bytes < walker->walk->piece_bytes && pieces * piece_bytes <= MAX_STACK_BYTES) {
        walker->walk->piece_bytes = piece_bytes;
        sample->stack_pieces = pieces;
        sample->stack_stride = stride;
    }
}

static __always_inline void copy_stack(struct walker *walker, struct task_struct *task) {
    struct walk *walk = walker->walk;
    struct sample_record *sample = &walker->sample->record;
    __u64 bytes = stack_bytes_in_use(walk, task);
    walk->piece_bytes = at_most(bytes, MAX_STACK_BYTES);
    sample->stack_pieces = 1;
    if (bytes > MAX_STACK_BYTES)
        for (int i = 0; i < GIANT_FRAME_SIZES; i++)
            skip_giant_frames(walker, bytes, controls.giant_frame_bytes[i]);
    sample->stack_bytes = sample->stack_pieces * walk->piece_bytes;
    walk->frames_offset = walk->stack_offset;
    __u8 *to = walker->sample->data + at_most(walk->stack_offset, MAX_KERNEL_FRAMES * sizeof(__u64));
    if (sample->stack_pieces > 1 ||
        !read_memory(walker, to, at_most(bytes, MAX_STACK_BYTES), walk->stack_pointer))
        bpf_loop(MAX_STACK_BYTES / STACK_PAGE_BYTES + 2 * MAX_STACK_PIECES, copy_stack_page, walker, 0);
    walk->frames_offset = walk->stack_offset + sample->stack_bytes;
}

/* Leaves a record without stacks. */
static __always_inline struct sample_record *begin_sample(struct sample_record *sample,
                                                          struct task_struct *task,
                                                          const struct process_state *process, __u64 now_ns) {
    sample->header = (struct record_header){RECORD_SAMPLE, task->tgid, now_ns};
    sample->thread_id = thread_id(task, process->pid_level);
    sample->recordings = process->recordings;
    sample->flags = process->unmapped ? TAKEN_REMAPPED : 0;
    sample->thread_started_ns = task->start_boottime;
    sample->address = sample->thread_ident = sample->stack_bytes = sample->kernel_frames =
        sample->python_frames = 0;
    __builtin_memcpy(sample->thread_name, task->comm, sizeof sample->thread_name);
    return sample;
}

static __always_inline void set_kernel_frames(struct sample_record *sample, long bytes) {
    sample->kernel_frames = bytes > 0 ? bytes / sizeof(__u64) : 0;
}

/* Adds the user stacks behind the kernel's. False if a description did not fit the ring. */
static __always_inline bool add_user_stacks(struct scratch *scratch, struct task_struct *task,
                                            struct process_state *process) {
    struct walker walker = {&scratch->walk, process, &scratch->sample, &scratch->code, task};
    struct walk *walk = &scratch->walk;
    struct sample_record *sample = &scratch->sample.record;
    bpf_probe_read_kernel(&sample->registers, sizeof sample->registers, (void *)bpf_task_pt_regs(task));
    walk->account = process->account;
    walk->stack_pointer = sample->registers.sp;
    walk->thread_pointer = thread_pointer(task);
    walk->pointer_may_be_stale = THREAD_POINTER_SLACK && task->signal->live.counter == 1;
    walk->salt = mix(process->salt, controls.code_generation);
    walk->stack_offset = sample->kernel_frames * sizeof(__u64);
    copy_stack(&walker, task);
    return walk_python_frames(&walker);
}

/* Counts the sample as taken, and as lost unless it is `complete` and fits the ring. */
static __always_inline bool send_sample(struct sample_record *sample, const struct process_state *process,
                                        bool complete) {
    __u64 bytes = sample->kernel_frames * sizeof(__u64) + sample->stack_bytes +
                  sample->python_frames * sizeof(struct python_frame);
    count(taken);
    bytes = sizeof *sample + at_most(bytes, SAMPLE_DATA_BYTES);
    if (complete && send_share(&sample->header, bytes, false, process->account))
        return true;
    count(lost_to_full_ring);
    return false;
}

/* For a tick that interrupts another program, which has the scratch space. */
static __always_inline void send_time_alone(struct scratch *scratch, struct task_struct *task) {
    const struct process_state *process = find_process(task->tgid);
    if (!process)
        return;
    struct sample_record *sample = begin_sample(&scratch->time_alone, task, process, bpf_ktime_get_boot_ns());
    sample->source = FROM_TIMER;
    sample->flags = TAKEN_WITHOUT_STACKS;
    sample->value = (__s64)controls.timer_period_ns;
    count(taken);
    if (!send(sample, sizeof *sample, false))
        count(lost_to_full_ring);
}

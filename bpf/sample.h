/* Builds one sample of a task: registers, C stack and Python frames. The includer defines read_memory. */
#pragma once

#include "bpf/admit.h"
#include "bpf/walk_frames.h"

#define STACK_PIECE_BYTES 4096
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
    return send_share(&walker->code->record.header, bytes, urgent, walker->walk->uid);
}

/* A page that was never touched is absent, and reads as zeros. */
static long copy_stack_piece(__u64 piece, struct walker *walker) {
    const struct walk *walk = walker->walk;
    __u64 end = (piece + 1) * STACK_PIECE_BYTES - walk->stack_pointer % STACK_PIECE_BYTES;
    __u64 start = piece ? end - STACK_PIECE_BYTES : 0, wanted = walker->sample->record.stack_bytes;
    if (end > wanted)
        end = wanted;
    __u8 *to = walker->sample->data + at_most(walk->stack_offset + start, MAX_FRAMES_OFFSET);
    (void)read_memory(walker, to, at_most(end - start, STACK_PIECE_BYTES), walk->stack_pointer + start);
    return end == wanted;
}

/* The main stack ends under the arguments, which are never copied. A thread's ends at its descriptor. */
static __always_inline __u64 stack_bytes_in_use(const struct walk *walk, struct task_struct *task) {
    __u64 main = task->mm->start_stack - walk->stack_pointer,
          thread = walk->thread_pointer - walk->stack_pointer;
    __u64 bytes = main < thread ? main : thread;
    return (bytes > MAX_STACK_DEPTH_BYTES ? UNKNOWN_STACK_BYTES : bytes) & ~7ULL;
}

static __always_inline void copy_stack(struct walker *walker, struct task_struct *task) {
    struct walk *walk = walker->walk;
    __u64 bytes = at_most(stack_bytes_in_use(walk, task), MAX_STACK_BYTES);
    walker->sample->record.stack_bytes = bytes;
    __u8 *to = walker->sample->data + at_most(walk->stack_offset, MAX_KERNEL_FRAMES * sizeof(__u64));
    if (!read_memory(walker, to, bytes, walk->stack_pointer))
        bpf_loop(MAX_STACK_BYTES / STACK_PIECE_BYTES + 1, copy_stack_piece, walker, 0);
}

/* Leaves a record without stacks. */
static __always_inline struct sample_record *begin_sample(struct scratch *scratch, struct task_struct *task,
                                                          const struct process_state *process, __u64 now_ns) {
    struct sample_record *sample = &scratch->sample.record;
    sample->header = (struct record_header){RECORD_SAMPLE, task->tgid, now_ns};
    scratch->walk.uid = task->real_cred->uid.val;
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
    walk->stack_pointer = sample->registers.sp;
    walk->thread_pointer = thread_pointer(task);
    walk->salt = mix(process->salt, controls.code_generation);
    walk->stack_offset = sample->kernel_frames * sizeof(__u64);
    copy_stack(&walker, task);
    walk->frames_offset = walk->stack_offset + sample->stack_bytes;
    return walk_python_frames(&walker);
}

/* Counts the sample as taken, and as lost unless it is `complete` and fits the ring. */
static __always_inline bool send_sample(struct scratch *scratch, bool complete) {
    struct sample_record *sample = &scratch->sample.record;
    __u64 bytes = sample->kernel_frames * sizeof(__u64) + sample->stack_bytes +
                  sample->python_frames * sizeof(struct python_frame);
    count(taken);
    bytes = sizeof *sample + at_most(bytes, SAMPLE_DATA_BYTES);
    if (complete && send_share(&sample->header, bytes, false, scratch->walk.uid))
        return true;
    count(lost_to_full_ring);
    return false;
}

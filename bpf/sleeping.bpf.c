/* Lists a process's threads with the stacks of those that are off their CPUs, for wall time and dumps. */
#include "bpf/sample.h"

/* What each thread had done when it was last sent. Threads share slots. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, THREAD_SLOTS);
    __type(key, __u32);
    __type(value, __u64);
} listed_threads SEC(".maps");

/* Each holds one scratch space. The daemon adds them as lists need them, and most hosts never list. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, THREAD_LIST_SCRATCHES);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(max_entries, 1);
            __uint(key_size, sizeof(__u32));
            __uint(value_size, sizeof(struct scratch));
        });
} list_scratches SEC(".maps");

static __always_inline bool read_memory(const struct walker *walker, void *to, __u64 bytes, __u64 address) {
    return bpf_copy_from_user_task(to, bytes, (const void *)address, walker->target, 0) == 0;
}

static __always_inline __u64 progress_of(struct task_struct *task) {
    asm volatile("" ::: "memory");
    return mix(mix(controls.listing, task->pid), (task->nvcsw + task->nivcsw) << 16 ^ task->__state);
}

static __always_inline struct scratch *list_scratch_at(__u32 index) {
    void *holder = bpf_map_lookup_elem(&list_scratches, &index);
    return holder ? bpf_map_lookup_elem(holder, &(__u32){0}) : 0;
}

static long try_list_scratch(__u64 index, __u32 *claimed) {
    struct scratch *scratch = list_scratch_at(index);
    if (scratch && __sync_lock_test_and_set(&scratch->busy, true))
        return LOOP_ON;
    if (scratch)
        *claimed = index;
    return LOOP_DONE;
}

static __always_inline struct scratch *claim_list_scratch(void) {
    __u32 claimed = THREAD_LIST_SCRATCHES;
    bpf_loop(THREAD_LIST_SCRATCHES, try_list_scratch, &claimed, 0);
    return list_scratch_at(claimed);
}

static __always_inline void sample_thread(struct scratch *scratch, struct task_struct *task,
                                          struct process_state *process, __u64 *listed) {
    __u64 progress = progress_of(task);
    struct sample_record *sample =
        begin_sample(&scratch->sample.record, task, process, bpf_ktime_get_boot_ns());
    sample->value = (__s64)task->se.sum_exec_runtime;
    sample->flags |= !task->__state                           ? TAKEN_RUNNABLE
                     : task->__state & TASK_STOPPED_OR_TRACED ? TAKEN_STOPPED
                                                              : 0;
    sample->source = task->on_cpu          ? FROM_RUNNING_THREAD
                     : *listed == progress ? FROM_UNCHANGED_THREAD
                                           : FROM_THREAD_LIST;
    bool complete = true;
    if (sample->source == FROM_THREAD_LIST) {
        set_kernel_frames(
            sample, bpf_get_task_stack(task, scratch->sample.data, MAX_KERNEL_FRAMES * sizeof(__u64), 0));
        complete = add_user_stacks(scratch, task, process);
        /* If it ran meanwhile, what was read may be torn. */
        if (progress_of(task) != progress || task->on_cpu) {
            sample->source = FROM_RUNNING_THREAD;
            sample->kernel_frames = sample->stack_bytes = sample->python_frames = 0;
        }
    }
    if (send_sample(sample, process, complete) && sample->source == FROM_THREAD_LIST)
        *listed = progress;
}

SEC("iter.s/task")
int list_thread(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    if (!task || !task->mm || task->flags & PF_EXITING)
        return 0;
    __u32 slot = (__u32)task->pid % THREAD_SLOTS;
    __u64 *listed = bpf_map_lookup_elem(&listed_threads, &slot);
    if (!listed)
        return 0;
    if (controls.skips_sleepers && *listed == progress_of(task) && task->__state && !task->on_cpu) {
        counters.skipped_sleepers++;
        return 0;
    }
    struct process_state *process = find_process(task->tgid);
    if (!process || process->image != task->self_exec_id)
        return 0;

    struct scratch *scratch = claim_list_scratch();
    if (!scratch) {
        count(taken);
        count(lost_to_full_table);
        return 0;
    }
    count(held_list_scratches);
    sample_thread(scratch, task, process, listed);
    release_scratch(scratch);
    __sync_fetch_and_add(&counters.held_list_scratches, -1);
    pause_if_ring_is_filling(context);
    return 0;
}

/* The programs that never sleep: the timer, the memory hook, and those that keep the tables true. */
#include "bpf/residency.h"
#include "bpf/sample.h"

#define MAX_DATA_STACK_BYTES (64 << 10) /* Of its first chunk. */

char LICENSE[] SEC("license") = "Dual MIT/GPL"; /* The kernel lends its helpers to no other kind. */

/* Never faults a page in, so the task cannot be made to wait. */
static __always_inline bool read_memory(const struct walker *walker, void *to, __u64 bytes, __u64 address) {
    (void)walker;
    return bpf_probe_read_user(to, bytes, (const void *)address) == 0;
}

SEC("perf_event")
int on_timer(struct event_context *context) {
    struct scratch *scratch = scratch_of_cpu();
    struct task_struct *task = bpf_get_current_task_btf();
    if (!scratch || !task->mm)
        return 0;
    if (scratch->busy) {
        send_time_alone(scratch, task);
        return 0;
    }
    /* While a recording has sped the timer up, other processes take one tick in several. */
    __u32 ticks = controls.ticks_per_sample;
    bool is_everyones = ticks <= 1 || ++scratch->ticks % ticks == 0;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    struct process_state *process = admit(scratch, task, now_ns, controls.timer_period_ns);
    if (!process)
        return 0;
    if (process->recordings & controls.timer_recordings)
        ticks = 1;
    else if (!is_everyones)
        return 0;

    struct sample_record *sample = begin_sample(&scratch->sample.record, task, process, now_ns);
    sample->source = FROM_TIMER;
    sample->value = (__s64)(controls.timer_period_ns * ticks);
    if ((__s64)context->pc < 0)
        set_kernel_frames(sample,
                          bpf_get_stack(context, scratch->sample.data, MAX_KERNEL_FRAMES * sizeof(__u64), 0));
    send_sample(sample, process, add_user_stacks(scratch, task, process));
    return 0;
}

/* Attached only while a memory recording lasts. */
SEC("tp_btf/rss_stat")
int on_resident_change(__u64 *arguments) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct system_call call = system_call_of(task);
    bool is_call = is_memory_call(call.number);
    if ((__u64)task->mm != arguments[0] || arguments[1] == SWAPPED_PAGES || !(is_call || may_be_fault(task)))
        return 0;
    struct scratch *scratch = claim_scratch();
    if (!scratch)
        return 0;
    struct page_change change = {0};
    if (is_call)
        change = note_memory_call(task, &call);
    else if ((change.pages = note_page_fault(scratch, task)))
        change.address = find_fault_address(scratch, task, arguments);
    sample_pages(scratch, task, change);
    release_scratch(scratch);
    return 0;
}

/* Attached beside it, on kernels for which the next program says so. */
SEC("perf_event")
int on_page_fault(struct event_context *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct scratch *scratch = each_fault_is_traced() ? 0 : claim_scratch();
    if (scratch) {
        __s64 pages = note_page_fault(scratch, task);
        sample_pages(scratch, task, (struct page_change){pages, context->fault_address});
        release_scratch(scratch);
    }
    return 0;
}

SEC("raw_tp")
int needs_page_faults(void *context) {
    (void)context;
    return !each_fault_is_traced();
}

/* A CPU that goes offline loses its timer for good. */
SEC("tp_btf/cpuhp_exit")
int on_cpu_change(void *context) {
    struct record_header record = {.type = RECORD_CPU_CHANGE};
    (void)context;
    (void)send(&record, sizeof record, true);
    return 0;
}

/* A program that finalizes Python and initializes it again restarts the counts that epochs and versions rest
 * on, over the same addresses. Its first frame maps a new data stack, and by then the count has fallen. */
static __always_inline void notice_new_life(struct process_state *process) {
    __u32 count = 0;
    if (process->main_count &&
        !bpf_probe_read_user(&count, sizeof count, (const void *)process->main_counter) &&
        count < process->main_count) {
        process->main_count = 0;
        process->salt = mix(process->salt, count);
    }
}

/* Runs before a new mapping is placed, which for a library is after the one that it replaces has gone. */
SEC("tp_btf/vm_unmapped_area")
int on_new_mapping(__u64 *arguments) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct process_state *process = find_process(task->tgid);
    if (!process)
        return 0;
    note_executable_pages(process, task->mm->exec_vm);
    __u64 bytes = ((struct vm_unmapped_area_info *)arguments[1])->length;
    if (bytes <= MAX_DATA_STACK_BYTES)
        notice_new_life(process);
    if (process->recordings & controls.memory_recordings)
        take_new_mapping(process, task, arguments[0], bytes);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();
    (void)context;
    if (find_process(task->tgid) && task->signal->live.counter == 0)
        forget_process(task->tgid, bpf_ktime_get_boot_ns());
    return 0;
}

/* Finds the Python processes that sleep, which the timer never meets. */
SEC("iter/task")
int scan_task(struct bpf_iter__task *context) {
    struct scratch *scratch = scratch_at(SCRATCH_OF_SCAN);
    struct task_struct *task = context->task;
    if (scratch && task)
        (void)admit(scratch, task, bpf_ktime_get_boot_ns(), 0);
    pause_if_ring_is_filling(context);
    return 0;
}

static long identify_area(struct task_struct *task, struct vm_area_struct *area,
                          struct file_identity *found) {
    (void)task;
    identify_file(found, BPF_CORE_READ(area, vm_file, f_inode));
    return 0;
}

/* Run by the daemon on a file that it has opened. A process can swap a mapping before the daemon gets to it,
 * and so pass its own file off as one that everybody uses. */
SEC("raw_tp")
int confirm_file(struct file_question *question) {
    struct file_identity found = {0};
    if (bpf_find_vma(bpf_get_current_task_btf(), question->address, identify_area, &found, 0) != 0)
        return ANSWER_ASK_AGAIN;
    const __u64 *wanted = (const __u64 *)&question->file, *words = (const __u64 *)&found;
    return !((wanted[0] ^ words[0]) | (wanted[1] ^ words[1]) | (wanted[2] ^ words[2]) |
             (wanted[3] ^ words[3]));
}

/* Finds the address of the page fault under way, from a tracepoint that is not told it. A perf event is told,
 * but costs each fault more than twice as much. */
#pragma once

#include "bpf/maps.h"

/* The tracepoint is a few calls below the handler. */
#define SEARCHED_STACK_BYTES 2048

struct fault_search {
    const __u8 *stack; /* A copy. */
    __u64 memory, address;
};

#define FAULT_FIELD(candidate, name) FIELD(u64, candidate, bpf_core_field_offset(struct vm_fault, name))

static long try_fault_at(__u64 word, struct fault_search *search) {
    const __u8 *candidate = search->stack + at_most(word * sizeof(__u64), SEARCHED_STACK_BYTES);
    __u64 address = FAULT_FIELD(candidate, real_address);
    if (!address || FAULT_FIELD(candidate, address) != (address & -(__u64)controls.page_bytes))
        return LOOP_ON;
    const struct vm_area_struct *area = (const void *)FAULT_FIELD(candidate, vma);
    if ((__u64)BPF_CORE_READ(area, vm_mm) != search->memory || address < BPF_CORE_READ(area, vm_start) ||
        address >= BPF_CORE_READ(area, vm_end))
        return LOOP_ON;
    search->address = address;
    return LOOP_DONE;
}

/* The handler has a struct vm_fault among its locals, and the tracepoint's arguments lie on the same stack. 0
 * if there is none. */
static __noinline __u64 find_fault_address(struct scratch *scratch, struct task_struct *task,
                                           const void *arguments) {
    struct fault_search search = {scratch->walk.window, (__u64)task->mm, 0};
    __u64 bytes = at_most(bpf_task_pt_regs(task) - (__u64)arguments, SEARCHED_STACK_BYTES);
    if (bpf_probe_read_kernel(scratch->walk.window, bytes, arguments) == 0)
        bpf_loop(bytes / sizeof(__u64), try_fault_at, &search, 0);
    return search.address;
}

/* Lists a process's executable mappings, by walking the kernel's maple tree of them without a lock. */
#pragma once

#include "bpf/maps.h"

/* Enough for the 65,530 mappings that the kernel allows by default. */
#define MAX_SURVEY_STEPS (1 << 20)
/* A mapping, the gap after it, and its share of the way down to a leaf that is half empty. */
#define MAX_STEPS_PER_MAPPING 16

/* See include/linux/maple_tree.h. A node is its parent, its pivots, then one slot more than pivots. */
#define MAPLE_NODE_MASK 255
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3
#define MAPLE_PIVOTS 15
#define MAPLE_PIVOTS_WITH_GAPS 9

static __always_inline __u64 modified_ns(struct inode *inode) {
    const __u64 second = 1000000000;
    if (bpf_core_field_exists(inode->i_mtime_sec))
        return BPF_CORE_READ(inode, i_mtime_sec) * second + BPF_CORE_READ(inode, i_mtime_nsec);
    struct inode___before_6_11 *older = (void *)inode;
    if (bpf_core_field_exists(older->__i_mtime))
        return BPF_CORE_READ(older, __i_mtime.tv_sec) * second + BPF_CORE_READ(older, __i_mtime.tv_nsec);
    struct inode___before_6_7 *oldest = (void *)inode;
    return BPF_CORE_READ(oldest, i_mtime.tv_sec) * second + BPF_CORE_READ(oldest, i_mtime.tv_nsec);
}

static __always_inline void identify_file(struct file_identity *identity, struct inode *inode) {
    identity->inode = BPF_CORE_READ(inode, i_ino);
    identity->bytes = BPF_CORE_READ(inode, i_size);
    identity->modified_ns = modified_ns(inode);
    identity->device = BPF_CORE_READ(inode, i_sb, s_dev);
    identity->generation = BPF_CORE_READ(inode, i_generation);
}

static __always_inline void describe_file(struct mapping_record *mapping, struct file *file) {
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    identify_file(&mapping->file, inode);
    mapping->file_system = BPF_CORE_READ(inode, i_sb, s_magic);
    bpf_probe_read_kernel_str(mapping->name, sizeof mapping->name,
                              BPF_CORE_READ(file, f_path.dentry, d_name.name));
}

/* The executable's own interpreter hides a libpython that an extension drags in. Among libraries the first
 * loaded wins, and that is the highest. */
static __always_inline void judge_file(struct scratch *scratch, struct mapping_record *mapping, __u64 file) {
    struct survey *survey = &scratch->survey;
    const struct file_verdict *verdict = bpf_map_lookup_elem(&files, &mapping->file);
    if (!verdict || !verdict->is_open)
        survey->has_unopened = true;
    if (!verdict && mapping->file.bytes >= MIN_INTERPRETER_BYTES)
        survey->has_unjudged = true;
    if (!verdict || !verdict->is_interpreter || survey->found_in_executable)
        return;
    survey->found_in_executable = file == survey->executable;
    survey->state.interpreter = verdict->interpreter;
    survey->state.bias = mapping->start - mapping->offset - verdict->interpreter.text_shift;
    scratch->process.record.interpreter = scratch->process.record.mapping_count;
}

static __noinline void survey_area(struct scratch *scratch, struct vm_area_struct *area) {
    struct survey *survey = &scratch->survey;
    struct process_record *record = &scratch->process.record;
    __u64 flags = BPF_CORE_READ(area, vm_flags);
    if (!(flags & VM_EXEC))
        return;
    __u64 start = BPF_CORE_READ(area, vm_start), end = BPF_CORE_READ(area, vm_end);
    if (!(flags & (VM_WRITE | VM_GROWSDOWN)))
        survey->pages += (end - start) / controls.page_bytes;
    struct file *file = BPF_CORE_READ(area, vm_file);
    /* Of the kernel's own mappings, the vDSO alone is executable and readable (uprobes' is not readable). */
    bool is_vdso = !file && BPF_CORE_READ(area, vm_ops) && flags & 1;
    if ((!file && !is_vdso) || record->interpreter == MAX_MAPPINGS - 1)
        return;
    /* Past the limit the last entry is used again, since the interpreter may be yet to come. */
    record->mapping_count = at_most(record->mapping_count, MAX_MAPPINGS - 1);

    struct mapping_record *mapping =
        &scratch->process.mappings[at_most(record->mapping_count, MAX_MAPPINGS - 1)];
    __builtin_memset(mapping, 0, sizeof *mapping);
    mapping->start = start;
    mapping->end = end;
    if (file) {
        mapping->offset = BPF_CORE_READ(area, vm_pgoff) * controls.page_bytes;
        describe_file(mapping, file);
        judge_file(scratch, mapping, (__u64)file);
    }
    survey->mappings_hash = mix(mix(mix(survey->mappings_hash, start), end), mapping->offset);
    survey->mappings_hash = mix(mix(survey->mappings_hash, mapping->file.inode), mapping->file.modified_ns);
    record->mapping_count++;
}

/* The last address that a slot covers. The pivots of a node that is not full end in 0. */
static __always_inline __u64 slot_end(const struct survey *survey, __u64 slot) {
    __u64 pivot = slot + 1 < survey->slot_count ? survey->node[1 + at_most(slot, MAPLE_PIVOTS)] : 0;
    return pivot || !slot ? pivot : survey->node_end;
}

static __always_inline void enter_node(struct survey *survey, __u64 encoded, __u64 end) {
    __u64 type = encoded >> 3 & 15;
    bpf_probe_read_kernel(survey->node, sizeof survey->node, (void *)(encoded & ~(__u64)MAPLE_NODE_MASK));
    survey->node[0] = type;
    survey->node_end = end;
    survey->slot = 0;
    survey->slot_count = 1 + (type == MAPLE_WITH_GAPS ? MAPLE_PIVOTS_WITH_GAPS : MAPLE_PIVOTS);
}

/* Takes one slot. After each leaf the search starts again at the root, for the next address. */
static long survey_slot(__u64 step, struct scratch **argument) {
    struct scratch *scratch = *argument;
    struct survey *survey = &scratch->survey;
    survey->visited = step;
    if (survey->slot >= survey->slot_count)
        return LOOP_DONE;
    __u64 end = slot_end(survey, survey->slot);
    __u64 entry = survey->node[at_most(survey->slot_count + survey->slot, 31)];
    survey->slot++;
    if (end < survey->cursor)
        return LOOP_ON;
    if (survey->node[0] != MAPLE_LEAF) {
        enter_node(survey, entry, end);
        return LOOP_ON;
    }
    if (entry)
        survey_area(scratch, (struct vm_area_struct *)entry);
    survey->cursor = end + 1;
    survey->finished = !survey->cursor;
    if (survey->finished)
        return LOOP_DONE;
    if (end >= survey->node_end)
        enter_node(survey, survey->root, -1);
    return LOOP_ON;
}

/* False if the tree changed under the walk: the pages found then differ from the kernel's own count. */
static __always_inline bool survey_mappings(struct scratch *scratch, struct mm_struct *memory) {
    struct survey *survey = &scratch->survey;
    __u64 pages = memory->exec_vm;
    survey->root = (__u64)BPF_CORE_READ(memory, mm_mt.ma_root);
    survey->executable = (__u64)BPF_CORE_READ(memory, exe_file);
    survey->cursor = survey->pages = survey->mappings_hash = 0;
    survey->finished = survey->found_in_executable = survey->has_unjudged = survey->has_unopened = false;
    survey->state.surveyed_pages = survey->state.seen_pages = pages;
    scratch->process.record.mapping_count = 0;
    scratch->process.record.interpreter = NO_INTERPRETER;
    enter_node(survey, survey->root, -1);
    /* A tree that is caught half changed can lead in a circle. */
    __u64 steps = at_most(((__u64)memory->map_count + 1) * MAX_STEPS_PER_MAPPING, MAX_SURVEY_STEPS);
    bpf_loop(steps, survey_slot, &scratch, 0);
    return survey->finished && survey->pages == pages && *(volatile __u64 *)&memory->exec_vm == pages;
}

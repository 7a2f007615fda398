/* Who a process is, and whether the daemon is to see it: namespace, cgroup, ancestry and credentials. */
#pragma once

#include "bpf/maps.h"

#define MAX_PID_LEVELS 33
#define MAX_TREE_DEPTH 256
/* Subordinate uids, which a user gets by the thousand, lie above this. */
#define LAST_PLAIN_UID 65535
#define NO_LOGIN ((__u32)-1)

static __always_inline struct upid *pid_at_level(struct pid *pid, __u64 level) {
    return (void *)pid + bpf_core_field_offset(pid->numbers) + level * bpf_core_type_size(struct upid);
}

/* The number of a task in the namespace at `level`, if that is the daemon's; else 0. */
static __noinline __u32 visible_pid(struct pid *pid, __u64 level) {
    if (level > BPF_CORE_READ(pid, level))
        return 0;
    struct upid *number = pid_at_level(pid, level);
    return BPF_CORE_READ(number, ns, ns.inum) == controls.pid_namespace ? BPF_CORE_READ(number, nr) : 0;
}

static long find_pid_level(__u64 level, struct scratch **argument) {
    struct survey *survey = &(*argument)->survey;
    struct pid *pid = (struct pid *)survey->cursor;
    survey->pid_level = level;
    survey->in_scope = visible_pid(pid, level) != 0;
    return survey->in_scope || level >= BPF_CORE_READ(pid, level);
}

static long find_listed_cgroup(__u64 step, struct scratch **argument) {
    struct survey *survey = &(*argument)->survey;
    struct cgroup *cgroup = (struct cgroup *)survey->cursor;
    __u64 id = BPF_CORE_READ(cgroup, kn, id);
    (void)step;
    if (bpf_map_lookup_elem(&cgroups, &id)) {
        survey->in_scope = true;
        return LOOP_DONE;
    }
    survey->cursor = (__u64)BPF_CORE_READ(cgroup, self.parent);
    return !survey->cursor;
}

static __always_inline __u32 recordings_rooted_at(__u32 pid, bool is_ancestor) {
    __u32 mask = 0;
    for (__u32 slot = 0; slot < MAX_RECORDING_ROOTS; slot++) {
        /* Without branches, which the verifier would follow in every combination. */
        __u64 difference =
            (controls.roots[slot].pid ^ pid) | (is_ancestor & ~controls.roots[slot].descendants);
        opaque(difference);
        difference = (difference - 1) >> 63;
        opaque(difference);
        mask |= difference << slot;
    }
    return mask;
}

/* Step 0 is the process itself. */
static long climb_ancestry(__u64 step, struct scratch **argument) {
    struct survey *survey = &(*argument)->survey;
    struct process_record *record = &(*argument)->process.record;
    struct task_struct *task = (struct task_struct *)survey->cursor;
    struct process_key key = {
        .started_ns = BPF_CORE_READ(task, start_boottime),
        .pid = visible_pid(BPF_CORE_READ(task, thread_pid), survey->pid_level),
    };
    if (!key.pid)
        return LOOP_DONE;
    if (!step)
        record->key = key;
    else if (record->ancestor_count < MAX_RECORDED_ANCESTORS)
        record->ancestors[at_most(record->ancestor_count++, MAX_RECORDED_ANCESTORS - 1)] = key;
    if (key.pid == controls.descendants_of)
        survey->in_scope = true;
    record->recordings |= recordings_rooted_at(key.pid, step != 0);
    survey->cursor = (__u64)BPF_CORE_READ(task, real_parent, group_leader);
    return LOOP_ON;
}

/* Fills in the record's key, ancestors and recordings on the way. */
static __always_inline bool is_in_scope(struct scratch *scratch, struct task_struct *task) {
    struct survey *survey = &scratch->survey;
    survey->cursor = (__u64)BPF_CORE_READ(task, thread_pid);
    bpf_loop(MAX_PID_LEVELS, find_pid_level, &scratch, 0);
    if (!survey->in_scope)
        return false;

    if (controls.by_cgroup) {
        survey->in_scope = false;
        survey->cursor = (__u64)BPF_CORE_READ(task, cgroups, dfl_cgrp);
        bpf_loop(MAX_TREE_DEPTH, find_listed_cgroup, &scratch, 0);
        if (!survey->in_scope)
            return false;
    }

    survey->in_scope = !controls.descendants_of;
    survey->cursor = (__u64)BPF_CORE_READ(task, group_leader);
    scratch->process.record.ancestor_count = scratch->process.record.recordings = 0;
    bpf_loop(MAX_TREE_DEPTH, climb_ancestry, &scratch, 0);
    return survey->in_scope;
}

static __always_inline bool is_dumpable(struct task_struct *task) {
    if (bpf_core_field_exists(task->exec_state))
        return task->exec_state->dumpable == DUMPABLE_BY_OWNER;
    struct mm_struct___plain_flags *plain = (void *)task->mm;
    struct mm_struct___bitmap_flags *bitmap = (void *)task->mm;
    __u64 flags = bpf_core_field_exists(plain->flags) ? plain->flags : bitmap->flags.__mm_flags[0];
    return (flags & DUMPABLE_MASK) == DUMPABLE_BY_OWNER;
}

/* The rule of ptrace_may_access, for a caller with the task's own ids and no capabilities. */
static __always_inline bool is_restricted(struct task_struct *task) {
    const struct cred *cred = task->real_cred;
    __u32 uid = cred->uid.val, gid = cred->gid.val;
    __u32 other_ids =
        (cred->euid.val ^ uid) | (cred->suid.val ^ uid) | (cred->egid.val ^ gid) | (cred->sgid.val ^ gid);
    const __u32 *capabilities = (const __u32 *)&cred->cap_permitted;
    if (other_ids || !is_dumpable(task))
        return true;
    /* Whoever made a user namespace has every capability in it. */
    return capabilities[0] | capabilities[1] &&
           (cred->user_ns->level != 1 || cred->user_ns->owner.val != uid);
}

static long find_outermost_namespace(__u64 step, struct scratch **argument) {
    struct survey *survey = &(*argument)->survey;
    struct user_namespace *namespace = (struct user_namespace *)survey->cursor;
    (void)step;
    if (BPF_CORE_READ(namespace, level) <= 1)
        return LOOP_DONE;
    survey->cursor = (__u64)BPF_CORE_READ(namespace, parent);
    return LOOP_ON;
}

/* Whose shares a task uses, so that taking on more uids gains a user nothing. A user namespace counts as its
 * maker, or as a user of its own if that is root. A setuid file carries a subordinate uid out of its
 * namespace, but a user cannot change a login uid that is set. */
static __always_inline __u32 account_of(struct scratch *scratch, struct task_struct *task) {
    __u32 uid = task->real_cred->uid.val;
    if (task->real_cred->user_ns->level) {
        scratch->survey.cursor = (__u64)BPF_CORE_READ(task, real_cred, user_ns);
        bpf_loop(MAX_TREE_DEPTH, find_outermost_namespace, &scratch, 0);
        struct user_namespace *outermost = (struct user_namespace *)scratch->survey.cursor;
        uid = BPF_CORE_READ(outermost, owner.val);
        if (!uid)
            return BPF_CORE_READ(outermost, ns.inum);
    }
    __u32 login = bpf_core_field_exists(task->loginuid) ? task->loginuid.val : NO_LOGIN;
    return uid > LAST_PLAIN_UID && login && login != NO_LOGIN ? login : uid;
}

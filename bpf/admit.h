/* Decides, at a sample, whether a task belongs to a Python process, and keeps the daemon's picture of it
 * true. Nothing hooks fork, exec or mmap: a process is surveyed when it is first seen, and again when its
 * count of executable pages, its credentials or its cgroup have changed. */
#pragma once

#include "bpf/mappings.h"
#include "bpf/scope.h"

/* A survey step takes under 100 ns, so waiting this long for each keeps surveys under 1% of a CPU. */
#define SURVEY_PAUSE_PER_STEP_NS 10000
/* A Python process can save pauses up, for the burst of libraries in an import. */
#define SURVEY_CREDIT_NS 2000000000
#define MAX_TORN_SURVEYS 8

/* The entries of `processes`. They are held for life, so their shares have no rounds. */
__u32 entry_count __weak, entries_of_user[USER_SHARES] __weak;

static __always_inline void count_entry(__u32 id, __u32 account, int change) {
    __sync_fetch_and_add(&presence[id % PRESENCE_SLOTS], change);
    __sync_fetch_and_add(&entries_of_user[user_slot(account)], change);
    __sync_fetch_and_add(&entry_count, change);
}

static __always_inline bool may_add_entry(__u32 account) {
    return entries_of_user[user_slot(account)] < USER_TIMES_FREE * (MAX_PROCESSES - (__s64)entry_count);
}

static __always_inline void forget_process(__u32 id, __u64 now_ns) {
    struct record_header record = {RECORD_EXIT, id, now_ns};
    const struct process_state *process = find_process(id);
    if (!process)
        return;
    __u32 account = process->first_account;
    if (bpf_map_delete_elem(&processes, &id) != 0)
        return;
    count_entry(id, account, -1);
    if (!send(&record, sizeof record, false))
        count(lost_exits);
}

/* Each look notes a fall in executable pages, since one library can give way to another of the same size. */
static __always_inline void note_executable_pages(struct process_state *process, __u64 pages) {
    if (pages < process->seen_pages)
        process->unmapped = true;
    process->seen_pages = pages;
}

static __always_inline __u32 thread_id(struct task_struct *task, __u64 pid_level) {
    return pid_level ? visible_pid(BPF_CORE_READ(task, thread_pid), pid_level) : (__u32)task->pid;
}

static __always_inline void describe_process(struct scratch *scratch, struct task_struct *task,
                                             __u64 now_ns) {
    struct process_record *record = &scratch->process.record;
    struct task_struct *leader = task->group_leader;
    record->header = (struct record_header){RECORD_PROCESS, task->tgid, now_ns};
    record->image = task->self_exec_id;
    record->cgroup = task->cgroups->dfl_cgrp->kn->id;
    record->uid = task->real_cred->uid.val;
    record->gid = task->real_cred->gid.val;
    record->account = account_of(scratch, task);
    record->restricted = is_restricted(task);
    record->thread_id = thread_id(task, scratch->survey.pid_level);
    record->forked_from = record->argument_bytes = 0;
    if (leader->flags & PF_FORKNOEXEC && leader->real_parent->self_exec_id == task->self_exec_id)
        record->forked_from = leader->real_parent->tgid;
    BPF_CORE_READ_STR_INTO(&record->name, leader, comm);
    __u64 hash = mix(mix(record->cgroup, record->restricted), (__u64)record->uid << 32 | record->gid);
    scratch->survey.facts_hash = mix(hash, record->recordings);
}

static __always_inline bool send_process(struct scratch *scratch, bool urgent) {
    struct process_record *record = &scratch->process.record;
    __u64 mappings = at_most(record->mapping_count, MAX_MAPPINGS);
    return send_share(&record->header, sizeof *record + mappings * sizeof(struct mapping_record), urgent,
                      record->account);
}

enum verdict {
    IS_PYTHON,
    IS_OTHER,
    IS_OUT_OF_SCOPE,
    IS_UNSURE,
    IS_ONE_TOO_MANY,
    IS_LOST
};

/* Else the daemon must look in /proc while the process lives. */
static __always_inline bool can_be_named_later(struct process_record *record, struct task_struct *task) {
    __u64 bytes = at_most(task->mm->arg_end - task->mm->arg_start, MAX_ARGUMENT_BYTES);
    if (task->pid == bpf_get_current_task_btf()->pid &&
        bpf_probe_read_user(record->arguments, bytes, (const void *)task->mm->arg_start) == 0)
        record->argument_bytes = bytes;
    return record->argument_bytes &&
           controls.placed_cgroups[record->cgroup % PLACED_CGROUP_SLOTS] == record->cgroup;
}

/* Tells the daemon of a known process, if anything is new; with SAME_MAPPINGS, of its facts alone. */
static __always_inline enum verdict update_process(struct scratch *scratch, struct process_state *process) {
    struct survey *survey = &scratch->survey;
    const struct process_record *record = &scratch->process.record;
    const struct process_state *found = &survey->state;
    bool has_mappings = record->interpreter != SAME_MAPPINGS;
    bool is_new = process->facts_hash != survey->facts_hash || process->ignored ||
                  (has_mappings && process->mappings_hash != survey->mappings_hash);
    if (is_new && !send_process(scratch, has_mappings && survey->has_unopened)) {
        count(lost_to_full_ring);
        return IS_LOST;
    }
    process->ignored = false; /* Until the daemon says so again. */
    process->circumstances = found->circumstances;
    process->facts_hash = survey->facts_hash;
    process->recordings = record->recordings;
    process->account = record->account;
    if (has_mappings) {
        process->code_type = process->bias == found->bias ? process->code_type : 0;
        process->interpreter = found->interpreter;
        process->bias = found->bias;
        process->surveyed_pages = found->surveyed_pages;
        process->seen_pages = found->seen_pages;
        process->unmapped = process->torn_surveys = 0;
        process->mappings_hash = survey->mappings_hash;
    }
    return IS_PYTHON;
}

static __always_inline enum verdict add_process(struct scratch *scratch, struct task_struct *task) {
    struct survey *survey = &scratch->survey;
    struct process_record *record = &scratch->process.record;
    struct process_state *found = &survey->state;
    if (!may_add_entry(record->account)) {
        count(lost_to_full_table);
        return IS_ONE_TOO_MANY;
    }
    if (!send_process(scratch, !can_be_named_later(record, task) || survey->has_unopened)) {
        count(lost_to_full_ring);
        return IS_LOST;
    }
    found->survey_after_ns = 0;
    found->facts_hash = survey->facts_hash;
    found->mappings_hash = survey->mappings_hash;
    found->recordings = record->recordings;
    found->account = found->first_account = record->account;
    found->pid_level = survey->pid_level;
    found->started_ns = record->key.started_ns;
    found->image = record->image;
    found->salt = mix(record->header.time_ns, record->header.process);
    if (bpf_map_update_elem(&processes, &record->header.process, found, BPF_NOEXIST) == 0) {
        count_entry(record->header.process, record->account, 1);
    } else if (!bpf_map_lookup_elem(&processes, &record->header.process)) {
        count(lost_to_full_table);
        count(lost_exits); /* The daemon has heard of a process whose exit will not be reported. */
        return IS_LOST;
    }
    /* A scan can come upon a process just as it ends. */
    return task->signal->live.counter ? IS_PYTHON : IS_OTHER;
}

static __always_inline bool needs_survey(const struct process_state *process, struct task_struct *task,
                                         __u64 now_ns) {
    return (task->mm->exec_vm != process->surveyed_pages || process->unmapped) &&
           now_ns >= process->survey_after_ns;
}

static __always_inline bool take_survey(struct scratch *scratch, struct task_struct *task,
                                        __u64 paid_until_ns) {
    struct survey *survey = &scratch->survey;
    bool consistent = survey_mappings(scratch, task->mm);
    survey->state.survey_after_ns = paid_until_ns + survey->visited * SURVEY_PAUSE_PER_STEP_NS;
    if (!consistent)
        survey->state.surveyed_pages = 0; /* So that it is tried again. */
    return consistent;
}

static __noinline enum verdict survey_process(struct scratch *scratch, struct task_struct *task,
                                              struct process_state *process, __u64 now_ns) {
    struct survey *survey = &scratch->survey;
    struct process_record *record = &scratch->process.record;
    if (!is_in_scope(scratch, task))
        return IS_OUT_OF_SCOPE;
    describe_process(scratch, task, now_ns);
    __u64 paid_until_ns = now_ns;
    if (process)
        paid_until_ns = process->survey_after_ns + SURVEY_CREDIT_NS > now_ns ? process->survey_after_ns
                                                                             : now_ns - SURVEY_CREDIT_NS;
    bool is_surveyed = !process || needs_survey(process, task, now_ns);
    bool consistent = is_surveyed && take_survey(scratch, task, paid_until_ns);
    bool is_python = record->interpreter != NO_INTERPRETER;
    if (!process) {
        /* An executable that has not been judged yet may hide the library's interpreter. */
        if (!survey->has_unjudged || survey->found_in_executable)
            return is_python ? add_process(scratch, task) : IS_OTHER;
        record->interpreter = NO_INTERPRETER;
        (void)send_process(scratch, true);
        return IS_UNSURE;
    }
    if (is_surveyed)
        process->survey_after_ns = survey->state.survey_after_ns;
    if (consistent && !is_python)
        return IS_OTHER;
    if (!consistent && (!is_surveyed || !is_python || process->torn_surveys++ < MAX_TORN_SURVEYS)) {
        record->interpreter = SAME_MAPPINGS;
        record->mapping_count = 0;
    }
    return update_process(scratch, process);
}

static __always_inline __u64 placement_of(struct task_struct *task) {
    return mix(controls.generation, task->cgroups->dfl_cgrp->kn->id);
}

static __always_inline __u64 circumstances_of(struct task_struct *task) {
    __u64 ids = (__u64)task->real_cred->uid.val << 32 | task->real_cred->gid.val;
    return mix(mix(placement_of(task), ids), is_restricted(task));
}

/* The slow path of admit. `process` is the task's state, or NULL. */
static __noinline struct process_state *judge_process(struct scratch *scratch, struct task_struct *task,
                                                      struct process_state *process, __u64 now_ns) {
    __u32 id = task->tgid, index = id % JUDGED_SLOTS;
    __u64 tag = mix(mix(placement_of(task), id | (__u64)controls.new_interpreters << 32), task->self_exec_id);
    tag = mix(tag, task->group_leader->start_boottime);
    struct judged *other = bpf_map_lookup_elem(&judged, &index);
    if (!other || (!process && other->tag == tag &&
                   (other->executable_pages == task->mm->exec_vm || now_ns < other->survey_after_ns)))
        return 0;

    scratch->survey.state.circumstances = circumstances_of(task);
    enum verdict verdict = survey_process(scratch, task, process, now_ns);
    if (verdict == IS_LOST || verdict == IS_ONE_TOO_MANY)
        count(taken);
    if (verdict == IS_LOST)
        return 0;
    if (verdict == IS_UNSURE || verdict == IS_ONE_TOO_MANY) {
        *other = (struct judged){tag, 0, scratch->survey.state.survey_after_ns};
        return 0;
    }
    if (verdict == IS_OTHER || verdict == IS_OUT_OF_SCOPE) {
        forget_process(id, now_ns);
        other->tag = tag;
        other->executable_pages = scratch->survey.state.surveyed_pages;
        other->survey_after_ns = verdict == IS_OTHER ? scratch->survey.state.survey_after_ns : (__u64)-1;
        return 0;
    }
    return find_process(id);
}

/* The state of the task's process if it is Python and in scope. `tick_ns` is the CPU time at stake. */
static __always_inline struct process_state *admit(struct scratch *scratch, struct task_struct *task,
                                                   __u64 now_ns, __u64 tick_ns) {
    /* start_code is set last in an exec. */
    if (task->flags & (PF_KTHREAD | PF_EXITING) || !task->mm || !task->mm->start_code)
        return 0;
    struct process_state *process = find_process(task->tgid);
    if (process &&
        (process->started_ns != task->group_leader->start_boottime || process->image != task->self_exec_id)) {
        forget_process(task->tgid, now_ns);
        process = 0;
    }
    if (process) {
        note_executable_pages(process, task->mm->exec_vm);
        bool is_unchanged = process->circumstances == circumstances_of(task);
        if (is_unchanged && process->ignored)
            return 0;
        if (is_unchanged && !needs_survey(process, task, now_ns))
            return process;
    }
    scratch->process.record.unwalked_ns = tick_ns;
    return judge_process(scratch, task, process, now_ns);
}

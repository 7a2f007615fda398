/* The few kernel structs that the programs read. libbpf fits them to the running kernel (CO-RE). */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_MEMALLOC 0x800
#define PF_KTHREAD 0x200000
#define VM_WRITE 0x2
#define VM_EXEC 0x4
#define VM_GROWSDOWN 0x100
#define TASK_STOPPED_OR_TRACED 0xc
#define DUMPABLE_MASK 0x3
#define DUMPABLE_BY_OWNER 1

typedef struct {
    __u32 val;
} kuid_t;
typedef struct {
    __u32 val;
} kgid_t;
typedef struct {
    int counter;
} atomic_t;
typedef struct {
    __s64 counter;
} atomic_long_t;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct timespec64 {
    __s64 tv_sec;
    long tv_nsec;
};

struct super_block {
    __u32 s_dev;
    unsigned long s_magic;
};

struct inode {
    struct super_block *i_sb;
    unsigned long i_ino;
    __s64 i_size;
    __u32 i_generation;
    __s64 i_mtime_sec;
    __u32 i_mtime_nsec;
};

struct inode___before_6_11 {
    struct timespec64 __i_mtime;
};

struct inode___before_6_7 {
    struct timespec64 i_mtime;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct qstr d_name;
};

struct path {
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
    const void *vm_ops;
    struct file *vm_file;
    struct mm_struct *vm_mm;
};

struct vm_fault {
    struct vm_area_struct *vma;
    unsigned long address, real_address;
};

struct vm_unmapped_area_info {
    unsigned long length;
};

struct maple_tree {
    void *ma_root;
};

struct percpu_counter {
    __s64 count;
};

struct mm_struct {
    struct maple_tree mm_mt;
    int map_count;
    unsigned long exec_vm, start_code, start_stack, arg_start, arg_end;
    struct file *exe_file;
    struct percpu_counter rss_stat[4];
};

struct mm_rss_stat {
    atomic_long_t count[4];
};

struct mm_struct___before_6_2 {
    struct mm_rss_stat rss_stat;
};

struct mm_struct___plain_flags {
    unsigned long flags;
};

typedef struct {
    unsigned long __mm_flags[1];
} mm_flags_t;

struct mm_struct___bitmap_flags {
    mm_flags_t flags;
};

enum task_dumpable {
    TASK_DUMPABLE_OFF
};

struct task_exec_state {
    enum task_dumpable dumpable;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct user_namespace {
    struct user_namespace *parent;
    int level;
    kuid_t owner;
    struct ns_common ns;
};

struct cred {
    kuid_t uid, suid, euid;
    kgid_t gid, sgid, egid;
    struct {
        __u64 unused;
    } cap_permitted; /* Eight bytes, whose inside has changed. */
    struct user_namespace *user_ns;
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self; /* Always first. */
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct signal_struct {
    atomic_t live;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct thread_struct {
    unsigned long fsbase; /* x86-64 */
    struct {
        unsigned long tp_value;
    } uw; /* arm64 */
};

struct task_struct {
    unsigned int __state, flags, on_cpu;
    int pid, tgid;
    char comm[16];
    __u64 start_boottime, self_exec_id;
    unsigned long nvcsw, nivcsw;
    struct sched_entity se;
    struct mm_struct *mm;
    struct task_exec_state *exec_state;
    struct task_struct *real_parent, *group_leader;
    struct pid *thread_pid;
    const struct cred *real_cred;
    kuid_t loginuid; /* Only with CONFIG_AUDIT. */
    struct css_set *cgroups;
    struct signal_struct *signal;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

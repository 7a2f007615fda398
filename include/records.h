/* What the kernel side and the daemon agree on: the records in the ring, and the maps that both use. */
#pragma once

#include "include/python_layout.h"
#include "include/registers.h"
#include "include/shares.h"

#define MAX_PYTHON_FRAMES 2048
#define MAX_KERNEL_FRAMES 64
#define MAX_STACK_BYTES (256 << 10)
#define MAX_STACK_PIECES 16
#define GIANT_FRAME_SIZES 4
#define MAX_GIANT_FRAME_BYTES (2 << 20)
#define MAX_MAPPINGS 1024
#define MAX_RECORDED_ANCESTORS 16
#define MAX_RECORDING_ROOTS 16
#define MAX_PROCESSES 16384
#define MAX_FILES 16384
#define MAX_CGROUPS 256
/* No CPython is smaller, so smaller files need no look from the daemon to tell that a process is not Python.
 */
#define MIN_INTERPRETER_BYTES (1 << 20)
#define THREAD_NAME_BYTES 16
#define MAX_ARGUMENT_BYTES 1024
#define PLACED_CGROUP_SLOTS 64

enum record_type {
    RECORD_PROCESS,
    RECORD_EXIT,
    RECORD_CODE,
    RECORD_SAMPLE,
    RECORD_RANGE,
    RECORD_CPU_CHANGE
};

struct record_header {
    __u32 type;
    __u32 process; /* Its id in the first PID namespace, which only ever serves as a key. */
    __u64 time_ns; /* CLOCK_BOOTTIME */
};

/* Changes when a file is replaced or rewritten. It is the kernel's view: stat() differs on overlays. */
struct file_identity {
    __u64 inode, bytes, modified_ns;
    __u32 device, generation;
};

/* Asks whether the caller has this very file mapped at this address. */
struct file_question {
    __u64 address;
    struct file_identity file;
};
enum {
    ANSWER_NO,
    ANSWER_YES,
    ANSWER_ASK_AGAIN
};

struct mapping_record {
    __u64 start, end, offset;
    struct file_identity file; /* Zeros for the vDSO. */
    __u32 file_system;         /* Its magic number. */
    char name[68];             /* The last part of the path, for when the process is gone. */
};

struct process_key {
    __u64 started_ns;
    __u32 pid; /* In the daemon's namespace. */
    __u32 unused;
};

#define NO_INTERPRETER 0xffffffff
#define SAME_MAPPINGS 0xfffffffe /* In place of an index: the record has none, and the last ones stand. */

/* All about a process. Comes before its first sample, and again when any of it changes. One without an
 * interpreter asks the daemon to look at files that it has not judged yet. */
struct process_record {
    struct record_header header;
    struct process_key key;
    __u64 image; /* Counts execs. */
    __u64 cgroup;
    __u64 unwalked_ns; /* CPU time of the tick that found the unjudged files. */
    __u32 uid, gid;
    __u32 account; /* Whose shares it uses. */
    __u32 restricted;
    __u32 forked_from; /* The parent, if this process still runs the parent's program. */
    __u32 recordings;
    __u32 thread_id;
    __u32 interpreter; /* Index of its mapping. */
    __u32 ancestor_count, mapping_count;
    __u32 argument_bytes; /* 0 if they were not read. */
    char name[THREAD_NAME_BYTES];
    char arguments[MAX_ARGUMENT_BYTES]; /* To find the script in. Like stack bytes, they go no further. */
    struct process_key ancestors[MAX_RECORDED_ANCESTORS];
    struct mapping_record mappings[]; /* The executable ones, by address. */
};

enum code_part {
    CODE_NAME,
    CODE_FILE,
    CODE_LINE_TABLE,
    CODE_PART_COUNT
};
#define MAX_CODE_TEXT_BYTES 4096
#define MAX_CODE_TABLE_BYTES 8192
#define PART_MISSING 0xffffffff

struct part_place {
    __u32 bytes; /* PART_MISSING if it was paged out or too large. */
    __u16 width, offset;
};

/* Says what the code object at an address is from now on. */
struct code_record {
    struct record_header header;
    __u64 address;
    struct object_copy object;
    struct part_place parts[CODE_PART_COUNT];
    __u8 data[];
};

/* In the low bits of python_frame.code. */
enum {
    FRAME_OF_GENERATOR = 1,
    FRAME_ANCHORED = 2,
    FRAME_FLAGS = 3
};

struct python_frame {
    __u64 code;        /* 0 if unreadable. */
    __s32 instruction; /* An index up to 3.10, then bytes from the start of the code object. */
    __u32 anchor;      /* The low half of an address among the locals of the eval call that began here. */
};

enum sample_source {
    FROM_TIMER,
    FROM_THREAD_LIST,      /* A thread that is off its CPU. */
    FROM_UNCHANGED_THREAD, /* One that has not run since it was last listed: no stacks. */
    FROM_RUNNING_THREAD,   /* One that was on a CPU when listed: no stacks. */
    FROM_MEMORY,
};

enum {
    TAKEN_WITH_GIL = 1 << 0,
    TAKEN_COLLECTING = 1 << 1,
    TAKEN_TRUNCATED = 1 << 2, /* Outer Python frames are missing. */
    TAKEN_REMAPPED = 1 << 3,  /* The mappings last sent may be wrong now. */
    TAKEN_RUNNABLE = 1 << 4,
    TAKEN_STOPPED = 1 << 5,
    TAKEN_WITHOUT_STACKS = 1 << 6,
};

struct sample_record {
    struct record_header header;
    __s64 value;        /* The tick's nanoseconds, bytes gained, or a listed thread's CPU time so far. */
    __u64 address;      /* Of a page that was gained. */
    __u64 thread_ident; /* What threading.get_ident() gives, or 0 if no Python code is under way. */
    __u64 thread_started_ns;
    __u32 thread_id;
    __u32 stack_bytes;
    /* Past MAX_STACK_BYTES, the copy may be several pieces of equal size that lie `stack_stride` apart. */
    __u32 stack_pieces, stack_stride;
    __u16 kernel_frames, python_frames;
    __u16 recordings;
    __u8 source, flags;
    char thread_name[THREAD_NAME_BYTES];
    struct user_registers registers;
    __u8 data[]; /* Kernel addresses, the C stack, Python frames. Frames are innermost first. */
};

/* Pages that a process gave back or moved, during a memory recording. */
struct range_record {
    struct record_header header;
    __u64 start, end;
    __u64 moved_into; /* Some address in their new mapping; 0 if they were given back. */
    __u64 recordings;
};

/* The daemon's word on a file. */
struct file_verdict {
    __u32 is_open; /* The daemon needs no wake-up to get hold of it. */
    __u32 is_interpreter;
    struct interpreter interpreter;
};

/* Follows the kernel's count of a process's resident pages, while a recording asks for it. */
struct residency {
    __s64 seen, presumed;
    __s64 gained, released; /* Pages that no sample stands for yet. */
    __u64 last_range;       /* Hash of the one last sent, until the next fault. */
    __u64 last_mapping;     /* An address in the newest. */
    __u64 generation;
};

/* The kernel side's state of a Python process. The daemon writes `ignored` alone. */
struct process_state {
    __u64 started_ns, image;
    __u64 circumstances;              /* Hash of its credentials, its cgroup and the controls' generation. */
    __u64 facts_hash, mappings_hash;  /* Of what the daemon was last told. */
    __u64 surveyed_pages, seen_pages; /* Executable pages at the last survey, and at the last look. */
    __u64 survey_after_ns;
    __u64 salt;
    __u64 bias;
    __u64 code_type, only_interpreter, next_thread; /* Learnt by the walker. */
    __u64 main_counter; /* Address of the main interpreter's count of code objects, and its last value. */
    __u32 main_count;
    struct residency residency;
    __u32 pid_level;
    __u32 account, first_account; /* The second pays for this entry. */
    __u16 recordings;
    __u8 unmapped; /* Code was unmapped since the last survey. */
    __u8 torn_surveys;
    __u8 ignored;
    struct interpreter interpreter;
};

struct recording_root {
    __u32 pid; /* 0 for a free slot. */
    __u32 descendants;
};

/* A list that hangs on a process's memory keeps its scratch space. As many can hang as any reads can. */
#define THREAD_LIST_SCRATCHES 256
enum {
    SCRATCH_OF_SCAN,
    SCRATCH_OF_FIRST_CPU
};

/* Set by the daemon. */
struct controls {
    __u32 generation;       /* A change makes every process be judged again. */
    __u32 code_generation;  /* A change makes every code object be described again. */
    __u32 new_interpreters; /* A change makes those that were not found to be Python be judged again. */
    __u32 pid_namespace;    /* Inode number. */
    __u32 descendants_of;
    __u32 by_cgroup;
    __u32 ticks_per_sample; /* For processes that no recording wants at the timer's full rate. */
    __u64 timer_period_ns;  /* The kernel goes on reporting the period that a timer was opened with. */
    __u64 wake_at_bytes;
    __u32 timer_recordings, memory_recordings; /* Bit masks over `roots`. */
    __u32 memory_generation;
    __u64 listing;        /* Threads listed under another number are sent whole. */
    __u32 skips_sleepers; /* Then those that still sleep are only counted. */
    __u32 page_bytes;
    __u32
        giant_frame_bytes[GIANT_FRAME_SIZES]; /* Of C functions that the unwinder has met; multiples of 8. */
    /* By id, modulo the size: cgroups whose new processes need no wake-up. All 0 while the daemon has no
     * rhythm. */
    __u64 placed_cgroups[PLACED_CGROUP_SLOTS];
    struct recording_root roots[MAX_RECORDING_ROOTS];
};

/* Counted by the kernel side. */
struct counters {
    __u64 taken;
    __u64 lost_to_full_ring, lost_to_full_table;
    __u64 lost_exits;
    __u64 skipped_sleepers;
    __u64 held_list_scratches; /* At this moment. */
};

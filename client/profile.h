/* The one profile model: every source loads into it, and every view and format reads from it. */
#pragma once

#include "include/protocol.h"

#include <stdbool.h>

/* For the comparisons that sorting needs. */
#define COMPARE(one, other) (((one) > (other)) - ((one) < (other)))

/* Stacks share their beginnings: a stack is the path from a node up to the root. */
#define ROOT_NODE 0
typedef struct {
    uint32_t parent; /* Always a lower index. The root has no frame. */
    Frame frame;
} Node;

/* Strings in these are printable, interned in the profile, and empty rather than NULL. */
typedef struct {
    int32_t pid;      /* 0 when unknown. */
    int64_t uid, gid; /* -1 when unknown. */
    int64_t started_us;
    const char *name, *service, *unit, *container, *pod, *python;
} ProfileProcess;

/* Who was sampled, and doing what. Index 0 is the context that says nothing, of process 0, which is unknown.
 */
typedef struct {
    uint32_t process;
    int32_t thread_id; /* 0 when unknown. */
    SampleFlags flags;
    ThreadState state;
    const char *thread_name, *system_call;
} SampleContext;

/* The same node and context may occur in several samples: they add up. */
typedef struct {
    uint32_t node, context;
    int64_t count;
    int64_t value; /* In the mode's unit; 0 if the source gives counts alone. */
} ProfileSample;

typedef struct {
    int64_t since_us, until_us; /* Since the Unix epoch. */
} Span;

/* Exact counts, from `run --calls`. A function's calls are the sum of its entries, over all callers. */
#define NO_CALLER UINT32_MAX
typedef struct {
    uint32_t function, caller;
    int64_t calls, primitive_calls; /* Primitive calls are those that are not recursive. */
} CallCount;

typedef struct {
    Mode mode;
    bool has_values;   /* False for a source such as folded text, which has counts alone. */
    bool unsampled;    /* The counts are not numbers of samples, so their sampling error is unknown. */
    bool merges_lines; /* Replies that are read into it lose the lines being run of Python code. */
    int64_t period_ns; /* 0 when unknown. */
    Span span;         /* What it really covers; zeros when unknown. */
    const char *title; /* What was profiled, for headings. */
    int64_t file_uid, file_gid; /* Who owns the file that it was read from, or -1. */
    GArray *gaps;               /* Span: when the daemon was down. */
    GArray *functions;          /* Function */
    GArray *nodes;              /* Node */
    GArray *processes;          /* ProfileProcess */
    GArray *contexts;           /* SampleContext */
    GArray *samples;            /* ProfileSample */
    GArray *calls;              /* CallCount */
    struct ProfileIndex *index;
} Profile;

/* An empty profile, with `has_values` set. */
Profile *profile_new(Mode mode);
/* One with all of `from`, under the same numbers, except its nodes and samples. */
Profile *profile_new_like(const Profile *from);
/* Another reference, to be freed too. A shared profile must not be changed. */
Profile *profile_share(const Profile *profile);
void profile_free(Profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

/* Each returns the entry equal to its argument, adding it if it is new. Strings may be NULL and untrusted. */
const char *profile_add_string(Profile *profile, const char *text);
uint32_t profile_add_function(Profile *profile, const Function *function);
uint32_t profile_add_marker(Profile *profile, const char *name);
uint32_t profile_add_node(Profile *profile, uint32_t parent, Frame frame);
uint32_t profile_add_process(Profile *profile, const ProfileProcess *process);
uint32_t profile_add_context(Profile *profile, const SampleContext *context);

/* Adds `count` frames, each below the one before it, and puts their nodes in `nodes`. */
void profile_add_nodes(Profile *profile, uint32_t parent, const Frame *frames, uint32_t count,
                       uint32_t *nodes);
/* Makes room for so many more, which saves moving the nodes as they come. */
void profile_expect_nodes(Profile *profile, uint32_t count);
/* Gives every function its line from the array. They must stay distinct. */
void profile_set_first_lines(Profile *profile, const uint32_t *first_lines);

void profile_add_sample(Profile *profile, const ProfileSample *sample);

/* The length of its span without the gaps. It fits in nanoseconds too. */
int64_t profile_watched_us(const Profile *profile);

/* Replaces the contents of `frames`, an array of Frame, by the stack that ends at `node`, root first. */
void profile_stack(const Profile *profile, uint32_t node, GArray *frames);

static inline const Function *profile_function(const Profile *profile, uint32_t index) {
    return &g_array_index(profile->functions, Function, index);
}

static inline const Node *profile_node(const Profile *profile, uint32_t index) {
    return &g_array_index(profile->nodes, Node, index);
}

static inline const ProfileProcess *profile_process(const Profile *profile, uint32_t index) {
    return &g_array_index(profile->processes, ProfileProcess, index);
}

static inline const SampleContext *profile_context(const Profile *profile, uint32_t index) {
    return &g_array_index(profile->contexts, SampleContext, index);
}

static inline const ProfileSample *profile_sample(const Profile *profile, uint32_t index) {
    return &g_array_index(profile->samples, ProfileSample, index);
}

/* What a sample weighs in a view. */
static inline int64_t profile_weight(const Profile *profile, const ProfileSample *sample) {
    return profile->has_values ? sample->value : sample->count;
}

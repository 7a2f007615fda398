/* What history knows of a process, the ids that name things in the store, and who may see what. */
#pragma once

#include "daemon/sample.h"

/* A reading of the clocks. */
typedef struct {
    int64_t boot;    /* Differs after a reboot. */
    int64_t boot_us; /* CLOCK_BOOTTIME */
    int64_t wall_us;
} Instant;

Instant instant_now(int64_t boot);

#define STILL_RUNNING INT64_MAX

/* A process, for as long as its facts stayed the same. Never changed once it is shared.
 * An origin is a record without a process: the facts that workers and restarts have in common. */
typedef struct {
    int64_t id, origin;
    int64_t boot;
    int64_t started_us, ended_us; /* ended_us is 0 unless its exit was seen. */
    int64_t first_window, last_window;
    ProcessInfo info;
} ProcessRecord;

/* Copies `model` with its strings, and works out the two ids. */
ProcessRecord *process_record_new(const ProcessRecord *model);
ProcessRecord *process_record_origin(const ProcessRecord *record);
ProcessRecord *process_record_ref(ProcessRecord *record);
void process_record_unref(ProcessRecord *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProcessRecord, process_record_unref)

/* Whether `one` is of a later process than `other`, or a later record of the same process. */
bool process_record_is_later(const ProcessRecord *one, const ProcessRecord *other);

/* An id is a hash of what it names, so that none has to be looked up. No user can make theirs collide with
 * another's. Ids run from 1 to 2^ID_BITS. */
#define ID_BITS 62
int64_t content_id(const int64_t *numbers, size_t number_count, const char *const *texts);
int64_t function_id(const Function *function);

typedef struct {
    uid_t uid;
    gid_t gid;
    bool sees_all;
} Viewer;

static inline bool viewer_may_see(const Viewer *viewer, uid_t uid, gid_t gid, bool restricted) {
    return viewer->sees_all || (viewer->uid == uid && viewer->gid == gid && !restricted);
}

static inline bool viewer_may_see_process(const Viewer *viewer, const ProcessInfo *process) {
    return viewer_may_see(viewer, process->uid, process->gid, process->restricted);
}

/* The same, with an error that says why not. */
bool viewer_check_process(const Viewer *viewer, const ProcessInfo *process, GError **error);

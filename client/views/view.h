/* Which samples and frames of a profile the user wants to see. */
#pragma once

#include "client/profile.h"

typedef enum {
    FRAMES_DEFAULT, /* Mixed, except that a saved pprof file keeps all. */
    FRAMES_PYTHON,
    FRAMES_MIXED,
    FRAMES_ALL,
} FrameChoice;

/* Which bytes of a memory profile count. */
typedef enum {
    MEMORY_KEPT,
    MEMORY_TRANSIENT,
    MEMORY_RELEASED,
    MEMORY_EVERYTHING, /* For saving: the contexts tell them apart. */
} MemoryChoice;

/* All zeros is the default view. */
typedef struct {
    FrameChoice frames;
    MemoryChoice memory;
    gboolean by_line;        /* Frames keep the line being run. */
    gboolean gil;            /* Only samples that hold the GIL. */
    gboolean by_thread;      /* Each stack begins with its thread. */
    gboolean merge;          /* Stacks do not begin with their process, even if there are several. */
    gboolean root_at_bottom; /* Of a flame graph. */
    bool bare;               /* Adds no frames for process, thread or state: for formats that have labels. */
} View;

/* --frames, --by, --gil, --by-thread, --merge and --memory. */
GOptionGroup *view_option_group(View *view);
/* Sets `frames`, `by` or `memory` from text, as the option of that name would. Fails with ERROR_USAGE. */
bool view_set(View *view, const char *option, const char *value, GError **error);

/* The profile as the view shows it, to be read only: it is `profile` itself, shared, when nothing would
 * change. Functions, processes and contexts keep their numbers. No sample is at the root: one that has no
 * frame left gets a marker. Processes (if there are several), threads and, in wall mode, states become
 * markers too. Some nodes may have no samples at or below them. */
Profile *view_apply(const Profile *profile, const View *view);

/* The parts of view_apply, for those who read the whole profile through a view. */
bool view_includes(const View *view, const Profile *profile, const SampleContext *context);
char *view_thread_name(const SampleContext *context);
MemoryChoice view_memory_of(const SampleContext *context);

/* Stands for a stack of which the view shows no frame. */
#define NAME_NO_PYTHON "[no Python frame]"

/* What the daemon and the client agree on. docs/protocol.md describes the messages. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

#define PROTOCOL_VERSION 1
#define DEFAULT_SOCKET_PATH "/run/smolder/smolder.sock"
#define DEFAULT_FREQUENCY_HZ 99
#define MAX_FREQUENCY_HZ 10000

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* The numbers of these enumerations are stored in history: only ever add to their ends. */

typedef enum {
    KIND_PYTHON,
    KIND_NATIVE,
    KIND_INTERPRETER, /* Native code in CPython's own executable or library. */
    KIND_KERNEL,
    KIND_MARKER, /* Stands for what could not be read, such as [truncated]. */
    KIND_COUNT,
} FunctionKind;
static const char *const KIND_NAMES[KIND_COUNT] = {"python", "native", "interpreter", "kernel", "marker"};

typedef enum {
    MODE_CPU,    /* Values are nanoseconds on a CPU. */
    MODE_WALL,   /* Values are elapsed nanoseconds. */
    MODE_MEMORY, /* Values are resident bytes. */
    MODE_COUNT,
} Mode;
static const char *const MODE_NAMES[MODE_COUNT] = {"cpu", "wall", "memory"};

typedef enum {
    STATE_RUNNING,
    STATE_WAITING_FOR_CPU,
    STATE_WAITING_FOR_GIL,
    STATE_BLOCKED,
    STATE_STOPPED,
    STATE_SUSPENDED_TASK, /* Not a thread: an asyncio task in a dump. */
    STATE_COUNT,
} ThreadState;
static const char *const STATE_NAMES[STATE_COUNT] = {"running", "waiting for a CPU", "waiting for the GIL",
                                                     "blocked", "stopped",           "suspended"};

typedef enum {
    SAMPLE_HOLDS_GIL = 1 << 0,
    SAMPLE_COLLECTING = 1 << 1, /* The thread was collecting garbage. */
    /* In memory mode a value is a gain that was kept, unless it is one of these. */
    SAMPLE_TRANSIENT = 1 << 2, /* Gained here, and given back later. */
    SAMPLE_RELEASED = 1 << 3,  /* Given back here. */
} SampleFlags;

/* A native function without a symbol; its `object` still names the library. */
#define NAME_UNKNOWN "[unknown]"
/* The root of a stack that is deeper than the cap, or whose outer Python frames could not be read. */
#define NAME_TRUNCATED "[truncated]"
/* Stands where native frames are missing. The Python frames around it are whole. */
#define NAME_NATIVE_GAP "[native frames missing]"
/* One Python frame whose name could not be read. */
#define NAME_UNREADABLE "[unreadable frame]"
/* A sample with no stack: the first of an interpreter never seen before, or of a thread that was busy. */
#define NAME_NO_STACK "[stack not taken]"

/* A place in a function. `function` indexes a table that belongs to the side holding the frame. */
typedef struct {
    uint32_t function;
    uint32_t line; /* The line being run, or 0. */
} Frame;

/* Every string is printable UTF-8 (see text.h), and empty rather than NULL. */
typedef struct {
    FunctionKind kind;
    uint32_t first_line; /* Of the `def`, or 0. */
    const char *name;    /* Qualified, or demangled. */
    const char *file;    /* Path of the source, where known. */
    const char *object;  /* File name of the library or executable, for native code. */
} Function;

/* Where `name` is in one of the tables of names above; `count` if it is not. */
static inline int name_index(const char *const *names, int count, const char *name) {
    int index = 0;
    while (index < count && g_strcmp0(names[index], name) != 0)
        index++;
    return index;
}

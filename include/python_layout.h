/* An interpreter as data: where CPython keeps what the walker reads. Offsets are bytes; 0 means absent where
 * a field cannot be first in its struct. */
#pragma once

#include "include/mix.h"

#define PYTHON_VERSION(major, minor) ((major) << 8 | (minor))

/* No struct is read further than this. */
#define OBJECT_BYTES 256

struct python_layout {
    __u16 version; /* PYTHON_VERSION; 0 if the frames cannot be read. */

    __u16 interpreter_next, interpreter_threads, interpreter_id, interpreter_collecting;
    __u16 interpreter_code_counter;

    __u16 thread_bytes, thread_next, thread_interpreter, thread_id;
    __u16 thread_frame; /* Points at the cframe where there is one. */
    __u16 thread_base_frame;
    __u16 thread_gil, thread_gil_mask;
    __u16 thread_attached; /* Free-threaded builds. */

    __u16 cframe_frame, cframe_previous;

    __u16 frame_bytes, frame_previous, frame_code, frame_instruction;
    __u16 frame_owner; /* Frames are objects where this is absent, and their instruction is an index. */
    __u16 frame_is_entry, frame_bytecode_copy;

    __u16 code_bytes, code_file, code_name, code_first_line, code_line_table;
    __u16 code_first_traceable, code_version, code_bytecode_copies, code_bytecode;

    __u16 function_code, function_version; /* 3.11, whose frames begin with their function. */

    __u16 object_type, object_size, type_name;
    __u16 bytes_data;
    __u16 text_state; /* Absent in Python 2, whose names are bytes. */
    __u16 text_kind_shift, text_ascii_data, text_compact_data;
};

/* The interpreter's variables: virtual addresses in its file, or 0 where it has none that can be found. */
struct python_variables {
    __u64 interpreters; /* The head of the list. */
    __u64 code_type;
    __u64 gil_holder;   /* Up to 3.11. From 3.7 a `locked` flag follows it. */
    __u64 collecting;   /* 3.7 and 3.8. */
    __u64 code_counter; /* 3.12. */
};

struct interpreter {
    struct python_layout layout;
    struct python_variables variables;
    __u64 text_shift; /* Virtual address minus file offset, in the executable segment. */
};

enum {
    OWNER_GENERATOR = 1,
    OWNER_FIRST_SHIM = 3
};

/* A copy of the start of a struct. The slack lets any field be loaded at any offset below OBJECT_BYTES. */
struct object_copy {
    __u8 bytes[OBJECT_BYTES + sizeof(__u64)];
} __attribute__((aligned(8)));

typedef __u64 __attribute__((aligned(1), may_alias)) loose_u64;
typedef __u32 __attribute__((aligned(1), may_alias)) loose_u32;

#ifdef __bpf__
/* Aligned for the compiler, which would otherwise load byte by byte. */
#define FIELD(type, bytes, offset) (*(const __##type *)((const __u8 *)(bytes) + (__u8)(offset)))
#else
#define FIELD(type, bytes, offset) (*(const loose_##type *)((const __u8 *)(bytes) + (__u8)(offset)))
#endif

/* Where the contents of a str or bytes object are. */
struct contents {
    __u64 address;
    __u64 bytes;
    __u32 width;    /* Bytes a character: 1, 2 or 4; 0 for raw bytes. */
    __u32 indirect; /* `address` holds a pointer to them, as in subclasses of str. */
};

static inline struct contents bytes_contents(const struct python_layout *layout, const void *object,
                                             __u64 address) {
    return (struct contents){address + layout->bytes_data, FIELD(u64, object, layout->object_size), 0, 0};
}

static inline struct contents text_contents(const struct python_layout *layout, const void *object,
                                            __u64 address) {
    if (!layout->text_state)
        return bytes_contents(layout, object, address);
    __u32 state = FIELD(u32, object, layout->text_state) >> (layout->text_kind_shift & 15);
    __u32 width = state & 7, compact = state >> 3 & 1, ascii = state >> 4 & 1;
    __u64 data = compact & ascii ? layout->text_ascii_data : layout->text_compact_data;
    return (struct contents){address + data, FIELD(u64, object, layout->object_size) * width, width,
                             compact ^ 1};
}

/* How much of the object the two functions above need. */
static inline __u32 contents_header_bytes(const struct python_layout *layout, int is_text) {
    return is_text && layout->text_state ? layout->text_state + sizeof(__u32) : layout->bytes_data;
}

/* Covers the fields of a code object that never change, and that say most about which one it is. */
static inline __u64 code_fields_hash(const struct python_layout *layout, const void *code) {
    __u64 hash = mix(mix(0, FIELD(u64, code, layout->code_name)), FIELD(u64, code, layout->code_file));
    hash = mix(mix(hash, FIELD(u64, code, layout->code_line_table)), FIELD(u64, code, layout->object_size));
    __u64 version = layout->code_version ? FIELD(u32, code, layout->code_version) : 0;
    return mix(hash, version << 32 | FIELD(u32, code, layout->code_first_line));
}

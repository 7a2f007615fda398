/* Code objects as the kernel side described them. Equal ones are shared between processes. Main thread only.
 */
#pragma once

#include "daemon/deadline.h"
#include "daemon/functions.h"
#include "include/records.h"

typedef struct CodePool CodePool;
typedef struct Code Code;

CodePool *code_pool_new(FunctionTable *functions, Deadline *deadline);
/* Every code must have been released. */
void code_pool_free(CodePool *pool);
/* Frees the codes that nothing refers to. Until then they serve the next process that runs the same program.
 */
void code_pool_trim(CodePool *pool);
/* What the codes, and the references to them, take. */
size_t code_pool_bytes(const CodePool *pool);

/* Whose code it is, for fetching the parts that a record lacks. With pid 0 nothing is fetched. */
typedef struct {
    const struct python_layout *layout;
    pid_t pid;
    uint32_t account;
} CodeOwner;

/* A new reference; NULL if the record is malformed or its names cannot be had. */
Code *code_from_record(CodePool *pool, const CodeOwner *owner, const struct code_record *record,
                       size_t bytes);
void code_release(Code *code);
bool code_has_lines(const Code *code);

typedef enum {
    PLACE_FOUND,
    PLACE_HIDDEN,  /* The frame has not begun, or is a shim: CPython's tracebacks leave it out too. */
    PLACE_INVALID, /* The instruction is not in this code. */
} Place;

Place code_locate(Code *code, const struct python_frame *sampled, Frame *frame);

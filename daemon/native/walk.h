/* Steps from a call to its caller, by the rule for its address. */
#pragma once

#include "daemon/native/expression.h"
#include "daemon/native/sites.h"
#include "daemon/native/unwind.h"

/* What one unwinding of one stack shares. */
typedef struct {
    const Mapping *mappings;
    size_t mapping_count;
    StackCopy stack;
    FunctionTable *functions;
    uint32_t generation;
    bool sites_moved;
    uint64_t unreached_frame_bytes; /* Of the last step that left the copy. */
    size_t trial_steps;             /* Spent on checking guesses. */
} Walk;

typedef struct {
    Registers registers;
    bool is_interrupted;    /* The pc is the next instruction to run, not a return address. */
    const Mapping *mapping; /* Both are NULL in generated code. */
    Site *site;             /* Valid until the next position is located. */
} Position;

typedef enum {
    STEP_DONE,
    STEP_OUTERMOST,
    STEP_OFF_STACK,
    STEP_NO_RULE,
    STEP_IMPLAUSIBLE, /* The rule led somewhere that no call returns to. */
} Step;

static inline bool mapping_holds(const Mapping *mapping, uint64_t address) {
    return address - mapping->start < mapping->end - mapping->start;
}

const Mapping *walk_mapping(const Walk *walk, uint64_t address);

/* The address that stands for the position, in its file. */
static inline uint64_t position_address(const Position *position) {
    return position->registers.pc - !position->is_interrupted - position->mapping->bias;
}

/* Sets `mapping` and `site` from the pc. False if no call can return there. */
bool walk_locate(Walk *walk, Position *position);

/* Moves a located position to its caller, and locates that. On failure the position is left undefined. */
Step walk_step(Walk *walk, Position *position);
/* The same by the site's offsets, with `base` as the value of its CFA register. */
Step walk_step_from(Walk *walk, Position *position, uint64_t base);

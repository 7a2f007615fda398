/* One live Python process: who it is, what it maps, and which code object is at which address. */
#pragma once

#include "daemon/native/unwind.h"
#include "daemon/processes/files.h"
#include "daemon/python/code.h"
#include "daemon/sample.h"

typedef struct {
    ProcessInfo info;
    uint32_t id;      /* The kernel side's key. */
    uint32_t account; /* Whose shares it uses. */
    uint32_t recordings;
    uint64_t cgroup;
    bool is_wanted;       /* By the settings' patterns. */
    bool is_known;        /* To the sink. */
    bool lacks_something; /* A file or a code object could not be read, and is worth another try. */
    uint64_t ticks_lacking;
    Python *python;   /* A GRcBox, shared with forks. */
    uint64_t bias;    /* Of the interpreter's file. */
    GBytes *mappings; /* Mapping */
    /* Address -> Code. The second holds what was described before the last process_age_code. */
    GHashTable *code, *older_code;
    uint64_t code_stamp; /* No other process has it, and it changes whenever an address loses its code. */
} Process;

/* Has no name yet. */
Process *process_new(const struct process_record *record);
void process_free(Process *process);

/* Takes the record's credentials and recordings. */
void process_update_facts(Process *process, const struct process_record *record);
/* Shares what it can with `parent`, which may be NULL. */
void process_update_mappings(Process *process, const struct process_record *record, const Python *python,
                             Files *files, const Process *parent);

/* Takes over the reference; NULL says that what is there now is not known. */
void process_set_code(Process *process, uint64_t address, Code *code);
Code *process_code(const Process *process, uint64_t address);
/* Sets all code aside, for when the kernel side is told to describe it again. Samples that are on their way
 * still need it, so it goes only with the second call. */
void process_age_code(Process *process);
void process_drop_older_code(Process *process);

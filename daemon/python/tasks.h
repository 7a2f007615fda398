/* Reads asyncio's suspended tasks and their chains of awaits, from 3.14. See heap.h. */
#pragma once

#include "daemon/python/heap.h"
#include "include/records.h"

#define MAX_TASKS 100000

typedef struct {
    char *name;       /* Printable. */
    char *awaited_by; /* The names of the tasks that wait for it, or NULL. */
    GArray *frames;   /* struct python_frame, the task's own coroutine first. None if that is not Python's. */
    bool is_cut;      /* Inner frames are missing. */
} Task;

typedef struct {
    Heap heap;
    AsyncioOffsets offsets;
    /* First the tasks are found. */
    GArray *rings;  /* The heads of those still to be walked, from the last. */
    GArray *walked; /* The nodes passed in the last ring. */
    uint64_t older; /* The node that comes next, or 0 if that is not known. */
    guint setbacks;
    /* Then each is read. */
    GArray *addresses;  /* Of all the tasks, running ones too. */
    GHashTable *listed; /* The same, as a set. */
    bool is_cut_short;  /* Some may be missing from them. */
    guint next;         /* The first of them that no batch has had. */
    guint next_group;   /* Those before it are read one by one. */
    /* The last batch. */
    GArray *tasks;     /* Task */
    GHashTable *codes; /* Address -> struct object_copy, for each of its frames. */
} TaskReader;

void task_reader_init(TaskReader *reader, pid_t pid, const Python *python, uint64_t bias,
                      const AsyncioOffsets *offsets);
void task_reader_clear(TaskReader *reader);

/* Each of these is one job for deadline_run: the first once, the second while there is more. */
void task_reader_find_rings(TaskReader *reader);
void task_reader_read_batch(TaskReader *reader);
bool task_reader_has_more(const TaskReader *reader);

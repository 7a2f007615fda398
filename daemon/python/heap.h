/* Reads the objects of a running interpreter. All of it is untrusted and may change at any time.
 * But for heap_init and heap_clear, these can hang: call them under deadline_run. */
#pragma once

#include "daemon/python/object_layout.h"
#include "daemon/python/objects.h"

#define MAX_INTERPRETERS 256
#define MAX_THREADS 16384
#define MAX_HEAP_TEXT_BYTES 4096

typedef struct {
    pid_t pid;
    Python python;
    uint64_t bias;
    ObjectLayout objects;
    int64_t reads_left; /* Ends every loop, however the objects point at each other. */
    GHashTable *types;  /* Address -> HeapType */
    GHashTable *pages;  /* Address -> copy, during a snapshot. */
    bool has_gaps;
} Heap;

void heap_init(Heap *heap, pid_t pid, const Python *python, uint64_t bias);
void heap_clear(Heap *heap);
/* Forgets what is known of types, and allows as many reads as fit well within a deadline. */
void heap_begin_job(Heap *heap);

bool heap_read(Heap *heap, uint64_t address, void *to, size_t bytes);
/* 0 if unreadable. */
uint64_t heap_word(Heap *heap, uint64_t address);

/* In between, each page is read once, which is far cheaper where objects lie close together. The end reads
 * them all again, and returns whether none has changed: only then may what was read be believed. */
void heap_begin_snapshot(Heap *heap);
bool heap_end_snapshot(Heap *heap);

/* Fills in their addresses, the newest first and so the main one last. Returns how many there are. */
size_t heap_interpreters(Heap *heap, uint64_t interpreters[MAX_INTERPRETERS]);

typedef struct {
    uint64_t address, flags, basic_size;
    int64_t dict_offset;
    char name[32]; /* Cut short if need be. */
} HeapType;

/* Never NULL: all zeros if unreadable. Valid until the job or the snapshot ends. */
const HeapType *heap_type_at(Heap *heap, uint64_t type);
const HeapType *heap_type_of(Heap *heap, uint64_t object);

/* NULL unless the object is a str of at most MAX_HEAP_TEXT_BYTES. See objects_decode_text. */
char *heap_text(Heap *heap, uint64_t object);

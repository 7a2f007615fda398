/* C frames that are too large to copy: learns their sizes, and lays out the pieces copied around them. */
#pragma once

#include "daemon/native/unwind.h"
#include "include/records.h"

typedef struct {
    __u32 *sizes; /* GIANT_FRAME_SIZES of them. */
    unsigned learnt;
    uint8_t *spread; /* Zeros but for the last record's pieces. */
    size_t pieces, piece_bytes, stride;
} GiantFrames;

void giant_frames_clear(GiantFrames *giants);

/* Takes the size of a frame whose end lay beyond the copy, or 0. */
void giant_frames_note(GiantFrames *giants, uint64_t frame_bytes);

/* Replaces the record's pieces in `stack` by one stretch of memory, which is valid until the next call. */
void giant_frames_spread(GiantFrames *giants, const struct sample_record *record, NativeStack *stack);

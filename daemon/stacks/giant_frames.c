/* C frames that are too large to copy. */
#include "daemon/stacks/giant_frames.h"

#include <string.h>

#define MIN_GIANT_FRAME_BYTES (64 << 10)
/* A function that aligns its stack has frames that differ by up to this much. */
#define ALIGNMENT_BYTES 64

void giant_frames_clear(GiantFrames *giants) {
    g_clear_pointer(&giants->spread, g_free);
}

void giant_frames_note(GiantFrames *giants, uint64_t frame_bytes) {
    if (frame_bytes < MIN_GIANT_FRAME_BYTES || frame_bytes > MAX_GIANT_FRAME_BYTES)
        return;
    __u32 stride = (frame_bytes / ALIGNMENT_BYTES - 1) * ALIGNMENT_BYTES;
    for (size_t i = 0; i < GIANT_FRAME_SIZES; i++)
        if (giants->sizes[i] == stride)
            return;
    giants->sizes[giants->learnt++ % GIANT_FRAME_SIZES] = stride;
}

void giant_frames_spread(GiantFrames *giants, const struct sample_record *record, NativeStack *stack) {
    size_t pieces = record->stack_pieces, piece_bytes = record->stack_bytes / pieces,
           stride = record->stack_stride;
    if (pieces > MAX_STACK_PIECES || stride > MAX_GIANT_FRAME_BYTES || piece_bytes > stride)
        return;
    /* Only the pages under the pieces ever become resident. */
    if (!giants->spread || stride != giants->stride) {
        g_free(giants->spread);
        giants->spread = g_malloc0((size_t)(MAX_STACK_PIECES + 1) * MAX_GIANT_FRAME_BYTES);
        giants->pieces = 0;
    }
    for (size_t i = 0; i < giants->pieces; i++)
        memset(giants->spread + i * stride, 0, giants->piece_bytes);
    for (size_t i = 0; i < pieces; i++)
        memcpy(giants->spread + i * stride, stack->stack + i * piece_bytes, piece_bytes);
    giants->pieces = pieces;
    giants->piece_bytes = piece_bytes;
    giants->stride = stride;
    stack->stack = giants->spread;
    stack->stack_bytes = (pieces - 1) * stride + piece_bytes;
}

/* A profile's distinct stacks and frames, numbered, as most file formats want them. */
#pragma once

#include "client/index.h"
#include "client/profile.h"

typedef struct {
    const Profile *profile;
    GArray *samples; /* ProfileSample: one for each node and context. */
    GArray *frames;  /* Frame: those that the samples use. */
    Index frame_index;
    uint32_t *frame_of_node; /* Plus one. */
    GArray *path;
} Stacks;

/* Samples are merged if their nodes are equal, and their contexts too once `context_of` (or NULL, for 0) has
 * been applied. */
Stacks stacks_of(const Profile *profile, uint32_t (*context_of)(const Profile *profile, uint32_t context));
void stacks_clear(Stacks *stacks);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stacks, stacks_clear)

/* The frame's position in `frames`, to which it is added if it is new. */
uint32_t stacks_add_frame(Stacks *stacks, Frame frame);
/* The positions of a stack's frames, leaf first. Valid until the next call. */
const uint32_t *stacks_path(Stacks *stacks, uint32_t node, guint *depth);

/* Orders a profile's samples so that each shares as much of its stack as it can with the one before. Whoever
 * follows that order enters and leaves each node once, however many samples lie below it. */
#pragma once

#include "client/profile.h"

typedef struct {
    uint32_t sample;
    uint32_t lap; /* The caller's: samples of different laps are never interleaved. */
    uint32_t rank;
} Stop;

/* Sorts an array of Stop, whose `sample` and `lap` are set. */
void tour_order(const Profile *profile, GArray *stops);

/* Keeps a sample beyond the call that brought it. */
#include "daemon/sample.h"

#include <glib.h>
#include <string.h>

Sample *sample_copy(const Sample *sample) {
    size_t frame_bytes = sample->depth * sizeof(Frame), name_bytes = strlen(sample->thread_name) + 1;
    Sample *copy = g_malloc(sizeof *copy + frame_bytes + name_bytes);
    *copy = *sample;
    if (frame_bytes)
        copy->frames = memcpy(copy + 1, sample->frames, frame_bytes);
    copy->thread_name = memcpy((char *)(copy + 1) + frame_bytes, sample->thread_name, name_bytes);
    return copy;
}

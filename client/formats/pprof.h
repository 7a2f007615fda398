/* pprof, the format of saved profiles. */
#pragma once

#include "client/formats/formats.h"
#include "client/formats/input.h"

typedef enum {
    PPROF_GZIP = 1 << 0,
    /* Leaves out the samples' labels and the comments. Servers make a series of each distinct label. */
    PPROF_NO_LABELS = 1 << 1,
} PprofFlags;

/* Encodes the profile as it is; apply a `bare` view first to hide frames. The sample types are samples/count
 * and then cpu/nanoseconds, wall/nanoseconds or memory/bytes, which is the period's type too. */
GBytes *pprof_encode(const Profile *profile, PprofFlags flags);

FormatWriter pprof_write;
Profile *pprof_read(Input *input, GError **error);

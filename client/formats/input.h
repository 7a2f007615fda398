/* The bytes of a profile file, unzipped, within the limits that every reader keeps. */
#pragma once

#include "client/profile.h"
#include "client/terminal/terminal.h"
#include "include/errors.h"

#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16) /* How zlib is told to use gzip's header. */

#define MAX_INPUT_BYTES (2LL << 30) /* After unzipping. */
/* Past the first MAX_FREE_EXPANSION_BYTES, a gzip file may grow this many times. */
#define MAX_EXPANSION 300
#define MAX_FREE_EXPANSION_BYTES (64 << 20)
#define MAX_DEPTH 16384
#define MAX_LABEL_BYTES 65536
#define MAX_NODES 50000000
#define MAX_SAMPLES 20000000
#define MAX_ENTRIES 4000000 /* Of functions, and of each of pprof's tables. */
#define MAX_TOTAL (INT64_MAX / 4)

typedef struct {
    GByteArray *bytes; /* What was read and not yet consumed. */
    bool ended;

    FILE *stream;
    GByteArray *zipped; /* NULL for a plain file. */
    z_stream zip;
    bool between_members;
    int64_t file_bytes, content_bytes;
    Progress progress;
} Input;

/* Reads the first bytes. Clear the input whether this fails or not. */
bool input_open(Input *input, FILE *stream, GError **error);
void input_clear(Input *input);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Input, input_clear)

/* Appends to `bytes`, or sets `ended`. */
bool input_read_more(Input *input, GError **error);
bool input_read_all(Input *input, GError **error);

/* Each fails with ERROR_LIMIT past the limits. `total` is the reader's running sum of all that it has read.
 */
bool input_check_size(int64_t bytes, GError **error);
bool input_add_to_total(int64_t *total, int64_t value, GError **error);
bool input_add_sample(Profile *profile, const ProfileSample *sample, int64_t *total, GError **error);

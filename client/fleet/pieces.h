/* Turns a window of history into requests for Pyroscope's push API, each within the server's limits. */
#pragma once

#include "client/profile.h"
#include "include/errors.h"

/* Pyroscope's defaults. It takes profiles of 4 MiB, but never one above its burst allowance of 2. */
#define DEFAULT_PIECE_BYTES (1024 * 1024)
#define DEFAULT_PIECE_STACKS 16000
#define MAX_PIECE_DEPTH 1000
#define MAX_LABEL_VALUE_BYTES 2048
#define MAX_OWN_LABELS 20

typedef struct {
    GHashTable *labels; /* From pieces_labels. */
    int max_bytes;      /* Of a profile, before compression. */
    int max_stacks;
} PieceSettings;

/* One request: one profile of one series. */
typedef struct {
    char *service;
    int64_t time_us, samples;
    GBytes *request;
} Piece;

void piece_clear(Piece *piece);

/* The labels of every series: `host`, and each NAME=VALUE of `options`, which may be NULL. */
GHashTable *pieces_labels(char **options, GError **error);

/* An array of Piece, in which each sample of `window` is once. No two have the same labels and time. */
GArray *pieces_of_window(const Profile *window, const PieceSettings *settings);

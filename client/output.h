/* Writes a file so that a failure leaves no half of it, and the old one unharmed. */
#pragma once

#include "include/errors.h"

#include <stdio.h>

typedef struct {
    FILE *stream; /* Write here; output_commit reports any failure. */
    char *path, *temporary_path;
    bool replaces; /* The stream is a temporary file. */
} Output;

/* NULL and "-" are standard output. Devices and pipes are written directly. */
Output *output_open(const char *path, GError **error);
/* Puts the file in place. */
bool output_commit(Output *output, GError **error);
/* Discards what was not committed. */
void output_free(Output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

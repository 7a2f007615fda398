/* Reads and writes profiles as files. */
#pragma once

#include "client/views/view.h"
#include "include/errors.h"

#include <stdio.h>

/* `profile` has every frame: the writer applies the view. It need not check its writes. */
typedef bool FormatWriter(FILE *stream, const Profile *profile, const View *view, GError **error);

typedef struct {
    const char *name;
    const char *extensions[4]; /* NULL after the last. */
    bool binary;               /* Never written to a terminal. */
    FormatWriter *write;
} Format;

/* The format called `name`, or if that is NULL the one that the extension of `path` stands for. Standard
 * output (NULL or "-"), devices and pipes get the one called `fallback`. Fails with ERROR_USAGE. */
const Format *format_choose(const char *name, const char *path, const char *fallback, GError **error);

/* Writes the file safely; see output.h. */
bool format_save(const Format *format, const Profile *profile, const View *view, const char *path,
                 GError **error);

/* Reads folded text or pprof, gzipped or not, whatever the file's name. "-" is standard input. With
 * `ignore_lines` a reader may leave out the lines being run, which saves merging them later. */
Profile *format_load(const char *path, bool ignore_lines, GError **error);
/* The same from a stream. `name` is for the title and for errors. */
Profile *format_read(FILE *stream, const char *name, bool ignore_lines, GError **error);

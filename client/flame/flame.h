/* Flame graphs as file formats. */
#pragma once

#include "client/formats/formats.h"

FormatWriter flame_write_html, flame_write_svg;

/* The format that the extension of `path` stands for, which must be one of those two. Standard output gets
 * SVG. Fails with ERROR_USAGE. */
const Format *flame_choose_format(const char *name, const char *path, GError **error);

/* Writes the differential flame graph of two profiles of one mode. */
bool flame_write_comparison(FILE *stream, const Format *format, const Profile *before, const Profile *after,
                            const View *view, GError **error);

/* Folded text: `root;...;leaf COUNT`, one stack a line. */
#pragma once

#include "client/formats/formats.h"
#include "client/formats/input.h"

#define MAX_LINE_BYTES (16 << 20)

Profile *folded_read(Input *input, bool ignore_lines, GError **error);
FormatWriter folded_write;

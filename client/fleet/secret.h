/* Reads a token or a password from a file. */
#pragma once

#include "include/errors.h"

#define MAX_SECRET_BYTES 16384

/* The file's one line, without the space around it. No error quotes the file's contents. */
char *secret_read(const char *path, GError **error);

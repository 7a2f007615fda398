/* Reads CPython's simplest objects from outside a process. All that is read is untrusted. */
#pragma once

#include "include/python_layout.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* These can hang on the process's memory: call them under deadline_run. */
bool objects_read(pid_t pid, uint64_t address, void *to, size_t bytes);
/* The contents of a str, or of bytes with `is_text` false; NULL if unreadable or longer than `max_bytes`. */
GBytes *objects_read_contents(pid_t pid, const struct python_layout *layout, uint64_t address, bool is_text,
                              size_t max_bytes, uint32_t *width);

/* Turns characters of the given width (see struct contents) into a string. It is UTF-8, but for raw bytes and
 * for the surrogates that stand for the bytes of a path. */
char *objects_decode_text(const uint8_t *characters, size_t bytes, uint32_t width);

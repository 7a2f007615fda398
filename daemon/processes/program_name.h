/* Finds the script or module in an interpreter's command line, and nothing else of it. */
#pragma once

#include <stddef.h>

/* What a multiprocessing child is called; its parent's name says more. */
#define NAME_MULTIPROCESSING "multiprocessing"

/* `arguments` is the start of /proc/PID/cmdline. NULL if there is no script or module, or the program is not
 * plainly an interpreter: then any argument might be a secret. */
char *program_name_from_arguments(const char *arguments, size_t bytes);

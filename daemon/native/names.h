/* Turns linker symbols into the names that their authors wrote. */
#pragma once

/* `object` is the file name of the library, which for Cython names the module. The caller frees the result.
 */
char *name_readable(const char *symbol, const char *object);

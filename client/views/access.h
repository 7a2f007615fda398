/* Opens files with another user's rights. */
#pragma once

#include <stdint.h>

/* Opens a regular file for reading if a process of this uid and gid could, and we can. With a `root`
 * directory (else -1), the path cannot leave it. Returns a descriptor, or -1 and sets errno. */
int open_as_user(int root, const char *path, int64_t uid, int64_t gid);

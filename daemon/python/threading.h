/* Reads the names that the threading module has for a process's threads. See heap.h. */
#pragma once

#include "daemon/python/heap.h"

/* A new table from threading.get_ident() to a printable name. Names that cannot be read are left out. */
GHashTable *threading_read_names(Heap *heap);

/* A summary adds up a run of an origin's blocks within one day, over windows and threads, so that a query
 * over days reads each stack once a day. It only repeats the blocks: any summary may be missing. */
#pragma once

#include "daemon/history/store.h"

/* Call after the origin's newest block of an hour or a day was written, with that block. Returns the bytes
 * that it read. */
int64_t summary_extend(Database *database, int64_t origin, Block *block);
/* Call when the origin's blocks with windows in (after, through] change or go. */
void summary_drop(Database *database, int64_t origin, int64_t after, int64_t through);
/* Call when the windows up to `through` have expired. */
void summary_expire(Database *database, int64_t through);

/* The summary that begins with `block` and can stand for its blocks under the filter; else `block`. */
BlockPlace summary_find(Database *database, int64_t origin, BlockPlace block, const BlockFilter *filter,
                        int64_t through);

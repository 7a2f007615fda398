/* Keeps the store small: merges blocks, rolls old windows up, and removes what is past the limits. */
#pragma once

#include "daemon/history/database.h"

/* Upkeep falls due each time that the store's clock passes a multiple of this. */
#define UPKEEP_INTERVAL_US (5 * G_TIME_SPAN_MINUTE)

typedef struct {
    int64_t age_us, bytes; /* 0 is no limit. */
} Retention;

/* Does a short part of the work, inside the caller's transaction, and says whether to call again. Empties
 * `known` (see store.h) when it removes rows. */
bool upkeep_step(Database *database, const Retention *retention, GHashTable *known);

/* Tells memory that a process kept from memory that it gave back. The kernel says how much is released and
 * where, but not who gained it, so a release is matched to a recent gain of its size. */
#pragma once

#include "daemon/sample.h"

typedef struct Ledger Ledger;

Ledger *ledger_new(const SampleSink *sink);
void ledger_free(Ledger *ledger);

/* The value is bytes: negative for a release. Releases go to the sink at once, gains when they are settled.
 */
void ledger_add(Ledger *ledger, const Sample *sample);

/* Sends every gain to the sink, and starts afresh. What a process frees on its way out (`is_exit`) was kept.
 */
void ledger_settle(Ledger *ledger, bool is_exit);

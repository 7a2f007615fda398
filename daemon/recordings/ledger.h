/* Tells memory that a process kept from memory that it gave back, by the addresses of the sampled pages. */
#pragma once

#include "daemon/sample.h"
#include "include/records.h"

typedef struct Ledger Ledger;

Ledger *ledger_new(const SampleSink *sink);
void ledger_free(Ledger *ledger);

void ledger_gain(Ledger *ledger, const Sample *sample, uint64_t address);
void ledger_unmap(Ledger *ledger, const struct range_record *range);

/* Sends every gain to the sink, and starts afresh. What a process frees on its way out (`is_exit`) was kept.
 */
void ledger_settle(Ledger *ledger, bool is_exit);

/* Reports the time and memory that a command's runs took. Both take an array of at least one Usage. */
#pragma once

#include "client/terminal/terminal.h"

/* One line for one run; minimum, median and spread for several. */
void timings_print(const GArray *usages, const Terminal *terminal);
/* [{real_ns, user_ns, system_ns, peak_bytes}] */
json_t *timings_json(const GArray *usages);

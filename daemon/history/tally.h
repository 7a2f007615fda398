/* The samples of the open window. Adding one is a hash and an append; the sorting waits for the close. */
#pragma once

#include "daemon/functions.h"
#include "daemon/history/window.h"

typedef struct Tally Tally;

Tally *tally_new(const FunctionTable *functions);
void tally_free(Tally *tally);

/* `record` is where the process's current record is kept, until the tally is cleared. It is read at the
 * close, so that a process which turns out to be restricted is so for the whole window. */
void tally_add(Tally *tally, ProcessRecord *const *record, const Sample *sample);
/* Whether the window must close early to bound the memory. */
bool tally_is_full(const Tally *tally);

/* Gives the window, which has its id, the samples so far. */
void tally_fill(Tally *tally, Window *window);
void tally_clear(Tally *tally);

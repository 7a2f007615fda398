/* The part of a dump that lists asyncio's suspended tasks. */
#pragma once

#include "daemon/recordings/recording.h"

/* Gives the recording's sink one sample for each; none before 3.14. If some may be missing, a last one
 * without a name has only the frame NAME_TRUNCATED. */
void suspended_tasks_emit(const Recording *recording, const Process *process);

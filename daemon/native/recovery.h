/* Finds the caller of code that has no unwind rules, or wrong ones. */
#pragma once

#include "daemon/native/walk.h"

/* Moves the position to its caller, if one can be found whose own callers bear it out. */
bool recover_caller(Walk *walk, Position *position);

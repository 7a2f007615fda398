/* Decides which frames a view hides. */
#pragma once

#include "client/views/view.h"

/* A new array that says, for each node, whether its frame is shown. */
bool *hiding_shown_nodes(const Profile *profile, FrameChoice frames);

/* Whether it is a Python function, or a marker that stands for some. */
bool stands_for_python(const Function *function);

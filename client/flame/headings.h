/* The two lines above a flame graph. */
#pragma once

#include "client/flame/graph.h"

/* Sets the title and the summary of a graph that has its amounts. `before` may be NULL. */
void graph_add_headings(Graph *graph, const Profile *before, const Profile *profile);

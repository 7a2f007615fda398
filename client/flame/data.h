/* A flame graph as JSON, for the browser: GraphData in client/web/graph.js. */
#pragma once

#include "client/flame/graph.h"

#include <stdio.h>

/* The text holds no <, > or &, so it may stand as it is in a script element of HTML or SVG. */
void graph_write_data(const Graph *graph, FILE *stream);

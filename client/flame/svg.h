/* A flame graph as SVG: a finished picture, which turns into the HTML file's viewer where scripts run. */
#pragma once

#include "client/flame/graph.h"

#include <stdio.h>

#define SVG_MAX_NODES 10000

void svg_write_graph(const Graph *graph, FILE *stream);

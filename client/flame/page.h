/* The HTML pages, each one self-contained, and the assets of client/web that are built into the program. */
#pragma once

#include "client/flame/graph.h"

#include <stdio.h>

#define PAGE_MAX_NODES 500000

extern const char viewer_style[], viewer_script[];

/* The page of one graph. */
void page_write_graph(const Graph *graph, FILE *stream);
/* The page of `smolder web`, which asks its server for the rest. */
void page_write_explorer(FILE *stream);

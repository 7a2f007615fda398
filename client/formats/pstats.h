/* The files of Python's cProfile and pstats. */
#pragma once

#include "client/formats/formats.h"

FormatWriter pstats_write;

/* Finds variables that a stripped interpreter does not name, from the instructions that use them. */
#pragma once

#include "daemon/python/image.h"

/* The address that a function of the form `return variable;` loads from, or 0. */
uint64_t machine_code_returned_variable(Region function, unsigned machine);

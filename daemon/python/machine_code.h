/* Finds variables that a stripped interpreter does not name, from the instructions that use them. */
#pragma once

#include "daemon/python/image.h"

/* The address that a function of the form `return variable;` loads from, or 0. */
uint64_t machine_code_returned_variable(Region function, unsigned machine);

/* Where 3.12 and 3.13 count the code objects that they make. At most one field is not 0. */
typedef struct {
    uint64_t address;
    uint32_t interpreter_offset;
} CodeCounter;

/* Finds the one place in x86-64 code that does `code->co_version = counter; if (counter) counter++;`. */
CodeCounter machine_code_code_counter(Region text, uint8_t version_offset);

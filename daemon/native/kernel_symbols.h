/* Names kernel addresses. No address ever leaves this module. */
#pragma once

#include "daemon/functions.h"

typedef struct KernelSymbols KernelSymbols;

/* Needs the privileges that sampling does; without them every name is NAME_UNKNOWN. */
KernelSymbols *kernel_symbols_new(void);
void kernel_symbols_free(KernelSymbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelSymbols, kernel_symbols_free)

/* The number of the KIND_KERNEL function that holds `address`; NAME_UNKNOWN if none does. */
uint32_t kernel_symbols_function(KernelSymbols *symbols, FunctionTable *functions, uint64_t address);

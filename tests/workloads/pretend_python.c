/* The least that is recognised as CPython 3.MINOR: a seed for the fuzzer, small enough to be mutated. */
#include "daemon/python/layouts.h"

#ifndef MINOR
#define MINOR 12
#endif
#define VERSION (PYTHON_VERSION(3, MINOR) << 16 | 0x1f0)

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*): these are CPython's names.
#if MINOR >= 11
const uint64_t Py_Version = VERSION;
#else
const char TAG[] = "cpython-36m", RELEASE[] = "3.6.15";
#endif

#if MINOR >= 13
#define COOKIE 0x7970677562656478 /* "xdebugpy" */
__attribute__((section(".PyRuntime")))
uint64_t _PyRuntime[DEBUG_OFFSET_COUNT] = {COOKIE, VERSION, 0, [3 ... DEBUG_OFFSET_COUNT - 1] = 48};
#else
uint64_t _PyRuntime[8];
#endif

static void *volatile head;
static uint32_t next_version = 1;

void *PyInterpreterState_Head(void);
void *PyInterpreterState_Head(void) {
    return head;
}

/* Numbers a code object as 3.12 does, between stretches of other code. */
void _PyEval_EvalFrameDefault(volatile uint32_t *code);
void _PyEval_EvalFrameDefault(volatile uint32_t *code) {
    asm volatile(".fill 160, 1, 0");
    code[23] = next_version;
    if (next_version)
        next_version++;
    asm volatile(".fill 160, 1, 0");
}
// NOLINTEND(*-reserved-identifier,cert-dcl*)

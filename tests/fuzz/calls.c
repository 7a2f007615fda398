/* Fuzzes the reader of the call counts that profiled programs leave. */
#include "client/live/calls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(Profile) profile = profile_new(MODE_CPU);
    if (!calls_read(profile, (const char *)data, size))
        g_assert_cmpuint(profile->calls->len, ==, 0);
    return 0;
}

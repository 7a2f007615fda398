/* Fuzzes the reader of the daemon's configuration file. */
#include "daemon/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(Settings) settings = settings_new();
    g_autoptr(GError) error = NULL;
    bool applied = settings_apply_text(settings, (const char *)data, size, "file", &error);
    g_assert_true(applied == (error == NULL));
    return 0;
}

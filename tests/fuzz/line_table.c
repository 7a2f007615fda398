/* Each version's line table, and the characters of a name. */
#include "daemon/python/line_table.h"
#include "daemon/python/objects.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint16_t versions[] = {PYTHON_VERSION(2, 7), PYTHON_VERSION(3, 9), PYTHON_VERSION(3, 10),
                                 PYTHON_VERSION(3, 11)};
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        LineTable table = {versions[i], 1, data, size};
        g_assert_cmpuint(line_table_find(&table, -1), ==, 1);
        (void)line_table_find(&table, (int64_t)size);
        (void)line_table_find(&table, INT32_MAX);
    }
    for (uint32_t width = 0; width < 8; width++)
        g_free(objects_decode_text(data, size, width));
    return 0;
}

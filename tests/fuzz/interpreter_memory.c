/* The walker, strings and line tables, on a process's memory with the input's edits made to it. */
#include "tests/python_image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    Image image;
    image_fill(&image, IMAGE_VERSIONS[data[0] % G_N_ELEMENTS(IMAGE_VERSIONS)]);
    for (size_t at = 1; at + 3 <= size; at += 3)
        image.memory[(data[at] << 8 | data[at + 1]) % IMAGE_BYTES] = data[at + 2];
    g_autoptr(Host) host = host_new(&image.layout, image.memory, sizeof image.memory);
    g_autofree char *frames = host_sample(host);
    g_assert_true(g_utf8_validate(frames, -1, NULL));
    return 0;
}

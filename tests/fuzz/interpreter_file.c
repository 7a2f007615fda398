/* Recognises an interpreter in any file, and walks a process with whatever layout the file claims. */
#include "daemon/native/binary.h"
#include "daemon/python/python.h"
#include "tests/python_image.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int file = memfd_create("input", MFD_CLOEXEC);
    g_assert_cmpint(write(file, data, size), ==, size);
    g_autoptr(Binary) binary = binary_new(file, "python", 0);
    Python python;
    if (!python_recognise(binary_elf(binary), &python))
        return 0;
    g_assert_true(g_utf8_validate(python.version, -1, NULL) && g_utf8_validate(python.problem, -1, NULL));
    g_assert_true(!python.interpreter.layout.version != !*python.problem);

    Image image;
    image_fill(&image, IMAGE_VERSIONS[size % G_N_ELEMENTS(IMAGE_VERSIONS)]);
    g_autoptr(Host) host = host_new(&python.interpreter.layout, image.memory, sizeof image.memory);
    g_free(host_sample(host));
    return 0;
}

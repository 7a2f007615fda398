/* Builds the memory of a small CPython process, laid out as a version of it would. */
#pragma once

#include "tests/host_walker.h"

#define IMAGE_BYTES 0x2000
#define IMAGE_FRAMES 3
enum {
    AT_INTERPRETER = 0x10,
    AT_THREAD = 0x400,
    AT_CFRAME = 0x500,
    AT_TORN_CFRAME = 0x540,
    AT_CODE_TYPE = 0x580,
    AT_TYPE_NAME = 0x5c0,
    AT_FILE = 0x600,
    AT_TABLE = 0x680,
    AT_NAMES = 0x700,
    AT_CODES = 0xa00,
    AT_FRAMES = 0x1000,
    AT_FUNCTION = 0x1800,
    SPACING = 0x100,
};

typedef struct {
    struct python_layout layout;
    uint8_t memory[IMAGE_BYTES];
} Image;

static void put_number(Image *image, size_t at, uint64_t value, size_t bytes) {
    memcpy(image->memory + at, &value, bytes);
}

static void put_pointer(Image *image, size_t at, size_t to) {
    put_number(image, at, IMAGE_BASE + to, sizeof(uint64_t));
}

static void put_text(Image *image, size_t at, const char *text) {
    const struct python_layout *layout = &image->layout;
    const uint32_t compact_ascii = 1 | 1 << 3 | 1 << 4;
    put_number(image, at + layout->object_size, strlen(text), sizeof(uint64_t));
    if (layout->text_state)
        put_number(image, at + layout->text_state, compact_ascii << layout->text_kind_shift,
                   sizeof(uint32_t));
    g_strlcpy((char *)image->memory + at +
                  (layout->text_state ? layout->text_ascii_data : layout->bytes_data),
              text, 32);
}

/* Frame i runs code i, which is called NAMES[i] and stays on line 10 * (i + 1). Frame 0 is the outermost. */
static void put_call(Image *image, size_t i) {
    static const char *const NAMES[IMAGE_FRAMES] = {"root", "middle", "leaf"};
    const struct python_layout *layout = &image->layout;
    size_t name = AT_NAMES + i * SPACING, code = AT_CODES + i * SPACING, frame = AT_FRAMES + i * SPACING;
    put_text(image, name, NAMES[i]);
    put_pointer(image, code + layout->object_type, AT_CODE_TYPE);
    put_number(image, code + layout->object_size, 8, sizeof(uint64_t));
    put_pointer(image, code + layout->code_name, name);
    put_pointer(image, code + layout->code_file, AT_FILE);
    put_pointer(image, code + layout->code_line_table, AT_TABLE);
    put_number(image, code + layout->code_first_line, 10 * (i + 1), sizeof(uint32_t));
    if (layout->code_version)
        put_number(image, code + layout->code_version, i + 1, sizeof(uint32_t));
    put_pointer(image, frame + layout->frame_code, code);
    if (layout->frame_owner)
        put_pointer(image, frame + layout->frame_instruction, code + layout->code_bytecode);
    if (i)
        put_pointer(image, frame + layout->frame_previous, frame - SPACING);
}

static void image_fill(Image *image, uint16_t version) {
    RuntimeOffsets runtime;
    *image = (Image){0};
    const struct python_layout *layout = &image->layout;
    g_assert_true(layout_of_version(version, &image->layout, &runtime));
    put_pointer(image, 0, AT_INTERPRETER);
    put_pointer(image, AT_INTERPRETER + layout->interpreter_threads, AT_THREAD);
    put_pointer(image, AT_THREAD + layout->thread_interpreter, AT_INTERPRETER);
    put_pointer(image, AT_THREAD + layout->thread_id, 0);
    size_t top = AT_FRAMES + (IMAGE_FRAMES - 1) * SPACING;
    put_pointer(image, AT_THREAD + layout->thread_frame, layout->cframe_previous ? AT_CFRAME : top);
    put_pointer(image, AT_CFRAME + layout->cframe_frame, top);
    put_pointer(image, AT_CODE_TYPE + layout->type_name, AT_TYPE_NAME);
    g_strlcpy((char *)image->memory + AT_TYPE_NAME, "code", sizeof "code");
    put_text(image, AT_FILE, "file.py");
    /* One entry that covers eight instructions and stays on the first line. */
    put_number(image, AT_TABLE + layout->object_size, 2, sizeof(uint64_t));
    put_number(image, AT_TABLE + layout->bytes_data, version >= PYTHON_VERSION(3, 11) ? 0x87 : 16, 2);
    for (size_t i = 0; i < IMAGE_FRAMES; i++)
        put_call(image, i);
}

static const uint16_t IMAGE_VERSIONS[] = {PYTHON_VERSION(2, 7),  PYTHON_VERSION(3, 6),
                                          PYTHON_VERSION(3, 8),  PYTHON_VERSION(3, 10),
                                          PYTHON_VERSION(3, 11), PYTHON_VERSION(3, 12)};

/* The kernel side's walker on memory images: whole, damaged and changing. */
#include "tests/python_image.h"

#define WHOLE "leaf:30 middle:20 root:10"

static void assert_sample(Host *host, const char *expected, bool truncated) {
    g_autofree char *frames = host_sample(host);
    g_assert_cmpstr(frames, ==, expected);
    g_assert_cmpint(!!(host->sample.record.flags & TAKEN_TRUNCATED), ==, truncated);
}

static void describes_once(Image *image, Host *host) {
    (void)image;
    assert_sample(host, WHOLE, false);
    assert_sample(host, WHOLE, false);
    g_assert_cmpuint(host->descriptions, ==, IMAGE_FRAMES);
}

static void notices_a_new_object_at_an_old_address(Image *image, Host *host) {
    assert_sample(host, WHOLE, false);
    put_text(image, AT_NAMES + SPACING, "medial");
    if (image->layout.code_version)
        put_number(image, AT_CODES + SPACING + image->layout.code_version, 9, sizeof(uint32_t));
    assert_sample(host, "leaf:30 medial:20 root:10", false);
}

/* Any one byte of a name, a file or a line table, whatever its length. */
static void notices_each_byte_of_a_part(Image *image, Host *host) {
    const struct python_layout *layout = &image->layout;
    if (layout->code_version)
        return;
    uint8_t memory[IMAGE_BYTES + 2 * MAX_CODE_TABLE_BYTES] = {0};
    host->memory = memory;
    host->bytes = sizeof memory;
    const uint16_t fields[] = {layout->code_name, layout->code_file, layout->code_line_table};
    GRand *random = g_rand_new_with_seed(1);
    for (int round = 0; round < 300; round++) {
        bool is_table = round % CODE_PART_COUNT == CODE_LINE_TABLE;
        int most_bytes = round % 2 ? 400 : is_table ? MAX_CODE_TABLE_BYTES : MAX_CODE_TEXT_BYTES;
        uint64_t bytes = g_rand_int_range(random, 1, most_bytes + 1), address = IMAGE_BASE + IMAGE_BYTES;
        size_t start = is_table || !layout->text_state ? layout->bytes_data : layout->text_ascii_data;
        memcpy(memory, image->memory, IMAGE_BYTES);
        memcpy(memory + AT_CODES + fields[round % CODE_PART_COUNT], &address, sizeof address);
        memcpy(memory + IMAGE_BYTES, image->memory + AT_FILE, start);
        memcpy(memory + IMAGE_BYTES + layout->object_size, &bytes, sizeof bytes);
        uint8_t *contents = memset(memory + IMAGE_BYTES + start, 'a', bytes);
        g_free(host_sample(host));
        const size_t places[] = {0, g_rand_int_range(random, 0, (int)bytes), bytes - 1, bytes};
        for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
            host->descriptions = 0;
            contents[places[i]]++;
            g_free(host_sample(host));
            g_assert_cmpuint(host->descriptions, ==, places[i] < bytes);
        }
    }
    g_rand_free(random);
}

static void marks_unreadable_code(Image *image, Host *host) {
    (void)image;
    host->hole = IMAGE_BASE + AT_CODES + SPACING;
    assert_sample(host, "leaf:30 ? root:10", false);
    g_assert_cmpuint(host->failed_reads, >, 0);
}

static void keeps_the_leaf_end_of_a_broken_chain(Image *image, Host *host) {
    put_number(image, AT_FRAMES + SPACING + image->layout.frame_previous, 0xdead0000, sizeof(uint64_t));
    assert_sample(host, "leaf:30 middle:20", true);
}

static void ends_a_chain_that_loops(Image *image, Host *host) {
    put_pointer(image, AT_FRAMES + image->layout.frame_previous, AT_FRAMES + SPACING);
    g_free(host_sample(host));
    g_assert_cmpuint(host->sample.record.python_frames, ==, MAX_PYTHON_FRAMES);
    g_assert_true(host->sample.record.flags & TAKEN_TRUNCATED);
}

static void ends_a_thread_list_that_loops(Image *image, Host *host) {
    put_pointer(image, AT_THREAD + image->layout.thread_next, AT_THREAD);
    host->walk.thread_pointer++;
    assert_sample(host, "", false);
    g_assert_cmpuint(host->reads, <, MAX_THREAD_STATES + 8);
}

static void steps_over_a_torn_cframe(Image *image, Host *host) {
    const struct python_layout *layout = &image->layout;
    if (layout->cframe_previous) {
        put_pointer(image, AT_THREAD + layout->thread_frame, AT_TORN_CFRAME);
        put_pointer(image, AT_TORN_CFRAME + layout->cframe_previous, AT_CFRAME);
    }
    host->walk.stack_pointer = IMAGE_BASE + AT_TORN_CFRAME;
    const uint64_t garbage[] = {0, 1, IMAGE_BASE + AT_FILE};
    for (size_t i = 0; i < G_N_ELEMENTS(garbage); i++) {
        put_number(image, AT_TORN_CFRAME + layout->cframe_frame, garbage[i], sizeof(uint64_t));
        assert_sample(host, WHOLE, false);
    }
}

static void reads_no_code_while_the_counter_stands(Image *image, Host *host) {
    host->process.interpreter.variables.code_counter = IMAGE_BASE + sizeof(uint64_t);
    put_number(image, sizeof(uint64_t), 4, sizeof(uint32_t));
    assert_sample(host, WHOLE, false);
    host->hole = IMAGE_BASE + AT_CODES;
    assert_sample(host, WHOLE, false);
    put_number(image, sizeof(uint64_t), 5, sizeof(uint32_t));
    assert_sample(host, "leaf:30 middle:20 ?", false);
}

static void trusts_a_function_while_it_keeps_its_number(Image *image, Host *host) {
    const struct python_layout *layout = &image->layout;
    if (!layout->function_version)
        return;
    put_pointer(image, AT_FRAMES, AT_FUNCTION);
    put_pointer(image, AT_FUNCTION + layout->function_code, AT_CODES);
    const struct {
        uint32_t version;
        size_t code;
        const char *expected;
    } changes[] = {{7, AT_CODES, WHOLE},
                   {8, AT_CODES, "leaf:30 middle:20 ?"},
                   {0, AT_CODES, "leaf:30 middle:20 ?"},
                   {7, AT_CODES + SPACING, "leaf:30 middle:20 ?"}};
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        host->hole = 0;
        put_number(image, AT_FUNCTION + layout->function_version, 7, sizeof(uint32_t));
        for (int sample = 0; sample < 20 * SAMPLES_PER_FUNCTION_TRY; sample++)
            assert_sample(host, WHOLE, false);
        host->hole = IMAGE_BASE + AT_CODES;
        put_number(image, AT_FUNCTION + layout->function_version, changes[i].version, sizeof(uint32_t));
        put_pointer(image, AT_FUNCTION + layout->function_code, changes[i].code);
        assert_sample(host, changes[i].expected, false);
    }
}

typedef struct {
    const char *path;
    void (*check)(Image *image, Host *host);
} Case;

static void on_every_version(gconstpointer data) {
    for (size_t i = 0; i < G_N_ELEMENTS(IMAGE_VERSIONS); i++) {
        Image image;
        image_fill(&image, IMAGE_VERSIONS[i]);
        g_autoptr(Host) host = host_new(&image.layout, image.memory, sizeof image.memory);
        ((const Case *)data)->check(&image, host);
    }
}

int main(int argc, char **argv) {
#define CASE(check) \
    { "/walker/" #check, check }
    static const Case CASES[] = {
        CASE(describes_once),
        CASE(notices_a_new_object_at_an_old_address),
        CASE(notices_each_byte_of_a_part),
        CASE(marks_unreadable_code),
        CASE(keeps_the_leaf_end_of_a_broken_chain),
        CASE(ends_a_chain_that_loops),
        CASE(ends_a_thread_list_that_loops),
        CASE(steps_over_a_torn_cframe),
        CASE(reads_no_code_while_the_counter_stands),
        CASE(trusts_a_function_while_it_keeps_its_number),
    };
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        g_test_add_data_func(CASES[i].path, &CASES[i], on_every_version);
    return g_test_run();
}

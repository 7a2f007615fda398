/* Reads a file in blocks, unzips it, and keeps count. */
#include "client/formats/input.h"

#include <inttypes.h>

#define BLOCK_BYTES (128 << 10)

/* Appends a block of the file, which is short only at its end. */
static bool read_block(Input *input, GByteArray *into, GError **error) {
    guint had = into->len;
    g_byte_array_set_size(into, had + BLOCK_BYTES);
    size_t got = fread(into->data + had, 1, BLOCK_BYTES, input->stream);
    g_byte_array_set_size(into, had + got);
    input->file_bytes += (int64_t)got;
    return !ferror(input->stream) || fail(error, ERROR_FAILED, "%s", g_strerror(errno));
}

static bool unzip_some(Input *input, GError **error) {
    z_stream *zip = &input->zip;
    if (zip->avail_in == 0) {
        g_byte_array_set_size(input->zipped, 0);
        if (!read_block(input, input->zipped, error))
            return false;
        zip->next_in = input->zipped->data;
        zip->avail_in = input->zipped->len;
    }
    if (zip->avail_in == 0 && input->between_members) {
        input->ended = true;
        return true;
    }
    int status = inflate(zip, Z_NO_FLUSH);
    input->between_members = status == Z_STREAM_END;
    if (status == Z_BUF_ERROR)
        return fail(error, ERROR_FAILED, "the gzip data is cut short");
    if (status != Z_OK && (status != Z_STREAM_END || inflateReset(zip) != Z_OK))
        return fail(error, ERROR_FAILED, "the gzip data is damaged: %s",
                    zip->msg ? zip->msg : zError(status));
    return true;
}

static bool unzip_block(Input *input, GError **error) {
    guint had = input->bytes->len;
    g_byte_array_set_size(input->bytes, had + BLOCK_BYTES);
    input->zip.next_out = input->bytes->data + had;
    input->zip.avail_out = BLOCK_BYTES;
    while (input->zip.avail_out > 0 && !input->ended && input->file_bytes <= MAX_INPUT_BYTES)
        if (!unzip_some(input, error))
            return false;
    g_byte_array_set_size(input->bytes, had + BLOCK_BYTES - input->zip.avail_out);
    return true;
}

bool input_check_size(int64_t bytes, GError **error) {
    return bytes <= MAX_INPUT_BYTES ||
           fail(error, ERROR_LIMIT, "it is larger than the limit of %lld GiB", MAX_INPUT_BYTES >> 30);
}

bool input_read_more(Input *input, GError **error) {
    guint had = input->bytes->len;
    if (!(input->zipped ? unzip_block(input, error) : read_block(input, input->bytes, error)))
        return false;
    input->ended = input->bytes->len - had < BLOCK_BYTES;
    input->content_bytes += input->bytes->len - had;
    progress_show(&input->progress, "Reading: %" PRId64 " MiB", input->content_bytes >> 20);
    if (input->content_bytes - MAX_FREE_EXPANSION_BYTES >
        (input->file_bytes - input->zip.avail_in) * MAX_EXPANSION)
        return fail(error, ERROR_LIMIT,
                    "it unzips to more than %d times its size; if you trust it, gunzip it first",
                    MAX_EXPANSION);
    return input_check_size(MAX(input->content_bytes, input->file_bytes), error);
}

bool input_read_all(Input *input, GError **error) {
    while (!input->ended)
        if (!input_read_more(input, error))
            return false;
    return true;
}

bool input_open(Input *input, FILE *stream, GError **error) {
    *input = (Input){.bytes = g_byte_array_new(), .stream = stream};
    if (!input_read_more(input, error))
        return false;
    if (input->bytes->len < 2 || memcmp(input->bytes->data, "\x1f\x8b", 2) != 0)
        return true;
    input->zipped = input->bytes;
    input->bytes = g_byte_array_new();
    input->zip = (z_stream){.next_in = input->zipped->data, .avail_in = input->zipped->len};
    input->content_bytes = 0;
    input->ended = false;
    if (inflateInit2(&input->zip, GZIP_WINDOW_BITS) != Z_OK)
        return fail(error, ERROR_FAILED, "cannot start to unzip it");
    return input_read_more(input, error);
}

void input_clear(Input *input) {
    progress_clear(&input->progress);
    if (input->zipped)
        (void)inflateEnd(&input->zip);
    g_clear_pointer(&input->zipped, g_byte_array_unref);
    g_clear_pointer(&input->bytes, g_byte_array_unref);
}

bool input_add_to_total(int64_t *total, int64_t value, GError **error) {
    if (value < 0)
        return fail(error, ERROR_FAILED,
                    "a value is negative; to compare two profiles, give both to `smolder diff`");
    if (value > MAX_TOTAL - *total)
        return fail(error, ERROR_LIMIT, "the values add up to more than the limit of 2^61");
    *total += value;
    return true;
}

bool input_add_sample(Profile *profile, const ProfileSample *sample, int64_t *total, GError **error) {
    if (profile->samples->len >= MAX_SAMPLES)
        return fail(error, ERROR_LIMIT, "it has more than the limit of %d stacks", MAX_SAMPLES);
    if (profile->nodes->len > MAX_NODES)
        return fail(error, ERROR_LIMIT, "it has more than the limit of %d call paths", MAX_NODES);
    if (!input_add_to_total(total, sample->count, error) || !input_add_to_total(total, sample->value, error))
        return false;
    profile_add_sample(profile, sample);
    return true;
}

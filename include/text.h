/* Makes untrusted bytes safe to print. */
#pragma once

#include <glib.h>
#include <string.h>

/* For inner loops: with a literal, this is one comparison. */
static inline gboolean text_ends_with(const char *text, size_t length, const char *suffix) {
    return length >= strlen(suffix) && memcmp(text + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

/* Returns valid UTF-8 without control characters: those, and bytes that are not UTF-8, become \xNN, and
 * characters that reorder or break a line become \uNNNN. Applying it twice changes nothing more. */
static inline char *text_printable(const char *bytes, size_t length) {
    GString *text = g_string_sized_new(length);
    for (const char *end = bytes + length; bytes < end;) {
        guchar byte = (guchar)*bytes;
        if (byte >= ' ' && byte <= '~') {
            g_string_append_c(text, *bytes++);
            continue;
        }
        gunichar character = g_utf8_get_char_validated(bytes, end - bytes);
        if (byte <= 0x7f || !g_unichar_validate(character)) {
            g_string_append_printf(text, "\\x%02x", byte);
            bytes++;
            continue;
        }
        const char *next = g_utf8_next_char(bytes);
        gboolean reorders =
            (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
        if (g_unichar_iscntrl(character) || reorders || character == 0xfffe || character == 0xffff)
            g_string_append_printf(text, "\\u%04x", character);
        else
            g_string_append_len(text, bytes, next - bytes);
        bytes = next;
    }
    return g_string_free(text, FALSE);
}

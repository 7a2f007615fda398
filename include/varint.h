/* Unsigned LEB128 numbers, and the bounds-checked cursor that reads them from untrusted bytes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_VARINT_BYTES 10

/* A read past the end gives zeros and sets `failed`, so that callers check once. */
typedef struct {
    const uint8_t *at, *end;
    bool failed;
} ByteCursor;

static inline ByteCursor byte_cursor(const void *bytes, size_t length) {
    return (ByteCursor){.at = bytes, .end = (const uint8_t *)bytes + length};
}

static inline size_t byte_cursor_left(const ByteCursor *cursor) {
    return cursor->end - cursor->at;
}

static inline uint64_t byte_cursor_fail(ByteCursor *cursor) {
    cursor->failed = true;
    cursor->at = cursor->end;
    return 0;
}

G_ALWAYS_INLINE static inline uint64_t varint_read(ByteCursor *cursor) {
    if (G_LIKELY(byte_cursor_left(cursor) >= 2)) { /* Nearly all have one or two bytes. */
        const uint8_t *at = cursor->at;
        if (at[0] < 0x80) {
            cursor->at++;
            return at[0];
        }
        if (at[1] < 0x80) {
            cursor->at += 2;
            return (at[0] & 0x7f) | (uint64_t)at[1] << 7;
        }
    }
    uint64_t number = 0;
    for (unsigned shift = 0; cursor->at < cursor->end && shift < 64; shift += 7) {
        uint8_t byte = *cursor->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    return byte_cursor_fail(cursor);
}

G_ALWAYS_INLINE static inline uint64_t varint_read_below(ByteCursor *cursor, uint64_t limit) {
    uint64_t number = varint_read(cursor);
    return number < limit ? number : byte_cursor_fail(cursor);
}

/* Returns the end of what it wrote. */
static inline uint8_t *varint_write(uint8_t *at, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

/* Makes room for `count` numbers at the end of `bytes`. Write them there, then commit where they end. */
static inline uint8_t *varint_reserve(GString *bytes, size_t count) {
    size_t length = bytes->len;
    if (G_UNLIKELY(length + count * MAX_VARINT_BYTES >= bytes->allocated_len))
        g_string_set_size(bytes, length + count * MAX_VARINT_BYTES);
    return (uint8_t *)bytes->str + length;
}

static inline void varint_commit(GString *bytes, const uint8_t *end) {
    bytes->len = end - (uint8_t *)bytes->str;
}

static inline void varint_append(GString *bytes, uint64_t number) {
    varint_commit(bytes, varint_write(varint_reserve(bytes, 1), number));
}

/* Bounds-checked reading of untrusted bytes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

/* Empty unless the whole range lies inside. */
static inline Bytes bytes_slice(Bytes bytes, uint64_t offset, uint64_t size) {
    if (!bytes.data || offset > bytes.size || size > bytes.size - offset)
        return (Bytes){0};
    return (Bytes){bytes.data + offset, size};
}

static inline Bytes bytes_from(Bytes bytes, uint64_t offset) {
    return bytes_slice(bytes, offset, bytes.size - offset);
}

/* Callers work on copies, because a mapped file can change between a check and a use. */
static inline bool bytes_copy(Bytes bytes, uint64_t offset, void *copy, size_t size) {
    Bytes slice = bytes_slice(bytes, offset, size);
    if (slice.data)
        memcpy(copy, slice.data, size);
    return slice.data != NULL;
}

static inline bool bytes_match(Bytes bytes, uint64_t offset, const void *pattern, size_t size) {
    Bytes slice = bytes_slice(bytes, offset, size);
    return slice.data && memcmp(slice.data, pattern, size) == 0;
}

/* A copy of the string at `offset`, cut to `max_bytes`; empty if it lies outside. */
static inline char *bytes_string(Bytes bytes, uint64_t offset, size_t max_bytes) {
    Bytes rest = bytes_from(bytes, offset);
    if (!rest.size)
        return g_strdup("");
    return g_strndup((const char *)rest.data, strnlen((const char *)rest.data, MIN(rest.size, max_bytes)));
}

/* Reads little-endian values in order. Past the end it gives zeros, and sets `failed`. */
typedef struct {
    Bytes rest;
    bool failed;
} Cursor;

static inline Bytes cursor_take(Cursor *cursor, uint64_t size) {
    Bytes taken = bytes_slice(cursor->rest, 0, size);
    cursor->failed |= !taken.data;
    cursor->rest = bytes_from(cursor->rest, size);
    return taken;
}

static inline uint8_t cursor_byte(Cursor *cursor) {
    if (G_UNLIKELY(!cursor->rest.size || !cursor->rest.data)) {
        cursor->failed = true;
        return 0;
    }
    cursor->rest.size--;
    return *cursor->rest.data++;
}

/* Of one to eight bytes. */
static inline uint64_t cursor_unsigned(Cursor *cursor, size_t size) {
    uint64_t value = 0;
    if (G_UNLIKELY(cursor->rest.size < sizeof value)) {
        for (size_t i = 0; i < size; i++)
            value |= (uint64_t)cursor_byte(cursor) << 8 * i;
        return cursor->failed ? 0 : value;
    }
    memcpy(&value, cursor->rest.data, sizeof value); /* A copy of a fixed size is one instruction. */
    cursor->rest = (Bytes){cursor->rest.data + size, cursor->rest.size - size};
    return value & UINT64_MAX >> (64 - 8 * size);
}

/* Signed values come as two's complement, so that arithmetic on them wraps and never overflows. */
static inline uint64_t sign_extend(uint64_t value, unsigned bits) {
    uint64_t sign = 1ULL << (bits - 1) % 64;
    return ((value & (sign | (sign - 1))) ^ sign) - sign;
}

static inline uint64_t cursor_signed(Cursor *cursor, size_t size) {
    return sign_extend(cursor_unsigned(cursor, size), 8 * size);
}

static inline uint64_t cursor_leb128(Cursor *cursor, bool is_signed) {
    uint64_t byte = cursor_byte(cursor), value = byte & 0x7f;
    unsigned bits = 7;
    for (; G_UNLIKELY(byte & 0x80); bits += 7) {
        if (bits >= 64) {
            cursor->failed = true;
            return 0;
        }
        byte = cursor_byte(cursor);
        value |= (byte & 0x7f) << bits;
    }
    return is_signed ? sign_extend(value, MIN(bits, 64)) : value;
}

static inline uint64_t cursor_uleb(Cursor *cursor) {
    return cursor_leb128(cursor, false);
}

static inline uint64_t cursor_sleb(Cursor *cursor) {
    return cursor_leb128(cursor, true);
}

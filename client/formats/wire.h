/* Protocol buffers' wire format. pprof is read and written in place with it, a sample at a time, so that a
 * file never stands in memory as a tree of messages many times its size. */
#pragma once

#include "include/varint.h"

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
};

typedef struct {
    const guint8 *at, *end;
} Wire;

typedef struct {
    uint64_t number;
    int type;
    uint64_t value; /* Of a varint; else 0. */
    /* Its contents. Those of a varint are its own bytes, so a repeated field reads the same packed or not. */
    Wire bytes;
} WireField;

/* Each of these is false at the end, and on damage: then `at` is short of `end`. */
static inline bool wire_varint(Wire *wire, uint64_t *value) {
    ByteCursor cursor = {.at = wire->at, .end = wire->end};
    *value = varint_read(&cursor);
    if (!cursor.failed)
        wire->at = cursor.at;
    return !cursor.failed;
}

static inline bool wire_field(Wire *wire, WireField *field) {
    Wire rest = *wire;
    uint64_t tag, length = 0;
    if (!wire_varint(&rest, &tag) || tag < 8)
        return false;
    *field = (WireField){.number = tag >> 3, .type = (int)(tag & 7), .bytes = rest};
    if (field->type == WIRE_VARINT) {
        if (!wire_varint(&rest, &field->value))
            return false;
    } else if (field->type == WIRE_FIXED64 || field->type == WIRE_FIXED32) {
        length = field->type == WIRE_FIXED64 ? 8 : 4;
    } else if (field->type == WIRE_BYTES && wire_varint(&rest, &length)) {
        field->bytes.at = rest.at;
    } else {
        return false;
    }
    if (length > (uint64_t)(rest.end - rest.at))
        return false;
    wire->at = field->bytes.end = rest.at + length;
    return true;
}

/* Leaves out zero, which is every field's default. */
static inline void wire_put_number(GString *message, unsigned field, uint64_t value) {
    if (value) {
        varint_append(message, field << 3 | WIRE_VARINT);
        varint_append(message, value);
    }
}

static inline void wire_put_bytes(GString *message, unsigned field, const char *bytes, size_t length) {
    varint_append(message, field << 3 | WIRE_BYTES);
    varint_append(message, length);
    g_string_append_len(message, bytes, (gssize)length);
}

/* Empties `inner`, ready for the next. */
static inline void wire_put_message(GString *message, unsigned field, GString *inner) {
    wire_put_bytes(message, field, inner->str, inner->len);
    g_string_truncate(inner, 0);
}

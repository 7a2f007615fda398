/* Decodes a code object's table of lines: see CPython's Objects/lnotab_notes.txt and locations.md. */
#include "daemon/python/line_table.h"

#include "include/python_layout.h"

#define NO_LINE 0
#define NO_LINE_IN_3_10 (-128)

/* Up to 3.9: pairs of a step in bytes and a step in lines, which Python 2 takes as unsigned. */
static uint32_t find_in_steps(const LineTable *table, int64_t offset) {
    uint32_t line = table->first_line;
    for (size_t at = 0; at + 1 < table->bytes && (offset -= table->data[at]) >= 0; at += 2)
        line += table->version < PYTHON_VERSION(3, 0) ? table->data[at + 1] : (int8_t)table->data[at + 1];
    return line;
}

/* 3.10: pairs of a range's length and the step in lines before it. */
static uint32_t find_in_ranges(const LineTable *table, int64_t offset) {
    uint32_t line = table->first_line;
    for (size_t at = 0; at + 1 < table->bytes; at += 2) {
        int step = (int8_t)table->data[at + 1]; // NOLINT(bugprone-signed-char-misuse,cert-str34-c): a number
        if (step != NO_LINE_IN_3_10)
            line += step;
        if ((offset -= table->data[at]) < 0)
            return step == NO_LINE_IN_3_10 ? NO_LINE : line;
    }
    return NO_LINE;
}

static uint32_t read_signed_varint(const LineTable *table, size_t at) {
    uint32_t value = 0;
    for (unsigned shift = 0; at < table->bytes && shift < 32; shift += 6) {
        value |= (table->data[at] & 63U) << shift;
        if (!(table->data[at++] & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: entries whose first byte alone has its top bit set, and gives a kind and a length. */
static uint32_t find_in_locations(const LineTable *table, int64_t offset) {
    enum {
        ONE_LINE = 10,
        NO_COLUMNS = 13,
        NO_LOCATION = 15
    };
    uint32_t line = table->first_line;
    for (size_t at = 0; at < table->bytes; at++) {
        uint8_t first = table->data[at], kind = first >> 3 & 15;
        if (!(first & 128))
            continue;
        if (kind >= ONE_LINE && kind != NO_LOCATION)
            line += kind < NO_COLUMNS ? (uint32_t)kind - ONE_LINE : read_signed_varint(table, at + 1);
        if ((offset -= INT64_C(2) * ((first & 7) + 1)) < 0)
            return kind == NO_LOCATION ? NO_LINE : line;
    }
    return NO_LINE;
}

uint32_t line_table_find(const LineTable *table, int64_t offset) {
    if (offset < 0)
        return table->first_line;
    if (table->version >= PYTHON_VERSION(3, 11))
        return find_in_locations(table, offset);
    return table->version == PYTHON_VERSION(3, 10) ? find_in_ranges(table, offset)
                                                   : find_in_steps(table, offset);
}

/* Copies and hashes the parts of a code object: its name, its file and its line table. */
#pragma once

#include "bpf/walk.h"

/* Of the whole object. Each cache line that is read costs. */
#define LIKELY_NAME_BYTES 96
#define LIKELY_PART_BYTES 160
#define HASHED_PIECE_BYTES 192
/* Bounds the time of a sample. Past it, a part is known by its length and its first piece. */
#define MAX_HASHED_BYTES_PER_SAMPLE (256 << 10)

static __always_inline struct part_place *part_of(const struct walker *walker, __u64 part) {
    return &walker->code->record.parts[at_most(part, CODE_LINE_TABLE)];
}

/* Puts up to walk->part_limit bytes of one part into the code record, after those `used`, and returns the
 * room that it took. One of the likely size comes whole, behind its header, in the first read. */
static __noinline __u64 copy_part(const struct walker *walker, __u64 part, __u64 address, __u64 used,
                                  __u64 likely_bytes) {
    const struct python_layout *layout = layout_of(walker);
    struct walk *walk = walker->walk;
    struct part_place *place = part_of(walker, part);
    place->bytes = PART_MISSING;
    walk->part_bytes = 0;
    __u8 *to = walker->code->data + at_most(used, 2 * MAX_CODE_TEXT_BYTES);
    bool is_text = part != CODE_LINE_TABLE;
    __u64 copied = at_most(likely_bytes, MAX_CODE_TABLE_BYTES);
    if (!read_memory(walker, to, copied, address)) {
        copied = at_most(contents_header_bytes(layout, is_text), OBJECT_BYTES);
        if (!read_memory(walker, to, copied, address))
            return 0;
    }
    struct contents contents = bytes_contents(layout, to, address);
    if (is_text) {
        contents = text_contents(layout, to, address);
        if (contents.indirect)
            contents.address = read_word(walker, contents.address);
        contents.bytes = at_most(contents.bytes, MAX_CODE_TEXT_BYTES);
    }
    walk->part_bytes = contents.bytes;
    contents.bytes = at_most(contents.bytes, walk->part_limit);
    __u64 offset = contents.address - address;
    if (offset > copied || offset + contents.bytes > copied) {
        offset = 0;
        if (!read_memory(walker, to, at_most(contents.bytes, MAX_CODE_TABLE_BYTES), contents.address))
            return 0;
    }
    place->bytes = contents.bytes;
    place->width = contents.width;
    place->offset = used + offset;
    return (offset + contents.bytes + 7) & ~7ULL;
}

static __always_inline __u64 hash_words(__u64 hash, const __u8 *piece, __u64 bytes) {
    for (__u64 at = 0; at < HASHED_PIECE_BYTES; at += sizeof(__u64)) {
        __u64 word = FIELD(u64, piece, at), left = bytes - at;
        opaque(left);
        if (left <= sizeof(__u64))
            return mix(hash, word << (64 - 8 * left) % 64 & -(left != 0));
        hash = mix(hash, word);
    }
    return hash;
}

static long hash_piece(__u64 index, struct walker *walker) {
    struct walk *walk = walker->walk;
    __u64 done = index * HASHED_PIECE_BYTES, left = walk->hashed.bytes - done;
    const __u8 *piece = walker->code->data + at_most(walk->hashed.offset + done, MAX_CODE_TABLE_BYTES);
    walk->hash = hash_words(walk->hash, piece, left);
    return left > HASHED_PIECE_BYTES ? LOOP_ON : LOOP_DONE;
}

/* By its length and its contents. Leaves the length in walk->part_bytes. */
static __always_inline __u64 hash_part(struct walker *walker, __u64 part, __u64 address, __u64 likely_bytes) {
    struct walk *walk = walker->walk;
    bool has_time = walk->hashed_in_sample < MAX_HASHED_BYTES_PER_SAMPLE;
    walk->part_limit = has_time ? MAX_CODE_TABLE_BYTES : HASHED_PIECE_BYTES;
    walk->hashed_in_sample += copy_part(walker, part, address, 0, at_most(likely_bytes, walk->part_limit));
    walk->hashed = *part_of(walker, part);
    walk->hash = walk->part_bytes;
    if (walk->hashed.bytes != PART_MISSING)
        bpf_loop(MAX_CODE_TABLE_BYTES / HASHED_PIECE_BYTES + 1, hash_piece, walker, 0);
    return walk->hash;
}

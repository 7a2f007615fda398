/* Makes sure that the daemon knows which code object is at an address. Addresses are reused at once. */
#pragma once

#include "bpf/walk_parts.h"

#define PROOF_BY_FUNCTION 1ULL
/* Many functions never get a number, and for them a try is a read in vain. */
#define SAMPLES_PER_FUNCTION_TRY 8
/* An identity ends in the size of the line table's object, so that the next check reads it at once. */
#define TABLE_SIZE_MASK (MAX_CODE_TABLE_BYTES - 1ULL)

static __always_inline __u64 hash_file_name(struct walker *walker, __u64 address) {
    __typeof__(&walker->walk->files[0]) file = &walker->walk->files[mix(0, address) % REMEMBERED_FILES];
    if (file->address != (address ^ walker->walk->epoch)) {
        file->hash = hash_part(walker, CODE_FILE, address, LIKELY_PART_BYTES);
        file->address = address ^ walker->walk->epoch;
    }
    return file->hash;
}

/* The executable may hold a copy of the library's type, which has the same name. The name's own page is
 * absent in a forked child, so it is read only where there is no symbol. */
static __always_inline bool is_code_type(const struct walker *walker, __u64 type) {
    struct process_state *process = walker->process;
    if (process->code_type)
        return type == process->code_type;
    __u64 original = process->interpreter.variables.code_type, name_at = layout_of(walker)->type_name;
    __u64 name = read_word(walker, type + name_at), text = 0;
    if (!original)
        (void)read_memory(walker, &text, sizeof "code", name);
    if (!name || (original ? name != read_word(walker, process->bias + original + name_at)
                           : text != ('c' | 'o' << 8 | 'd' << 16 | 'e' << 24)))
        return false;
    process->code_type = type;
    return true;
}

static __always_inline __u64 identify_code(struct walker *walker, const struct object_copy *code, __u64 key,
                                           __u64 last_identity) {
    const struct python_layout *layout = layout_of(walker);
    __u64 identity = mix(key, code_fields_hash(layout, code));
    if (layout->code_version &&
        FIELD(u32, code, layout->code_version)) /* They count up in each interpreter. */
        return mix(identity, walker->walk->interpreter_id) & ~TABLE_SIZE_MASK;
    /* A new code object's parts land where the old one's were, so only their contents tell them apart. */
    identity =
        mix(identity, hash_part(walker, CODE_NAME, FIELD(u64, code, layout->code_name), LIKELY_NAME_BYTES));
    identity = mix(identity, hash_file_name(walker, FIELD(u64, code, layout->code_file)));
    identity = mix(identity, hash_part(walker, CODE_LINE_TABLE, FIELD(u64, code, layout->code_line_table),
                                       (last_identity & TABLE_SIZE_MASK) ?: LIKELY_PART_BYTES));
    return (identity & ~TABLE_SIZE_MASK) |
           at_most(layout->bytes_data + walker->walk->part_bytes, TABLE_SIZE_MASK);
}

static __always_inline bool describe_code(const struct walker *walker, __u64 address) {
    const struct python_layout *layout = layout_of(walker);
    struct code_record *record = &walker->code->record;
    const struct object_copy *code = &record->object;
    record->header = walker->sample->record.header;
    record->header.type = RECORD_CODE;
    record->address = address;
    walker->walk->part_limit = MAX_CODE_TABLE_BYTES;
    __u64 used = copy_part(walker, CODE_NAME, FIELD(u64, code, layout->code_name), 0, LIKELY_NAME_BYTES);
    used += copy_part(walker, CODE_FILE, FIELD(u64, code, layout->code_file), used, LIKELY_PART_BYTES);
    __u64 table = copy_part(walker, CODE_LINE_TABLE, FIELD(u64, code, layout->code_line_table), used,
                            LIKELY_PART_BYTES);
    if (walker->walk->part_bytes > MAX_CODE_TABLE_BYTES)
        record->parts[CODE_LINE_TABLE].bytes = PART_MISSING;
    else
        used += table;
    /* The daemon must fetch what is missing while the process and the object still live. */
    __u32 sizes = record->parts[CODE_NAME].bytes | record->parts[CODE_FILE].bytes |
                  record->parts[CODE_LINE_TABLE].bytes;
    return send_code(walker, sizeof *record + at_most(used, CODE_DATA_BYTES), sizes == PART_MISSING);
}

static __noinline bool check_code(struct walker *walker, struct described *slot, __u64 address, __u64 key) {
    const struct python_layout *layout = layout_of(walker);
    struct object_copy *code = &walker->code->record.object;
    if (!read_object(walker, code, layout->code_bytes, address) ||
        !is_code_type(walker, FIELD(u64, code, layout->object_type)))
        return false;
    __u64 identity = identify_code(walker, code, key, slot->identity);
    if (slot->identity != identity) {
        slot->proof = 0;
        if (!describe_code(walker, address)) {
            walker->walk->ring_full = true;
            return false;
        }
        slot->identity = identity;
    }
    return true;
}

/* 3.11 gives a function a number of its own once calls to it are specialised, and takes it away if the
 * function's code is replaced. So one read of the function stands for all the reads of its code. 0 if it has
 * no number. */
static __always_inline __u64 prove_by_function(const struct walker *walker, __u64 function, __u64 address,
                                               __u64 key) {
    const struct python_layout *layout = layout_of(walker);
    struct object_copy *copy = &walker->walk->function_copy;
    __u64 version_at = layout->function_version - layout->function_code;
    (void)read_object(walker, copy, version_at + sizeof(__u32), function + layout->function_code);
    __u32 version = FIELD(u32, copy, version_at);
    return version && FIELD(u64, copy, 0) == address ? mix(key, version) | PROOF_BY_FUNCTION : 0;
}

/* False if there is no readable code object at the address. */
static __always_inline bool announce_code(struct walker *walker, __u64 address, __u64 function) {
    struct walk *walk = walker->walk;
    /* Code objects are at least 128 bytes apart. Neighbours get neighbouring slots, and never the same one.
     */
    struct described *slot = described_slot((address >> 7) + mix(walk->salt, address >> 20));
    if (!slot)
        return false;
    __u64 key = mix(walk->salt, address), proof = (key ^ walk->epoch) & ~PROOF_BY_FUNCTION;
    if (slot->proof == proof)
        return true;
    if (layout_of(walker)->function_version &&
        (slot->proof & PROOF_BY_FUNCTION || walk->epoch % SAMPLES_PER_FUNCTION_TRY == 0)) {
        __u64 *proven = &walk->proven[key % REMEMBERED_PROOFS];
        if (*proven == proof)
            return true;
        __u64 by_function = prove_by_function(walker, function, address, key);
        if (by_function && slot->proof == by_function) {
            *proven = proof;
            return true;
        }
        proof = by_function ?: proof;
    }
    if (!check_code(walker, slot, address, key))
        return false;
    slot->proof = proof;
    return true;
}

/* An epoch is a time in which no address can have passed from one code object to another: CPython's count of
 * those made (3.12, 3.13) or freed (3.14) stands still. Without such a count it is this one sample. */
static __always_inline void begin_epoch(const struct walker *walker) {
    struct walk *walk = walker->walk;
    struct process_state *process = walker->process;
    const struct python_layout *layout = layout_of(walker);
    walk->interpreter_id = walk->hashed_in_sample = 0;
    if (walk->interpreter != process->only_interpreter && layout->interpreter_id)
        walk->interpreter_id = read_word(walker, walk->interpreter + layout->interpreter_id);

    __u32 count = 0;
    if (layout->interpreter_code_counter)
        (void)read_memory(walker, &count, sizeof count, walk->interpreter + layout->interpreter_code_counter);
    else if (process->interpreter.variables.code_counter)
        (void)read_memory(walker, &count, sizeof count,
                          process->bias + process->interpreter.variables.code_counter);
    if (layout->interpreter_code_counter && !walk->interpreter_id) {
        process->main_counter = walk->interpreter + layout->interpreter_code_counter;
        process->main_count = count;
    }
    const struct sample_record *sample = &walker->sample->record;
    walk->epoch = count ? mix(walk->salt, count | walk->interpreter_id << 32)
                        : mix(sample->header.time_ns, (__u64)sample->thread_id << 32);
}

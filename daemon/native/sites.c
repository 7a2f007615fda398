/* Boils CFI down to compact rules, and keeps them in an open-addressed table beside their frames. */
#include "daemon/native/sites.h"

#define FIRST_SLOTS 32
#define MAX_SLOTS 32768
#define MAX_ROWS 1024
#define MAX_PROLOGUE_BYTES 256
/* Loading a binary again costs milliseconds, so a job that runs every few minutes keeps its libraries. */
#define MAX_IDLE_TRIMS 5

#define NAME_SIGNAL_FRAME "[signal handler]"

G_STATIC_ASSERT(sizeof(Site) == 32);

void sites_clear(Sites *sites) {
    for (size_t i = 0; sites->slots && i <= sites->mask; i++)
        if (sites->slots[i].frame_count > 1)
            g_free(sites->slots[i].frames);
    g_aligned_free(sites->slots);
    g_clear_pointer(&sites->rows, g_array_unref);
    *sites = (Sites){0};
}

bool sites_trim(Sites *sites) {
    return sites->idle_trims++ < MAX_IDLE_TRIMS;
}

static void resize(Sites *sites, uint32_t slot_count) {
    Sites old = *sites;
    sites->slots = g_aligned_alloc0(slot_count, sizeof(Site), sizeof(Site));
    sites->mask = slot_count - 1;
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (old.slots[i].key)
            *sites_slot(sites, old.slots[i].key) = old.slots[i];
    g_aligned_free(old.slots);
}

/* Returns whether sites moved. */
static bool make_room(Sites *sites, uint32_t generation) {
    bool is_crowded = sites->count > sites->mask / 4 * 3;
    bool had_sites = sites->count;
    if (sites->generation != generation || (is_crowded && sites->mask + 1 == MAX_SLOTS) ||
        (sites->rows && sites->rows->len == MAX_ROWS)) {
        sites_clear(sites);
        sites->generation = generation;
        resize(sites, FIRST_SLOTS);
        return had_sites;
    }
    if (is_crowded)
        resize(sites, 2 * (sites->mask + 1));
    return is_crowded;
}

static Bytes code_behind(Binary *binary, uint64_t return_address) {
    return binary_code(binary, return_address - LOOK_BEHIND_BYTES);
}

CallKind call_before(Binary *binary, uint64_t return_address, uint64_t *target) {
    return code_call_before(code_behind(binary, return_address), return_address, target);
}

static bool pack_offset(int64_t offset, int8_t *words) {
    *words = (int8_t)(offset / 8);
    return offset < 0 && *words * 8 == offset;
}

static bool pack_row(const CfiRow *row, Site *site) {
    site->cfa_register = row->cfa.number;
    site->cfa_offset = row->cfa.offset;
    for (size_t i = 0; i < PRESERVED_COUNT; i++) {
        const Location *location = &row->registers[PRESERVED[i]];
        if (location->kind != LOCATION_SAME &&
            (location->kind != LOCATION_AT_OFFSET || !pack_offset(location->offset, &site->saved_at[i])))
            return false;
    }
    return row->cfa.kind == LOCATION_IS_REGISTER && row->cfa.number < REGISTER_COUNT &&
           row->registers[REGISTER_SP].kind == LOCATION_SAME &&
           (HAS_LINK_REGISTER || site->saved_at[PRESERVED_RETURN]);
}

static void use_row(Sites *sites, const CfiRow *row, Site *site) {
    if (row->registers[REGISTER_RETURN].kind == LOCATION_UNDEFINED) {
        site->rule = RULE_OUTERMOST;
    } else if (!site->is_signal_frame && pack_row(row, site)) {
        site->rule = RULE_OFFSETS;
    } else {
        if (!sites->rows)
            sites->rows = g_array_new(FALSE, FALSE, sizeof *row);
        site->rule = RULE_ROW;
        site->cfa_offset = (int32_t)sites->rows->len;
        g_array_append_vals(sites->rows, row, 1);
    }
}

/* Returns whether the instructions from `start` to `address` begin by moving the stack pointer. */
static bool use_prologue(Binary *binary, uint64_t start, uint64_t address, Site *site) {
    Bytes code = binary_code(binary, start);
    Prologue prologue;
    code_read_prologue(bytes_slice(code, 0, MIN(MIN(address - start, code.size), MAX_PROLOGUE_BYTES)),
                       &prologue);
    site->rule = RULE_PROLOGUE;
    site->cfa_register = prologue.base;
    site->cfa_offset = (int32_t)prologue.cfa_offset;
    for (size_t i = 0; i < PRESERVED_COUNT; i++)
        if (!pack_offset(prologue.saved_at[PRESERVED[i]], &site->saved_at[i]))
            site->saved_at[i] = 0;
    return prologue.cfa_offset != CALL_BYTES;
}

static void find_rule(Binary *binary, uint64_t address, Site *site) {
    /* A handler returns to the very start of these instructions, and return addresses are looked up minus
     * one. */
    if (code_returns_from_signal(binary_code(binary, address + 1))) {
        site->rule = RULE_SIGNAL;
        site->ends_call = site->is_signal_frame = true;
        return;
    }
    CfiFunction function = {0};
    CfiRow row;
    bool has_rules = binary_find_rules(binary, address, &function, &row);
    site->is_signal_frame = function.is_signal_frame;
    site->ends_call =
        function.is_signal_frame || call_before(binary, address + 1, &(uint64_t){0}) != CALL_NONE;
    if (has_rules) {
        /* Hand-written assembly often opens a CFI entry and then says nothing of what it pushes. */
        Site guess = *site;
        use_row(binary_sites(binary), &row, site);
        if (site->rule == RULE_OFFSETS && function.is_blank &&
            use_prologue(binary, function.start, address, &guess))
            *site = guess;
    } else if (binary_starts_at(binary, address) || code_starts_thread(code_behind(binary, address + 1))) {
        site->rule = RULE_OUTERMOST;
    } else {
        Description description;
        binary_describe(binary, address, &function, NULL, &description);
        if (description.start)
            use_prologue(binary, description.start, address, site);
    }
    if (!binary_is_readable(binary)) {
        site->rule = RULE_NONE;
        site->ends_call = true;
    }
}

Site *sites_add(Binary *binary, uint64_t address, uint32_t generation, bool *moved) {
    Sites *sites = binary_sites(binary);
    *moved |= make_room(sites, generation);
    Site *site = sites_slot(sites, site_key(address));
    site->key = site_key(address);
    sites->count++;
    find_rule(binary, address, site);
    return site;
}

void site_name(Site *site, Binary *binary, uint64_t address, FunctionTable *functions) {
    if (site->rule == RULE_SIGNAL) {
        site->frame_count = 1;
        site->frame.function =
            function_table_intern(functions, &(Function){.kind = KIND_NATIVE, .name = NAME_SIGNAL_FRAME});
        return;
    }
    CfiFunction function = {0};
    binary_find_rules(binary, address, &function, NULL);
    Description description;
    binary_describe(binary, address, &function, functions, &description);
    site->is_eval = description.is_eval;
    site->frame_count = description.frame_count;
    if (description.frame_count == 1)
        site->frame = description.frames[0];
    else
        site->frames = g_memdup2(description.frames, description.frame_count * sizeof(Frame));
}

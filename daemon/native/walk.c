/* Applies unwind rules, and checks that each leads up the stack to the end of a call. */
#include "daemon/native/walk.h"

#define LOWEST_CODE_ADDRESS (1 << 16)
#define HIGHEST_CODE_ADDRESS (1ULL << 48)

const Mapping *walk_mapping(const Walk *walk, uint64_t address) {
    if (walk->mapping_count == 0)
        return NULL;
    const Mapping *mapping = walk->mappings;
    for (size_t count = walk->mapping_count; count > 1; count -= count / 2)
        mapping = mapping[count / 2].start <= address ? mapping + count / 2 : mapping;
    return mapping_holds(mapping, address) ? mapping : NULL;
}

static inline bool locate(Walk *walk, Position *position) {
    uint64_t pc = position->registers.pc - !position->is_interrupted;
    const Mapping *mapping = position->mapping;
    if (!mapping || !mapping_holds(mapping, pc))
        mapping = position->mapping = walk_mapping(walk, pc);
    if (!mapping) {
        position->site = NULL;
        return position->is_interrupted || (pc >= LOWEST_CODE_ADDRESS && pc < HIGHEST_CODE_ADDRESS &&
                                            pc - walk->stack.address >= walk->stack.bytes.size);
    }
    Site *site = sites_find(binary_sites(mapping->binary), pc - mapping->bias, walk->generation);
    if (G_UNLIKELY(!site))
        site = sites_add(mapping->binary, pc - mapping->bias, walk->generation, &walk->sites_moved);
    position->site = site;
    return site->ends_call || position->is_interrupted;
}

bool walk_locate(Walk *walk, Position *position) {
    return locate(walk, position);
}

static Step arrive(Walk *walk, Position *position, uint64_t pc, bool is_interrupted) {
    position->registers.pc = pc & CODE_ADDRESS_MASK;
    position->is_interrupted = is_interrupted;
    return locate(walk, position) ? STEP_DONE : STEP_IMPLAUSIBLE;
}

/* Only a function that has called nothing can do without stack. */
static bool leads_up(const Position *position, uint64_t cfa) {
    return cfa >= position->registers.value[REGISTER_SP] + !position->is_interrupted;
}

static Step leave_stack(Walk *walk, const Position *position, uint64_t cfa) {
    walk->unreached_frame_bytes = cfa - position->registers.value[REGISTER_SP];
    return STEP_OFF_STACK;
}

Step walk_step_from(Walk *walk, Position *position, uint64_t base) {
    const Site *site = position->site;
    const StackCopy stack = walk->stack;
    uint64_t *values = position->registers.value;
    uint64_t cfa = base + site->cfa_offset;
    if (!leads_up(position, cfa))
        return STEP_IMPLAUSIBLE;
    if (cfa - stack.address > stack.bytes.size)
        return leave_stack(walk, position, cfa);
    /* In an epilogue the rules still name slots below the copy, whose registers have been restored. */
    int64_t lowest = -(int64_t)(cfa - stack.address);
    const uint8_t *top = stack.bytes.data + (cfa - stack.address);
#pragma GCC unroll 12
    for (size_t i = 0; i < PRESERVED_COUNT; i++) {
        ptrdiff_t offset = 8L * site->saved_at[i];
        if (offset && offset >= lowest)
            memcpy(&values[PRESERVED[i]], top + offset, 8);
    }
    if (!site->saved_at[PRESERVED_RETURN] && !position->is_interrupted)
        return STEP_IMPLAUSIBLE;
    values[REGISTER_SP] = cfa;
    return arrive(walk, position, values[REGISTER_RETURN], false);
}

/* Leaves `value` alone on failure. */
static bool evaluate(const Walk *walk, const Location *location, const Registers *registers, uint64_t cfa,
                     uint64_t *value) {
    uint64_t result = cfa + location->offset;
    if (location->kind == LOCATION_SAME || location->kind == LOCATION_UNDEFINED ||
        location->number >= REGISTER_COUNT)
        return false;
    if (location->kind == LOCATION_IS_REGISTER)
        result = registers->value[location->number] + location->offset;
    if (location->expression &&
        !expression_evaluate((Bytes){location->expression, location->expression_bytes}, registers,
                             &walk->stack, &result))
        return false;
    if (location->kind == LOCATION_AT_OFFSET || location->kind == LOCATION_AT_EXPRESSION)
        return stack_read(&walk->stack, result, value);
    *value = result;
    return true;
}

static Step step_by_row(Walk *walk, Position *position) {
    const Site *site = position->site;
    const CfiRow *row =
        &g_array_index(binary_sites(position->mapping->binary)->rows, CfiRow, site->cfa_offset);
    Registers callee = position->registers;
    uint64_t cfa;
    if (!evaluate(walk, &row->cfa, &callee, 0, &cfa) || (!site->is_signal_frame && !leads_up(position, cfa)))
        return STEP_IMPLAUSIBLE;
    if (cfa - walk->stack.address > walk->stack.bytes.size)
        return leave_stack(walk, position, cfa);
    uint64_t *values = position->registers.value;
    values[REGISTER_SP] = cfa;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        if (!evaluate(walk, &row->registers[i], &callee, cfa, &values[i]) && i == REGISTER_RETURN &&
            !(HAS_LINK_REGISTER && position->is_interrupted))
            return STEP_IMPLAUSIBLE;
    return arrive(walk, position, values[REGISTER_RETURN], site->is_signal_frame);
}

static Step step_over_signal(Walk *walk, Position *position) {
    Registers *registers = &position->registers;
    uint64_t handler_sp = registers->value[REGISTER_SP];
    if (!registers_from_signal_frame(registers,
                                     bytes_from(walk->stack.bytes, handler_sp - walk->stack.address)) ||
        registers->value[REGISTER_SP] <= handler_sp) /* The handler has a stack of its own. */
        return STEP_OFF_STACK;
    return arrive(walk, position, registers->pc, true);
}

Step walk_step(Walk *walk, Position *position) {
    const Site *site = position->site;
    if (!site)
        return STEP_NO_RULE;
    if (G_LIKELY(site->rule == RULE_OFFSETS))
        return walk_step_from(walk, position, position->registers.value[site->cfa_register]);
    if (site->rule == RULE_ROW)
        return step_by_row(walk, position);
    if (site->rule == RULE_SIGNAL)
        return step_over_signal(walk, position);
    return site->rule == RULE_OUTERMOST ? STEP_OUTERMOST : STEP_NO_RULE;
}

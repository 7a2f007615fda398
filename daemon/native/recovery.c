/* Guesses at a caller, from the likeliest place to the least, and puts each guess on trial.
 * A stack is littered with the return addresses of finished calls, so a guess needs more than to be one. */
#include "daemon/native/recovery.h"

#define SCAN_BYTES 4096
#define JIT_FRAME_BYTES 256
/* Bounds what a stack full of return addresses can cost. */
#define MAX_TRIAL_STEPS (1 << 14)
/* How far an address may lie from the start of a function that no symbol or CFI marks. */
#define MAX_FUNCTION_BYTES (1 << 16)

typedef struct {
    Walk *walk;
    const Position *callee;
    Position caller; /* The guess that was accepted. */
} Search;

/* A direct call names its target, which must be the callee, or a stub or wrapper that jumps on. */
static bool could_have_called(const Search *search, const Mapping *mapping, uint64_t return_address,
                              bool is_blind) {
    uint64_t target;
    CallKind kind = call_before(mapping->binary, return_address - mapping->bias, &target);
    if (kind != CALL_DIRECT)
        return kind == CALL_INDIRECT ||
               code_returns_from_signal(binary_code(mapping->binary, return_address - mapping->bias));
    const Position *callee = search->callee;
    if (!callee->mapping)
        return false;
    if (!is_blind || code_stub_slot(binary_code(mapping->binary, target), target) ||
        binary_starts_at(mapping->binary, return_address - mapping->bias))
        return true;
    uint64_t address = position_address(callee);
    if (callee->mapping->binary != mapping->binary || address - target > MAX_FUNCTION_BYTES)
        return false;
    /* A target with rules of its own is another function, unless they cover the callee too. */
    CfiFunction function;
    return !binary_find_rules(mapping->binary, target, &function, NULL) || address < function.end;
}

static void name(Walk *walk, const Position *position) {
    if (!position->site->frame_count)
        site_name(position->site, position->mapping->binary, position_address(position), walk->functions);
}

/* Any number looks like an address in generated code, so reaching some proves little, unless from the
 * interpreter's eval function: that is what trampolines call. */
static bool is_borne_out(Walk *walk, Position position) {
    for (size_t steps = 0; walk->trial_steps++ < MAX_TRIAL_STEPS; steps++) {
        Position before = position;
        switch (walk_step(walk, &position)) {
        case STEP_DONE:
            if (position.mapping || steps > 2)
                continue;
            name(walk, &before);
            return before.site->is_eval;
        case STEP_OUTERMOST:
            return true;
        case STEP_OFF_STACK:
            return steps > 2;
        case STEP_NO_RULE:
            return steps > 0 || position.site->rule == RULE_PROLOGUE;
        case STEP_IMPLAUSIBLE:
            return false;
        }
    }
    return false;
}

/* On arm64 a frame record says nothing of the stack pointer, but the caller's rule says where its own record
 * is. */
static void derive_stack_pointer(Position *caller) {
    const Site *site = caller->site;
    uint64_t *values = caller->registers.value;
    if (site->rule != RULE_OFFSETS || site->cfa_register != REGISTER_SP || !site->saved_at[PRESERVED_FP])
        return;
    uint64_t derived = values[REGISTER_FP] - 8LL * site->saved_at[PRESERVED_FP] - site->cfa_offset;
    values[REGISTER_SP] = MAX(values[REGISTER_SP], derived);
}

static bool try_caller(Search *search, const Mapping *mapping, uint64_t return_address, uint64_t sp,
                       uint64_t fp) {
    Position *caller = &search->caller;
    *caller = (Position){.registers = search->callee->registers, .mapping = mapping};
    caller->registers.pc = caller->registers.value[REGISTER_RETURN] = return_address;
    caller->registers.value[REGISTER_SP] = sp;
    caller->registers.value[REGISTER_FP] = fp;
    if (!walk_locate(search->walk, caller))
        return false;
    if (HAS_LINK_REGISTER)
        derive_stack_pointer(caller);
    return is_borne_out(search->walk, *caller);
}

static bool try_link_register(Search *search) {
    const uint64_t *values = search->callee->registers.value;
    uint64_t return_address = values[REGISTER_RETURN] & CODE_ADDRESS_MASK;
    const Mapping *mapping = walk_mapping(search->walk, return_address - 1);
    return mapping && could_have_called(search, mapping, return_address, true) &&
           try_caller(search, mapping, return_address, values[REGISTER_SP], values[REGISTER_FP]);
}

/* The callee may have left the frame pointer alone, or pushed it first, or among other registers. */
static bool try_slot(Search *search, uint64_t slot) {
    const StackCopy *stack = &search->walk->stack;
    const uint64_t *values = search->callee->registers.value;
    uint64_t return_address, fp;
    if (!stack_read(stack, slot, &return_address))
        return false;
    return_address &= CODE_ADDRESS_MASK;
    const Mapping *mapping = walk_mapping(search->walk, return_address - 1);
    bool is_linked = slot - 8 == values[REGISTER_FP];
    if (!mapping || ++search->walk->trial_steps > MAX_TRIAL_STEPS ||
        !could_have_called(search, mapping, return_address, !is_linked))
        return false;
    if (!HAS_LINK_REGISTER && !is_linked &&
        try_caller(search, mapping, return_address, slot + 8, values[REGISTER_FP]))
        return true;
    for (uint64_t below = slot - 8; below >= values[REGISTER_SP] && slot - below < JIT_FRAME_BYTES;
         below -= 8)
        if (stack_read(stack, below, &fp) &&
            (below == slot - 8 || (fp > slot && fp - stack->address < stack->bytes.size)) &&
            try_caller(search, mapping, return_address, slot + 8, fp))
            return true;
    return false;
}

static bool try_prologue_from(Search *search, uint64_t base) {
    Position *caller = &search->caller;
    *caller = *search->callee;
    walk_locate(search->walk, caller);
    return walk_step_from(search->walk, caller, base) == STEP_DONE && caller->mapping &&
           could_have_called(search, caller->mapping, caller->registers.pc, true) &&
           is_borne_out(search->walk, *caller);
}

/* Kernels such as OpenBLAS's save the registers, keep the stack pointer in one, and then make an aligned
 * buffer. */
static bool try_prologue(Search *search, const Site *site) {
    const uint64_t *values = search->callee->registers.value;
    bool may_have_buffer = site->cfa_register == REGISTER_SP && site->cfa_offset > 8 * PRESERVED_COUNT;
    for (size_t i = 0; may_have_buffer && i < PRESERVED_RETURN; i++)
        if (site->saved_at[i] && values[PRESERVED[i]] > values[REGISTER_SP] &&
            try_prologue_from(search, values[PRESERVED[i]]))
            return true;
    return try_prologue_from(search, values[site->cfa_register]);
}

/* CPython's JIT code leaves the frame pointer alone, so following that would skip the eval call. */
static bool try_eval(Search *search, uint64_t first_slot) {
    for (uint64_t slot = first_slot; slot - first_slot < JIT_FRAME_BYTES; slot += 16)
        if (try_slot(search, slot) && walk_locate(search->walk, &search->caller)) {
            name(search->walk, &search->caller);
            if (search->caller.site->is_eval)
                return true;
        }
    return false;
}

static bool try_all(Search *search) {
    const Position *callee = search->callee;
    const uint64_t *values = callee->registers.value;
    uint64_t sp = values[REGISTER_SP], fp = values[REGISTER_FP];
    Site site = callee->site ? *callee->site : (Site){0};
    if (site.rule == RULE_PROLOGUE && try_prologue(search, &site))
        return true;
    if (HAS_LINK_REGISTER && callee->is_interrupted && try_link_register(search))
        return true;
    /* Calls are made with the stack aligned to 16 bytes, which leaves every other word for return addresses.
     */
    uint64_t first_slot = sp | 8;
    if (try_slot(search, first_slot) || (!callee->mapping && try_eval(search, first_slot)))
        return true;
    if (fp >= sp && try_slot(search, fp + 8))
        return true;
    for (uint64_t slot = first_slot + 16; slot - first_slot < SCAN_BYTES; slot += 16)
        if (try_slot(search, slot))
            return true;
    return false;
}

bool recover_caller(Walk *walk, Position *position) {
    Search search = {.walk = walk, .callee = position};
    walk_locate(walk, position);
    if (walk->trial_steps > MAX_TRIAL_STEPS || !try_all(&search))
        return false;
    *position = search.caller;
    return walk_locate(walk, position);
}

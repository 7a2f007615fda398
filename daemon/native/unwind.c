/* Climbs a stack: by the rules where they hold, by recovery where they do not. */
#include "daemon/native/unwind.h"

#include "daemon/native/recovery.h"

#define NAME_GENERATED "[generated code]"
#define MAX_ATTEMPTS 4
#define MAX_CAREFUL_CALLS 8
#define CACHE_LINE_BYTES 64
#define PREFETCH_BYTES 2048

/* Generated code that the interpreter calls is its own: the JIT's, or a trampoline for perf. */
static void name_generated_code(FunctionTable *functions, NativeCall *calls, size_t count) {
    uint32_t numbers[KIND_COUNT] = {0}; /* Plus one. */
    for (size_t i = count; i-- > 0;) {
        if (calls[i].frames)
            continue;
        FunctionKind kind =
            i + 1 < count ? function_table_get(functions, calls[i + 1].frames->function)->kind : KIND_NATIVE;
        if (!numbers[kind])
            numbers[kind] =
                1 + function_table_intern(functions, &(Function){.kind = kind, .name = NAME_GENERATED});
        calls[i].generated = (Frame){.function = numbers[kind] - 1};
        calls[i].frames = &calls[i].generated;
    }
}

static inline void name_call(NativeCall *call, const Site *site) {
    call->frames = site->frame_count == 1 ? &site->frame : site->frames;
    call->frame_count = site->frame_count;
    call->is_eval = site->is_eval;
}

static void record_call(Walk *walk, const Position *position, NativeCall *call) {
    uint64_t sp = position->registers.value[REGISTER_SP];
    *call = (NativeCall){.stack_low = sp, .stack_high = sp, .frame_count = 1};
    Site *site = position->site;
    if (!site)
        return;
    if (G_UNLIKELY(!site->frame_count))
        site_name(site, position->mapping->binary, position_address(position), walk->functions);
    name_call(call, site);
}

/* Nearly every stack is made of calls that were met before, and whose rules need only the stack pointer and
 * the frame pointer. Follows those two from a return address to the outermost call, and returns the number of
 * calls; or 0 at anything else, which is then for the careful steps. */
static size_t climb_known_calls(const Walk *walk, const Position *from, NativeCall *calls, size_t max_calls) {
    const StackCopy stack = walk->stack;
    const Mapping *mapping = from->mapping;
    const Site *site = from->site;
    if (!site || from->is_interrupted)
        return 0;
    Sites *sites = binary_sites(mapping->binary);
    uint64_t sp = from->registers.value[REGISTER_SP], fp = from->registers.value[REGISTER_FP];
    for (NativeCall *call = calls; call < calls + max_calls && site->frame_count; call++) {
        name_call(call, site);
        call->stack_low = call->stack_high = sp;
        if (G_UNLIKELY(site->rule != RULE_OFFSETS))
            return site->rule == RULE_OUTERMOST ? call + 1 - calls : 0;
        uint64_t cfa = (site->cfa_register == REGISTER_SP ? sp : fp) + site->cfa_offset;
        uint64_t top = cfa - stack.address, return_at = top + 8L * site->saved_at[PRESERVED_RETURN],
                 fp_at = top + 8L * site->saved_at[PRESERVED_FP], pc;
        if (G_UNLIKELY((site->cfa_register != REGISTER_SP && site->cfa_register != REGISTER_FP) ||
                       cfa <= sp || top > stack.bytes.size || return_at >= top || fp_at > top))
            return 0;
        /* The copy has left the cache by now, and each step has to wait for the one before. */
        __builtin_prefetch(stack.bytes.data + top + PREFETCH_BYTES);
        __builtin_prefetch(stack.bytes.data + top + PREFETCH_BYTES + CACHE_LINE_BYTES);
        if (fp_at != top)
            memcpy(&fp, stack.bytes.data + fp_at, sizeof fp);
        memcpy(&pc, stack.bytes.data + return_at, sizeof pc);
        call->stack_high = sp = cfa;
        pc = (pc & CODE_ADDRESS_MASK) - 1;
        if (G_UNLIKELY(!mapping_holds(mapping, pc))) {
            if (!(mapping = walk_mapping(walk, pc)))
                return 0;
            sites = binary_sites(mapping->binary);
            if (!sites_use(sites, walk->generation))
                return 0;
        }
        site = sites_slot(sites, site_key(pc - mapping->bias));
        if (G_UNLIKELY(!site->ends_call)) /* Nor does a free slot. */
            return 0;
    }
    return 0;
}

static Step step_or_recover(Walk *walk, Position *position) {
    /* Rules are wrong only between calls, so the cost of keeping the position is spared for all other frames.
     */
    if (G_LIKELY(!position->is_interrupted)) {
        Step step = walk_step(walk, position);
        return step == STEP_NO_RULE && recover_caller(walk, position) ? STEP_DONE : step;
    }
    Position callee = *position;
    Step step = walk_step(walk, position);
    if (step != STEP_NO_RULE && step != STEP_IMPLAUSIBLE)
        return step;
    if (!recover_caller(walk, &callee))
        return STEP_IMPLAUSIBLE;
    *position = callee;
    return STEP_DONE;
}

static Unwound climb(Walk *walk, const struct user_registers *registers, NativeCall *calls, size_t max_calls,
                     bool *has_generated_code) {
    Position position = {.is_interrupted = true};
    registers_from_sample(&position.registers, registers);
    walk_locate(walk, &position);
    Step step = STEP_DONE;
    size_t count = 0;
    while (step == STEP_DONE && count < max_calls) {
        /* Calls that are new are mostly among the innermost few. */
        if (count && !(count & (count - 1)) && count <= MAX_CAREFUL_CALLS) {
            size_t known = climb_known_calls(walk, &position, calls + count, max_calls - count);
            if (known)
                return (Unwound){.count = count + known, .whole = true};
        }
        NativeCall *call = &calls[count++];
        record_call(walk, &position, call);
        *has_generated_code |= !call->frames;
        step = step_or_recover(walk, &position);
        if (step == STEP_DONE)
            call->stack_high = position.registers.value[REGISTER_SP];
        else if (step == STEP_OFF_STACK)
            call->stack_high = MAX(call->stack_low, walk->stack.address + walk->stack.bytes.size);
    }
    /* The C library has no rules for the instructions that both parent and child run. */
    if (count == 1 && step != STEP_DONE && registers_are_newborn(registers))
        step = STEP_OUTERMOST;
    /* A return address outside all files is believed only if a caller was found for it. */
    if (count > 1 && step != STEP_DONE && !calls[count - 1].frames)
        count--;
    return (Unwound){.count = count,
                     .whole = step == STEP_OUTERMOST,
                     .unreached_frame_bytes = step == STEP_OFF_STACK ? walk->unreached_frame_bytes : 0};
}

Unwound unwind(const NativeStack *stack, FunctionTable *functions, NativeCall *calls, size_t max_calls) {
    for (size_t offset = 0; offset < MIN(stack->stack_bytes, PREFETCH_BYTES); offset += CACHE_LINE_BYTES)
        __builtin_prefetch(stack->stack + offset);
    /* The calls point into the caches, so when one has grown meanwhile, the climb is repeated. */
    for (size_t attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        Walk walk = {.mappings = stack->mappings,
                     .mapping_count = stack->mapping_count,
                     .stack = {{stack->stack, stack->stack_bytes}, stack->registers->sp},
                     .functions = functions,
                     .generation = function_table_generation(functions)};
        bool has_generated_code = false;
        Unwound unwound = climb(&walk, stack->registers, calls, max_calls, &has_generated_code);
        if (walk.sites_moved)
            continue;
        if (has_generated_code)
            name_generated_code(functions, calls, unwound.count);
        return unwound;
    }
    return (Unwound){0};
}

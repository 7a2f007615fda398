/* A stack machine for the DWARF operations that compilers and assembly authors use in CFI. */
#include "daemon/native/expression.h"

#include <dwarf.h>

#define MAX_OPERANDS 16
#define MAX_OPERATIONS 64

typedef struct {
    Cursor code;
    uint64_t operands[MAX_OPERANDS];
    size_t count;
} Machine;

static bool push(Machine *machine, uint64_t value) {
    if (machine->count == MAX_OPERANDS)
        return false;
    machine->operands[machine->count++] = value;
    return true;
}

static uint64_t pop(Machine *machine) {
    machine->code.failed |= machine->count == 0;
    return machine->count ? machine->operands[--machine->count] : 0;
}

static bool pick(Machine *machine, size_t depth) {
    return depth < machine->count && push(machine, machine->operands[machine->count - 1 - depth]);
}

static bool combine(Machine *machine, uint8_t opcode) {
    uint64_t right = pop(machine), left = pop(machine);
    switch (opcode) {
    case DW_OP_swap:
        return push(machine, right) && push(machine, left);
    case DW_OP_plus:
        return push(machine, left + right);
    case DW_OP_minus:
        return push(machine, left - right);
    case DW_OP_mul:
        return push(machine, left * right);
    case DW_OP_and:
        return push(machine, left & right);
    case DW_OP_or:
        return push(machine, left | right);
    case DW_OP_xor:
        return push(machine, left ^ right);
    case DW_OP_shl:
        return right < 64 && push(machine, left << right);
    case DW_OP_shr:
        return right < 64 && push(machine, left >> right);
    case DW_OP_eq:
        return push(machine, left == right);
    case DW_OP_ne:
        return push(machine, left != right);
    case DW_OP_ge:
        return push(machine, (int64_t)left >= (int64_t)right);
    case DW_OP_gt:
        return push(machine, (int64_t)left > (int64_t)right);
    case DW_OP_le:
        return push(machine, (int64_t)left <= (int64_t)right);
    case DW_OP_lt:
        return push(machine, (int64_t)left < (int64_t)right);
    default:
        return false;
    }
}

static bool run_operation(Machine *machine, const Registers *registers, const StackCopy *stack) {
    Cursor *code = &machine->code;
    uint8_t opcode = cursor_unsigned(code, 1);
    uint64_t value;
    switch (opcode) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(machine, opcode - DW_OP_lit0);
    case DW_OP_breg0 ... DW_OP_breg0 + REGISTER_COUNT - 1:
        return push(machine, registers->value[opcode - DW_OP_breg0] + cursor_sleb(code));
    case DW_OP_const1u ... DW_OP_const8s: {
        size_t size = 1U << (opcode - DW_OP_const1u) / 2;
        return push(machine, opcode % 2 ? cursor_signed(code, size) : cursor_unsigned(code, size));
    }
    case DW_OP_constu:
    case DW_OP_consts:
        return push(machine, cursor_leb128(code, opcode == DW_OP_consts));
    case DW_OP_plus_uconst:
        return push(machine, pop(machine) + cursor_uleb(code));
    case DW_OP_deref:
        return stack_read(stack, pop(machine), &value) && push(machine, value);
    case DW_OP_neg:
        return push(machine, -pop(machine));
    case DW_OP_not:
        return push(machine, ~pop(machine));
    case DW_OP_dup:
        return pick(machine, 0);
    case DW_OP_over:
        return pick(machine, 1);
    case DW_OP_drop:
        pop(machine);
        return true;
    case DW_OP_nop:
        return true;
    default:
        return combine(machine, opcode);
    }
}

bool expression_evaluate(Bytes expression, const Registers *registers, const StackCopy *stack,
                         uint64_t *value) {
    Machine machine = {.code.rest = expression, .operands = {*value}, .count = 1};
    for (size_t i = 0; machine.code.rest.size; i++)
        if (i == MAX_OPERATIONS || !run_operation(&machine, registers, stack))
            return false;
    *value = pop(&machine);
    return !machine.code.failed;
}

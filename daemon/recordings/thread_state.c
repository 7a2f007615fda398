/* Tells what a thread that is off its CPU is doing. */
#include "daemon/recordings/thread_state.h"

#include <string.h>
#include <sys/syscall.h>

static const char *const SYSTEM_CALLS[] = {
#include <system_calls.h>
};

static const Function *function_at(const Sample *sample, const FunctionTable *functions, size_t index) {
    return function_table_get(functions, sample->frames[index].function);
}

/* Python 2's GIL is an ordinary lock, taken by the eval loop itself or on the way back into it. */
static bool takes_python_2_gil(const Function *callee, const Function *caller) {
    static const char *const TAKERS[] = {"PyEval_RestoreThread", "PyEval_AcquireThread", "PyEval_AcquireLock",
                                         NULL};
    return g_str_equal(callee->name, "PyThread_acquire_lock") &&
           (caller->kind == KIND_PYTHON || g_strv_contains(TAKERS, caller->name));
}

/* In Python 3 the GIL is the one thing for which the interpreter itself waits on a condition variable: its
 * locks are semaphores. This holds in stripped builds too, where take_gil has no name. */
static bool waits_for_gil(const Sample *sample, const FunctionTable *functions) {
    size_t library = sample->depth;
    while (library > 0 && function_at(sample, functions, library - 1)->kind != KIND_PYTHON &&
           function_at(sample, functions, library - 1)->kind != KIND_INTERPRETER)
        library--;
    if (library == 0 || library == sample->depth || sample->flags & SAMPLE_HOLDS_GIL)
        return false;
    if (sample->process->python[0] == '2')
        return library > 1 && takes_python_2_gil(function_at(sample, functions, library - 1),
                                                 function_at(sample, functions, library - 2));
    for (size_t i = library; i < sample->depth; i++) {
        const Function *function = function_at(sample, functions, i);
        if (strstr(function->name, "pthread_cond_"))
            return true;
        if (!g_str_equal(function->object, function_at(sample, functions, library)->object))
            break;
    }
    return false;
}

void thread_state_classify(Sample *sample, const struct sample_record *record,
                           const FunctionTable *functions) {
    uint32_t call = (uint32_t)record->registers.system_call;
    /* A waiter wakes every few milliseconds to ask for the GIL again. Runnable or not, it still lacks it. */
    sample->state = record->flags & TAKEN_STOPPED                           ? STATE_STOPPED
                    : call == SYS_futex && waits_for_gil(sample, functions) ? STATE_WAITING_FOR_GIL
                    : record->flags & TAKEN_RUNNABLE                        ? STATE_WAITING_FOR_CPU
                                                                            : STATE_BLOCKED;
    if (sample->state == STATE_BLOCKED)
        sample->system_call =
            call < G_N_ELEMENTS(SYSTEM_CALLS) && SYSTEM_CALLS[call] ? SYSTEM_CALLS[call] : "page fault";
}

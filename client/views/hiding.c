/* Tells the interpreter's plumbing, which says nothing about a program, from its real work. */
#include "client/views/hiding.h"

#include <fnmatch.h>
#include <string.h>

// clang-format off
/* Patterns for the interpreter's own functions, as fnmatch reads them. */
static const char *const PLUMBING[] = {
    /* Evaluation. */
    "_PyEval_Eval*", "PyEval_Eval*", "_PyEval_Vector", "_PyEval_*Frame*", "_PyEvalFrame*", "_PyFrame_*",
    "_PyThreadState_P*Frame", "_TAIL_CALL_*", "initialize_locals", "clear_thread_frame", "_Py_HandlePending",
    "eval_frame_handle_pending", "_Py*_StackRef*", "_Py_Specialize_*",
    /* Calls. */
    "*[vV]ector[cC]all*", "*[fF]ast[cC]all*", "*PyObject_Call*", "_PyObject_MakeTpCall", "PyEval_Call*",
    "*PyCFunction_Call", "_Py_CheckFunctionResult", "cfunction_call*", "method_call", "function_call",
    "function_code_*", "fast_function", "call_function*", "call_method*", "call_unbound*", "call_attribute",
    "callmethod", "do_call*", "ext_do_call", "object_vacall", "type_call", "instancemethod_call", "partial_call",
    "builtin___build_class__", "context_run", "*PyArg_*", "_PyStack_*", "call_maybe", "maybe_call_special*",
    "_PyObject_MaybeCallSpecial*", "lookup_maybe*", "vgetargs*", "convertitem", "convertsimple",
    /* Generators and coroutines being resumed. */
    "gen_send*", "_PyGen_Send", "gen_iternext", "*gen_throw", "PyIter_Send", "PyIter_Next", "builtin_next*",
    "PyGen_am_send", "iter_iternext", "coro_wrapper_*", "async_gen_asend_*",
    /* Slots, descriptors and the dispatch of operators. */
    "slot_*", "_Py_slot_*", "wrap_*", "wrapper_call", "wrapperdescr_*", "methoddescr_call", "property_descr_*",
    "getset_[gs]et", "*PyObject_*[GS]etAttr*", "_PyObject_GetMethod*", "_PyObject_LookupAttr*",
    "PyObject_GetOptionalAttr*", "builtin_[gsh][ea][ts]attr*", "PyObject_[GS]etItem", "PyObject_RichCompare*",
    "do_richcompare", "PyNumber_*", "binary_op*", "binary_iop*", "ternary_op", "_Py_Dealloc",
    "_Py_MergeZeroLocalRefcount", "tp_new_wrapper",
    /* Imports. */
    "*PyImport_*", "import_*", "_PyEval_ImportName", "builtin___import__*", "builtin_exec*", "builtin_eval*",
    "_imp_*", "exec_builtin_or_dynamic", "exec_code_in_module", "PyModule_ExecDef", "run_exec_func",
    "load_next", "load_source_module", "load_package",
    /* The inside of the allocator, whose entry points say enough. */
    "pymalloc_*", "address_in_range", "arena_map_*", "get_state", "has_own_state",
    /* Running a program, and starting a thread. */
    "main", "_start", "Py_Main", "Py_BytesMain", "Py_RunMain", "pymain_*", "*PyRun_*", "pyrun_*", "run_mod*",
    "run_eval_code_obj", "t_bootstrap", "thread_run", "pythread_wrapper", "pyinit_*", "pycore_*",
    "init_interp_main", NAME_UNKNOWN, NULL,
};

/* What resumes asyncio's tasks. Some builds have it in the interpreter, and others in a module of its own. */
static const char *const TASK_PLUMBING[] = {
    "task_step*", "task_wakeup*", "task_call_step_soon", "TaskStepMethWrapper_call", NAME_UNKNOWN, NULL,
};

/* What lies rootward of a process's or a thread's first Python frame. */
static const char *const START_UP[] = {
    "_start", "main", "__libc_start_*", "libc_start_main_*", "start_thread", "thread_start", "start", "*clone",
    "*clone3", NULL,
};
// clang-format on

typedef enum {
    ROLE_WORK,
    ROLE_PYTHON,
    ROLE_PLUMBING,
    ROLE_BODY, /* NAME_impl, which CPython puts behind a wrapper called NAME. */
    ROLE_START_UP,
    ROLE_UNNAMED,
} Role;

static bool matches_any(const char *const *patterns, const char *symbol) {
    /* Compilers add suffixes such as .cold and .lto_priv.0, and linkers a version after @. */
    g_autofree char *name = g_strndup(symbol, strcspn(symbol, ".@"));
    for (; *patterns; patterns++)
        if (g_str_equal(*patterns, name) || (**patterns != '[' && fnmatch(*patterns, name, 0) == 0))
            return true;
    return false;
}

bool stands_for_python(const Function *function) {
    return function->kind == KIND_PYTHON ||
           (function->kind == KIND_MARKER &&
            (g_str_equal(function->name, NAME_UNREADABLE) || g_str_equal(function->name, NAME_TRUNCATED)));
}

/* Such as Py_DECREF, which is inlined into extensions too. */
static bool is_from_pythons_headers(const Function *function) {
    return g_str_has_suffix(function->file, ".h") && strstr(function->name, "Py") &&
           (strstr(function->file, "Include/") || strstr(function->file, "/include/python"));
}

static bool is_body_of(const Function *body, const Function *wrapper) {
    return g_str_has_prefix(body->name, wrapper->name) &&
           g_str_equal(body->name + strlen(wrapper->name), "_impl");
}

static Role role_of(const Function *function) {
    if (stands_for_python(function))
        return ROLE_PYTHON;
    bool may_run_tasks =
        function->kind == KIND_INTERPRETER || g_str_has_prefix(function->object, "_asyncio.");
    if ((may_run_tasks && matches_any(TASK_PLUMBING, function->name)) || is_from_pythons_headers(function) ||
        (function->kind == KIND_INTERPRETER && matches_any(PLUMBING, function->name)))
        return ROLE_PLUMBING;
    if (function->kind != KIND_KERNEL && g_str_has_suffix(function->name, "_impl"))
        return ROLE_BODY;
    if (function->kind == KIND_MARKER)
        return g_str_equal(function->name, NAME_NATIVE_GAP) ? ROLE_START_UP : ROLE_WORK;
    if (function->kind != KIND_NATIVE)
        return ROLE_WORK;
    if (g_str_equal(function->name, NAME_UNKNOWN))
        return ROLE_UNNAMED;
    return *function->object && matches_any(START_UP, function->name) ? ROLE_START_UP : ROLE_WORK;
}

static void show_python(const Profile *profile, bool *shown) {
    for (guint i = 1; i < profile->nodes->len; i++) {
        const Function *function = profile_function(profile, profile_node(profile, i)->frame.function);
        shown[i] = function->kind == KIND_PYTHON ||
                   (function->kind == KIND_MARKER && !g_str_equal(function->name, NAME_NATIVE_GAP));
    }
}

static void show_mixed(const Profile *profile, bool *shown) {
    g_autofree guint8 *roles = g_malloc(profile->functions->len);
    bool all_shown = true;
    for (guint i = 0; i < profile->functions->len; i++) {
        roles[i] = role_of(profile_function(profile, i));
        all_shown &= roles[i] <= ROLE_PYTHON;
    }
    guint count = profile->nodes->len;
    if (all_shown) {
        memset(shown, true, count);
        return;
    }
    g_autofree bool *leads_to_python = g_new0(bool, count);
    for (guint i = count - 1; i > 0; i--) {
        const Node *node = profile_node(profile, i);
        Role role = roles[node->frame.function];
        leads_to_python[node->parent] |= leads_to_python[i] || role == ROLE_PYTHON || role == ROLE_PLUMBING;
    }
    g_autofree uint32_t *last_shown = g_new0(uint32_t, count);
    for (guint i = 1; i < count; i++) {
        const Node *node = profile_node(profile, i);
        Role role = roles[node->frame.function];
        uint32_t above = last_shown[node->parent];
        bool starts_up = role >= ROLE_START_UP && above == ROOT_NODE && leads_to_python[i];
        uint32_t caller = profile_node(profile, above)->frame.function;
        /* A run of unnamed frames in one library says no more than one of them. */
        bool repeats = above != ROOT_NODE &&
                       (role == ROLE_UNNAMED
                            ? caller == node->frame.function
                            : role == ROLE_BODY && is_body_of(profile_function(profile, node->frame.function),
                                                              profile_function(profile, caller)));
        shown[i] = role != ROLE_PLUMBING && !starts_up && !repeats;
        last_shown[i] = shown[i] ? i : above;
    }
}

bool *hiding_shown_nodes(const Profile *profile, FrameChoice frames) {
    bool *shown = g_new(bool, profile->nodes->len);
    if (frames == FRAMES_ALL)
        memset(shown, true, profile->nodes->len);
    else if (frames == FRAMES_PYTHON)
        show_python(profile, shown);
    else
        show_mixed(profile, shown);
    shown[ROOT_NODE] = false;
    return shown;
}

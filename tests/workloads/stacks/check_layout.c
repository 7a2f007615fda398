/* Built against one interpreter's headers: prints each offset that Smolder has wrong for it. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#if PY_VERSION_HEX >= 0x03090000
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#elif PY_VERSION_HEX >= 0x03080000
#include <internal/pycore_pystate.h>
#elif PY_VERSION_HEX >= 0x03070000
#include <internal/pystate.h>
#endif
#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe_structs.h>
#elif PY_VERSION_HEX >= 0x030b0000
#include <internal/pycore_frame.h>
#endif
#if PY_VERSION_HEX >= 0x030b0000
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#endif

#undef PYTHON_VERSION
#include "daemon/python/object_layout.h"

#include <fcntl.h>

#define SINCE(minor) (PY_MAJOR_VERSION == 3 && PY_MINOR_VERSION >= (minor))
#define EXPECT(actual, expected)               \
    ((size_t)(actual) == (size_t)(expected) || \
     printf("%s is %zu, not %zu\n", #actual, (size_t)(actual), (size_t)(expected)))
#define CHECK(field, type, member) EXPECT(layout->field, offsetof(type, member))

static void check_thread(const struct python_layout *layout) {
    CHECK(interpreter_next, PyInterpreterState, next);
    CHECK(thread_next, PyThreadState, next);
    CHECK(thread_interpreter, PyThreadState, interp);
    CHECK(thread_id, PyThreadState, thread_id);
#if SINCE(11)
    CHECK(interpreter_threads, PyInterpreterState, threads.head);
#else
    CHECK(interpreter_threads, PyInterpreterState, tstate_head);
    CHECK(thread_frame, PyThreadState, frame);
#endif
#if SINCE(9)
    CHECK(interpreter_collecting, PyInterpreterState, gc.collecting);
#endif
#if SINCE(13)
    CHECK(thread_frame, PyThreadState, current_frame);
#elif SINCE(11)
    CHECK(thread_frame, PyThreadState, cframe);
    CHECK(cframe_frame, _PyCFrame, current_frame);
    CHECK(cframe_previous, _PyCFrame, previous);
#endif
#if SINCE(12)
    CHECK(interpreter_id, PyInterpreterState, id);
    PyThreadState holder = {0};
#if SINCE(14)
    CHECK(interpreter_code_counter, PyInterpreterState, _code_object_generation);
    holder.holds_gil = 1;
#elif SINCE(13)
    if (layout->interpreter_code_counter)
        CHECK(interpreter_code_counter, PyInterpreterState, func_state.next_version);
    holder._status.holds_gil = 1;
#else
    holder._status.active = 1;
#endif
    EXPECT(FIELD(u32, &holder, layout->thread_gil), layout->thread_gil_mask);
#endif
#ifdef Py_GIL_DISABLED
    CHECK(thread_attached, PyThreadState, state);
#endif
}

static void check_frame(const struct python_layout *layout) {
#if SINCE(11)
    CHECK(frame_previous, _PyInterpreterFrame, previous);
    CHECK(frame_owner, _PyInterpreterFrame, owner);
    EXPECT(OWNER_GENERATOR, FRAME_OWNED_BY_GENERATOR);
#else
    CHECK(frame_previous, PyFrameObject, f_back);
    CHECK(frame_code, PyFrameObject, f_code);
    CHECK(frame_instruction, PyFrameObject, f_lasti);
#endif
#if SINCE(13)
    CHECK(frame_code, _PyInterpreterFrame, f_executable);
    CHECK(frame_instruction, _PyInterpreterFrame, instr_ptr);
#elif SINCE(11)
    CHECK(frame_code, _PyInterpreterFrame, f_code);
    CHECK(frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
#if SINCE(11) && !SINCE(12)
    CHECK(frame_is_entry, _PyInterpreterFrame, is_entry);
    EXPECT(offsetof(_PyInterpreterFrame, f_func), 0);
    CHECK(function_code, PyFunctionObject, func_code);
    CHECK(function_version, PyFunctionObject, func_version);
#endif
}

static void check_objects(const struct python_layout *layout) {
    CHECK(code_file, PyCodeObject, co_filename);
    CHECK(code_first_line, PyCodeObject, co_firstlineno);
    CHECK(object_type, PyObject, ob_type);
    CHECK(object_size, PyVarObject, ob_size);
    CHECK(type_name, PyTypeObject, tp_name);
    CHECK(bytes_data, PyBytesObject, ob_sval);
#if SINCE(10)
    CHECK(code_line_table, PyCodeObject, co_linetable);
#else
    CHECK(code_line_table, PyCodeObject, co_lnotab);
#endif
#if SINCE(11)
    CHECK(code_name, PyCodeObject, co_qualname);
    CHECK(code_first_traceable, PyCodeObject, _co_firsttraceable);
    CHECK(code_bytecode, PyCodeObject, co_code_adaptive);
#else
    CHECK(code_name, PyCodeObject, co_name);
#endif
#if SINCE(12)
    CHECK(code_version, PyCodeObject, co_version);
#endif
#if SINCE(0)
    PyASCIIObject text = {.length = 5, .state = {.kind = 2, .compact = 1}};
    EXPECT(text_contents(layout, &text, 0).bytes, 10);
    EXPECT(text_contents(layout, &text, 0).address, sizeof(PyCompactUnicodeObject));
    text.state.ascii = 1;
    EXPECT(text_contents(layout, &text, 0).address, sizeof(PyASCIIObject));
#endif
}

/* From 3.6 to 3.10 no header has a dict's keys: only the live tests cover those. */
static void check_dicts(const ObjectLayout *layout) {
    EXPECT(layout->header_bytes, sizeof(PyObject));
#if SINCE(12)
    CHECK(interpreter_modules, PyInterpreterState, imports.modules);
#else
    CHECK(interpreter_modules, PyInterpreterState, modules);
#endif
#if SINCE(0)
    CHECK(dict_keys, PyDictObject, ma_keys);
    CHECK(dict_values, PyDictObject, ma_values);
#else
    CHECK(dict_keys, PyDictObject, ma_table);
    EXPECT(layout->dict_keys - sizeof(void *), offsetof(PyDictObject, ma_mask));
#endif
#if SINCE(11)
    CHECK(keys_count, PyDictKeysObject, dk_nentries);
    CHECK(keys_index, PyDictKeysObject, dk_indices);
    CHECK(values_items, PyDictValues, values);
    CHECK(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
    EXPECT(KEYS_LOG2_INDEX_BYTES, offsetof(PyDictKeysObject, dk_log2_index_bytes));
    EXPECT(KEYS_KIND, offsetof(PyDictKeysObject, dk_kind));
    EXPECT(0, DICT_KEYS_GENERAL);
#endif
#if SINCE(13)
    EXPECT(VALUES_VALID, offsetof(PyDictValues, valid));
    EXPECT(layout->managed_dict, MANAGED_DICT_OFFSET);
#elif SINCE(11)
    PyTypeObject type = {.tp_flags = Py_TPFLAGS_MANAGED_DICT};
    PyObject object = {.ob_type = &type};
#if SINCE(12)
    EXPECT(layout->managed_dict, (char *)_PyObject_DictOrValuesPointer(&object) - (char *)&object);
#else
    EXPECT(layout->managed_dict, (char *)_PyObject_ManagedDictPointer(&object) - (char *)&object);
    EXPECT(layout->managed_values, (char *)_PyObject_ValuesPointer(&object) - (char *)&object);
#endif
#endif
}

static void check_types(const Python *python) {
    size_t name = python->interpreter.layout.type_name;
    EXPECT(name + TYPE_BASIC_SIZE, offsetof(PyTypeObject, tp_basicsize));
    EXPECT(name + TYPE_FLAGS, offsetof(PyTypeObject, tp_flags));
    EXPECT(name + TYPE_DICT_OFFSET, offsetof(PyTypeObject, tp_dictoffset));
    EXPECT(TYPE_IS_INT, Py_TPFLAGS_LONG_SUBCLASS);
    EXPECT(TYPE_IS_TEXT, Py_TPFLAGS_UNICODE_SUBCLASS);
    EXPECT(TYPE_IS_DICT, Py_TPFLAGS_DICT_SUBCLASS);
#if !SINCE(0)
    EXPECT(TYPE_IS_BYTES, Py_TPFLAGS_STRING_SUBCLASS);
#endif
#if SINCE(11)
    EXPECT(TYPE_HAS_MANAGED_DICT, Py_TPFLAGS_MANAGED_DICT);
#endif
#if SINCE(13)
    EXPECT(TYPE_HAS_INLINE_VALUES, Py_TPFLAGS_INLINE_VALUES);
#endif
#if SINCE(14)
    GeneratorLayout generator = generator_layout_of(python);
    EXPECT(generator.created, FRAME_CREATED);
    EXPECT(generator.first_awaiting, FRAME_SUSPENDED_YIELD_FROM);
    EXPECT(generator.last_suspended, FRAME_EXECUTING - 1);
#endif
}

static void check_runtime(const struct python_variables *variables) {
#if SINCE(7) && !SINCE(12)
    uint64_t runtime = variables->interpreters - offsetof(_PyRuntimeState, interpreters.head);
    EXPECT(variables->gil_holder - runtime, offsetof(_PyRuntimeState, ceval.gil.last_holder));
#if !SINCE(9)
    EXPECT(variables->collecting - runtime, offsetof(_PyRuntimeState, gc.collecting));
#endif
#endif
    (void)variables;
}

int main(int argc, char **argv) {
    Python python;
    for (int i = 1; i < argc; i++) {
        if (!python_recognise(elf_file_new(open(argv[i], O_RDONLY)), &python))
            continue;
        check_thread(&python.interpreter.layout);
        check_frame(&python.interpreter.layout);
        check_objects(&python.interpreter.layout);
        ObjectLayout objects = object_layout_of(&python);
        check_dicts(&objects);
        check_types(&python);
        check_runtime(&python.interpreter.variables);
        if (getenv("PRINT_COUNTER"))
            printf("%llx %x", python.interpreter.variables.code_counter,
                   python.interpreter.layout.interpreter_code_counter);
        return 0;
    }
    return 1;
}

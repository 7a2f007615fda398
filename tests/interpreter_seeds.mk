# Seeds for the fuzzer of interpreter files: one for each way in which a CPython tells its version and layout.

PYTHON_CORPUS := $(BUILD)/fuzz/interpreter_file.corpus

fuzz-interpreter_file: $(foreach minor,6 12 13 15,$(PYTHON_CORPUS)/3.$(minor))

$(PYTHON_CORPUS)/3.%: tests/workloads/pretend_python.c
	$(call show,CC) $(CC) -O2 -s -I. -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro -DMINOR=$* -o $@ $<

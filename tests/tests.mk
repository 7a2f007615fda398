# The tests: `make test`, `make test-sanitized`, `make fuzz` and `make test-vm`.

PYTHON ?= /usr/bin/python3
PYTEST_FLAGS ?= --numprocesses 2 --dist loadfile
PYTEST = SMOLDER_BUILD=$(BUILD) $(PYTHON) -m pytest -q
FUZZ_SECONDS ?= 10

# Unit tests and fuzz targets link against both halves of Smolder.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))

# One instrumented build serves the unit tests and the fuzzers. clang 14 calls a scoped lock unused; gcc's build
# keeps that warning.
SANITIZED := $(BUILD)/sanitized
SANITIZED_FLAGS := BUILD=$(SANITIZED) CC=$(CLANG) \
	CFLAGS='-O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -Wno-unused-variable \
	-Wno-gnu-variable-sized-type-not-at-end'
# Without this, GLib before 2.76 hides its allocations from AddressSanitizer.
SANITIZED_ENVIRONMENT := G_SLICE=always-malloc UBSAN_OPTIONS=print_stacktrace=1

# Otherwise make would delete these, as steps between two patterns.
.SECONDARY: $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard tests/*/*.c)) $(FUZZERS:%=$(BUILD)/fuzz/%)

.PHONY: test unit-tests test-sanitized fuzz test-vm
unit-tests: $(UNIT_TESTS)

test: packages-test
	+@$(BUILD_NOW) all unit-tests
	@$(PYTEST) $(PYTEST_FLAGS) tests/unit tests/e2e

test-sanitized: packages-test+sanitizers
	+@$(BUILD_NOW) $(SANITIZED_FLAGS) unit-tests
	@$(SANITIZED_ENVIRONMENT) SMOLDER_BUILD=$(SANITIZED) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) --dist load \
		tests/unit/test_programs.py

# `make fuzz FUZZERS=NAME` runs one. Its inputs start from tests/fuzz/seeds/NAME/, if there is one.
fuzz: packages-sanitizers
	+@$(BUILD_NOW) $(SANITIZED_FLAGS) $(FUZZERS:%=fuzz-%)

# Its server frees on another thread, so libFuzzer would search for a leak after each input. It still does at the end.
fuzz-serve_request: FUZZ_FLAGS += -detect_leaks=0

fuzz-%: $(BUILD)/fuzz/%
	@mkdir -p $<.corpus
	@$(SANITIZED_ENVIRONMENT) $< -seed=1 -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$<. \
		$(FUZZ_FLAGS) $<.corpus $(wildcard tests/fuzz/seeds/$*) >$<.log 2>&1 || { tail -n 60 $<.log; false; }
	@echo "  FUZZ   $*: $$(tail -n 1 $<.log)"

test-vm: packages-test+vm+vm-more
	+@$(BUILD_NOW) all deb
	@$(PYTEST) tests/vm

$(BUILD)/unit/%: $(BUILD)/objects/tests/unit/%.o $(BUILD)/daemon.a $(BUILD)/client.a
	$(call show,LINK) $(LINK) $(DAEMON_LIBS) $(CLIENT_LIBS)

$(BUILD)/fuzz/%: $(BUILD)/objects/tests/fuzz/%.o $(BUILD)/daemon.a $(BUILD)/client.a
	$(call show,LINK) $(LINK) -fsanitize=fuzzer $(DAEMON_LIBS) $(CLIENT_LIBS)

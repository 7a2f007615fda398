# `make bench`: Smolder beside its peers. BENCH picks subjects or single rows; see tests/bench/main.py.

.PHONY: bench
bench: packages-bench
	+@$(BUILD_NOW) all $(BUILD)/generate-history
	@SMOLDER_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) -B tests/bench/main.py $(BENCH)

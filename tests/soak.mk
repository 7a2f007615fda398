# `make soak`: the daemon under churn, until everything that could grow has had time to level off.

SOAK_MINUTES ?= 30

.PHONY: soak
soak: packages-test
	+@$(BUILD_NOW) all
	@SMOLDER_BUILD=$(BUILD) BPFTOOL=$(BPFTOOL) PYTHONPATH=tests $(PYTHON) -B tests/soak/soak.py $(SOAK_MINUTES)

# `make bench`: Smolder beside its peers. BENCH picks subjects or single rows; see tests/bench/main.py.

.PHONY: bench
bench: all
	@SMOLDER_BUILD=$(BUILD) PYTHONPATH=tests /usr/bin/python3 -B tests/bench/main.py $(BENCH)

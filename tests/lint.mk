# `make lint`: the formatters, linters and type checkers. Those that Debian lacks come from PyPI and npm.

LINT_TOOLS := $(BUILD)/lint/tools

.PHONY: lint lint-format lint-tidy lint-python lint-web lint-shell
lint: packages-lint
	+@$(BUILD_NOW) --keep-going --output-sync lint-format lint-python lint-web lint-shell lint-tidy

lint-format:
	clang-format --dry-run --Werror $$(git ls-files '*.c' '*.h' '*.cc' '*.cpp')

lint-python: $(LINT_TOOLS)/bin/ruff
	$(LINT_TOOLS)/bin/ruff check --quiet --output-format concise .
	git ls-files '*.py' ':!tests' | xargs -r $(LINT_TOOLS)/bin/mypy --strict --cache-dir $(BUILD)/lint/mypy

lint-web: $(BUILD)/lint/npm
	npm --prefix client/web run --silent lint

$(BUILD)/lint/npm: client/web/package-lock.json
	$(call show,NPM) npm --prefix client/web ci --silent --cache $@-cache && touch $@

lint-shell:
	git grep -l -E '^#!/.*\b(ba)?sh$$' | xargs shellcheck

$(LINT_TOOLS)/bin/ruff: .ci/requirements.txt
	$(call show,PIP) $(PYTHON) -m venv $(LINT_TOOLS) && $(LINT_TOOLS)/bin/pip install -q -r $< && touch $@

# A file is checked again when its object is out of date, which covers the headers that it includes.
lint-tidy: $(patsubst %.c,$(BUILD)/lint/%.tidy,$(wildcard bpf/*.c client/*.c client/*/*.c daemon/*.c daemon/*/*.c \
	tests/unit/*.c tests/fuzz/*.c))

$(BUILD)/lint/%.tidy: %.c $(BUILD)/objects/%.o .clang-tidy
	$(call show,TIDY) clang-tidy --quiet $< -- $(if $(filter bpf/%,$<),$(BPF_FLAGS),$(SOURCE_FLAGS)) \
		-fno-caret-diagnostics >$@ || { grep -A 2 -E " (error|warning): " $@; false; }

# `make packages-test+vm` installs what is missing from [build] and those sections of packages.txt.
# A goal that needs packages names such a target first, then builds in a make of its own: `$(BUILD_NOW) all`.

BUILD_NOW = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

packages-%:
	@packaging/install-packages $(sort build $(subst +, ,$*))

# The BPF programs, linked into one object and wrapped in a skeleton that the daemon embeds.

BPF_ARCHITECTURE = $(if $(findstring aarch64,$(shell $(CC) -dumpmachine)),arm64,x86)
# The build machine's asm/types.h serves both architectures.
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_$(BPF_ARCHITECTURE) -I. \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu -fdebug-prefix-map=$(CURDIR)=. \
	-Wall -Wextra -Wshadow -Wno-gnu-variable-sized-type-not-at-end $(if $(WERROR),-Werror)
BPF_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard bpf/*.bpf.c))
SKELETON := $(BUILD)/generated/sampler.skel.h
SYSTEM_CALLS := $(BUILD)/generated/system_calls.h

$(BPF_OBJECTS): $(BUILD)/objects/%.o: %.c
	$(call show,BPF) $(CLANG) $(BPF_FLAGS) -MD -MP -c -o $@ $<

$(BUILD)/objects/bpf/sampler.o: $(BPF_OBJECTS)
	$(call show,LINK) $(BPFTOOL) gen object $@ $^

$(SKELETON): $(BUILD)/objects/bpf/sampler.o
	$(call show,GEN) $(BPFTOOL) gen skeleton $< name sampler_bpf > $@

# The names of the target's system calls, as initializers of an array.
$(SYSTEM_CALLS):
	$(call show,GEN) $(CC) -dM -E -include sys/syscall.h - < /dev/null | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) .*/[__NR_\1] = "\1",/p' | sort > $@

$(BUILD)/objects/daemon/sampling/sampler.o: $(SKELETON)
$(BUILD)/objects/daemon/recordings/thread_state.o: $(SYSTEM_CALLS)

# The BPF programs, linked and wrapped in the skeletons that the daemon embeds.

BPF_ARCHITECTURE = $(if $(findstring aarch64,$(shell $(CC) -dumpmachine)),arm64,x86)
# The build machine's asm/types.h serves both architectures.
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_$(BPF_ARCHITECTURE) -I. \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu -fdebug-prefix-map=$(CURDIR)=. \
	-Wall -Wextra -Wshadow -Wno-gnu-variable-sized-type-not-at-end $(if $(WERROR),-Werror)
BPF_OBJECTS := $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard bpf/*.bpf.c))
SYSTEM_CALLS := $(BUILD)/generated/system_calls.h

$(BPF_OBJECTS): $(BUILD)/objects/%.o: %.c
	$(call show,BPF) $(CLANG) $(BPF_FLAGS) -MD -MP -c -o $@ $<

$(BUILD)/objects/bpf/sampler.o: $(BUILD)/objects/bpf/running.bpf.o $(BUILD)/objects/bpf/sleeping.bpf.o
$(BUILD)/objects/bpf/symbols.o: $(BUILD)/objects/bpf/symbols.bpf.o
$(BUILD)/objects/bpf/sampler.o $(BUILD)/objects/bpf/symbols.o:
	$(call show,LINK) $(BPFTOOL) gen object $@ $^

$(BUILD)/generated/%.skel.h: $(BUILD)/objects/bpf/%.o
	$(call show,GEN) $(BPFTOOL) gen skeleton $< name $*_bpf > $@

# The names of the target's system calls, as initializers of an array.
$(SYSTEM_CALLS):
	$(call show,GEN) $(CC) -dM -E -include sys/syscall.h - < /dev/null | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) .*/[__NR_\1] = "\1",/p' | sort > $@

$(BUILD)/objects/daemon/sampling/sampler.o: $(BUILD)/generated/sampler.skel.h
$(BUILD)/objects/daemon/native/kernel_symbols.o: $(BUILD)/generated/symbols.skel.h
$(BUILD)/objects/daemon/recordings/thread_state.o: $(SYSTEM_CALLS)

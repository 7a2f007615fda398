# The ELF fuzzer starts from small libraries that are built here, so that no binary is committed.

ELF_CORPUS := $(BUILD)/fuzz/elf.corpus
ELF_SEED_FLAGS_plain := -g
ELF_SEED_FLAGS_compressed := -gdwarf-4 -gz -fno-asynchronous-unwind-tables

fuzz-elf: $(ELF_CORPUS)/plain.so $(ELF_CORPUS)/compressed.so

$(ELF_CORPUS)/%.so: tests/workloads/native/inlining.c
	$(call show,CC) $(CC) -O2 -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro $(ELF_SEED_FLAGS_$*) -o $@ $<
